"""A test for a genre that is close to the reference's, and so hides among the differences between documents.

One window cannot tell an odd document from a new genre. A genre lasts, though, and the way that it varies along the
stream shows how far a piece of it could be from the reference by chance. So each window is judged with its neighbours.
"""

import numpy as np
from scipy import optimize, special

from tddi.monitoring.features import Markers
from tddi.monitoring.sample import Sample
from tddi.monitoring.two_sample import Outcome

# In sequences.
_STRETCH, _BLOCK, _PASSAGE = 600, 100, 20
_MOST_BLOCKS = 200
_LEAST_VARIANCE = 0.005
# A window must have gone this part of its neighbours' way from the reference, or their drift is not its own.
_LEAST_SHARED = 0.7
# The score and its normal curve without drift were fitted on English genres, with models of a few documents.
# A reference of a stretch's length is worth this many rows of any one domain; a shorter one has fewer documents too.
_MOST_ROWS, _GROWTH_OF_ROWS = 200, 1.25
_DOUBT_WEIGHT, _MOST_DOUBT, _NOVELTY_WEIGHT = 4, 0.3, 1.5
_USUAL, _SPREAD = 0.7, 0.5


class VocabularyTest:
    """Does a stretch of the stream use the `Markers` unlike any mixture of the reference's blocks?

    The distance is Burrows's Delta, the mean absolute gap between frequencies, here in standard errors. The score is
    `log(delta^2)` plus the model's doubt and novelty, since odd documents of a known domain are still routed surely.
    """

    def __init__(self, reference: Sample, stream: Sample, markers: Markers) -> None:
        uses, self._stream = markers(reference.inputs), markers(stream.inputs)
        self._doubt, self._novelty = stream.doubt, 1 - np.nan_to_num(stream.p_values, nan=0.5)
        self._variance, self._rows = uses.var(0), _MOST_ROWS * min(len(uses) / _STRETCH, 1) ** _GROWTH_OF_ROWS
        blocks = np.array_split(uses, np.clip(len(uses) // _BLOCK, 1, _MOST_BLOCKS))
        self._blocks = np.array([block.mean(0) for block in blocks])
        self._clusterings = np.array([self._clustering(block, _PASSAGE) for block in blocks])

    def __call__(self, window: slice) -> Outcome:
        clustering, stretch = self._stretch(window)
        own, uses = self._stream[window], self._stream[stretch]
        scale = np.sqrt(self._variances(uses))
        blocks, here, seen = self._blocks / scale, own.mean(0) / scale, uses.mean(0) / scale
        weights = _nearest_mixture(blocks, seen)
        nearest = weights @ blocks
        neighbours = (len(uses) * seen - len(own) * here) / (len(uses) - len(own)) if len(uses) > len(own) else here
        if (here - nearest) @ (neighbours - nearest) <= _LEAST_SHARED * np.sum((neighbours - nearest) ** 2):
            return Outcome(1, 0, 0)
        variance = clustering * (weights @ self._clusterings) * (1 / min(len(uses), _STRETCH) + 1 / self._rows)
        delta = np.abs(seen - nearest).mean() / np.sqrt(variance)
        score = 2 * np.log(delta + 1e-9) + _NOVELTY_WEIGHT * self._novelty[stretch].mean()
        score += _DOUBT_WEIGHT * min(self._doubt[stretch].mean(), _MOST_DOUBT)
        return Outcome(float(special.ndtr((_USUAL - score) / _SPREAD)), 0, float(delta))

    def _stretch(self, window: slice) -> tuple[float, slice]:
        """The least clustered stretch that holds the window, which is the least likely to cross a change."""
        length = min(max(_STRETCH, window.stop - window.start), len(self._stream))
        first, last = max(window.stop - length, 0), min(window.start, len(self._stream) - length)
        stretches = [
            slice(at, at + length) for at in np.unique(np.linspace(first, last, _STRETCH // _BLOCK, dtype=int))
        ]
        return min((self._clustering(self._stream[rows], _BLOCK), rows) for rows in stretches)

    def _variances(self, uses: np.ndarray) -> np.ndarray:
        shares = uses.mean(0)
        return (shares * (1 - shares) + self._variance) / 2 + _LEAST_VARIANCE

    def _clustering(self, uses: np.ndarray, run: int) -> float:
        """How many times more the sums of runs vary than those of independent rows (overlapping batch means)."""
        run = min(run, len(uses) // 3)
        sums = np.cumsum(uses - uses.mean(0), axis=0)
        variances = np.mean((sums[run::5] - sums[:-run:5]) ** 2, axis=0) / run / (1 - run / len(uses))
        return float(np.maximum(variances / self._variances(uses), 1).mean())


def _nearest_mixture(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Weights that are not negative and, by a heavy extra equation, add up to 1."""
    return optimize.nnls(np.vstack([points.T, np.full(len(points), 100)]), np.append(target, 100))[0]
