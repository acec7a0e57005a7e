"""The discrepancy of vectors: their negative log-likelihood, through each context's processor and Center."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tddi.data.sequences import Sequences
from tddi.nets.inference import inference
from tddi.nets.mixture import Regimes, frames_of, standardised
from tddi.nets.parts import either
from tddi.nets.shared import Shared
from tddi.nets.vector_context import VectorContext
from tddi.nets.windows import gather
from tddi.routing.scorer import Scorer, Terms

# Numbers in the largest array of a chunk and of a batch within it, which should stay in the processor's cache.
_CHUNK, _BATCH = 2**22, 2**19
_LEAST_BATCH_STEPS, _MOST_STEPS = 128, 4096
# The processor's Gaussian and Center are two estimates of an innovation's density.
_CENTER_WEIGHT = 0.5
_PAST_WEIGHT = 2


class VectorScorer(Scorer):
    """Contexts with equally many regimes are stacked, so that a few steps take few calls."""

    def __init__(self, shared: Shared, contexts: Sequence[VectorContext]) -> None:
        self.lags, self.features = shared.schema.lags, contexts[0].scale.shape[1]
        chunk = min(_MOST_STEPS, max(_LEAST_BATCH_STEPS, _CHUNK // (len(contexts) * self.features)))
        super().__init__(shared, len(contexts), chunk, range(min(shared.center.reach) - self.lags, 1))
        groups = defaultdict(list)
        for column, context in enumerate(contexts):
            groups[len(context.windows)].append(column)
        self.scales = np.stack([context.scale for context in contexts])
        self.groups = [(columns, Regimes.stack([contexts[c].regimes for c in columns])) for columns in groups.values()]
        self.log_spreads = np.log(self.scales[:, 1]).sum(1, dtype=np.float32)

    def at(self, sequences: Sequences, steps: np.ndarray, history_from: int | None = None) -> Terms:
        run, earlier = self.with_history(sequences, steps)
        with inference(self.shared.device):
            innovations, (present, past, strangeness) = self.process(run)
            windows = run.windows(self.shared.center.reach, np.arange(earlier, run.size))
            center = self._center(innovations, windows, history_from)
        # The top-down term has counted those frames already, and more of their likelihood the longer the window.
        weights = (run.positions[earlier:, None] > 0) * np.float32(self.lags and _PAST_WEIGHT / self.lags)
        top_down = present[earlier:] + _CENTER_WEIGHT * center + self.log_spreads
        return Terms(top_down, weights * (past[earlier:] + self.log_spreads), strangeness[earlier:])

    def process(self, sequences: Sequences) -> tuple[Tensor, np.ndarray]:
        """Innovations under the likeliest regime, `[steps, contexts, features]`, and three `[steps, contexts]`.

        Those are the surprise at a frame given its past, the surprise a frame at that past, and the strangeness.
        """
        device = self.shared.device
        windows, places = map(torch.from_numpy, frames_of(sequences, self.lags, np.arange(sequences.size)))
        windows, places = windows.to(device), places.to(device)
        innovations = torch.empty(sequences.size, self.count, self.features, device=device)
        scores = torch.empty(3, sequences.size, self.count, device=device)
        for columns, regimes in self.groups:
            pairs = max(_LEAST_BATCH_STEPS, _BATCH // regimes.weight.shape[1])
            together = max(1, pairs // sequences.size)
            for first in range(0, len(columns), together):
                some, stack = columns[first : first + together], regimes[first : first + together]
                frames = standardised(sequences.values, self.scales[some], device)
                for steps in (slice(start, start + pairs) for start in range(0, sequences.size, pairs)):
                    outcome = _explain(stack, frames[:, windows[steps]].flatten(2), places[steps])
                    innovations[steps, some], scores[:, steps, some] = outcome
        return innovations, scores.cpu().numpy()

    def _center(self, innovations: Tensor, windows: np.ndarray, history_from: int | None) -> np.ndarray:
        """How much more surprising Center finds the last steps' innovations than a standard Gaussian does."""
        current = innovations[len(innovations) - len(windows) :]
        history = innovations if history_from is None else innovations[:, [history_from] * self.count]
        padded = gather(history.flatten(1), windows).view(*windows.shape, self.count, -1).transpose(1, 2)
        states = torch.cat([padded, current[:, :, None]], 2).flatten(0, 1)
        batch = max(_LEAST_BATCH_STEPS, _BATCH // self.shared.parts.center_outputs)
        surprise = np.concatenate([self.shared.top_down(part) for part in states.split(batch)])
        gaussian = (current.square().sum(2) + self.features * math.log(2 * math.pi)) / 2
        return surprise.reshape(len(windows), -1) - gaussian.cpu().numpy()


def _explain(regimes: Regimes, windows: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """`VectorScorer.process` for a batch. `places` says which frame of each window is the current one."""
    innovations, squares = regimes(windows)
    mixtures, _, frames, features, steps = innovations.shape
    earlier = torch.arange(frames, device=places.device)[:, None] < places
    costs = torch.add(regimes.costs, squares, alpha=0.5)
    before = regimes.priors + (costs * earlier).sum(2)
    through = before + costs.gather(2, places.expand(*costs.shape[:2], 1, steps))[:, :, 0]
    past, whole = either(before, 1), either(through, 1)
    best = torch.arange(mixtures, device=places.device)[:, None], through.min(1).indices
    columns = torch.arange(steps, device=places.device)
    current = innovations[*best, places, :, columns]
    # A mean square of 1 is usual. Its logarithm shows a signal that is too quiet as well as one that is too loud.
    mean_square = ((squares[*best, :, columns] * earlier.T).sum(2) + current.square().sum(2)) / (places + 1) / features
    scores = torch.stack([whole - past, past / places.clamp_min(1), (mean_square + 0.1 / features).log()])
    return current.transpose(0, 1), scores.mT
