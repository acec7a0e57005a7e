"""Tests of the model's p-values for novelty, which are about uniform on fresh data of a known domain.

They work on normal scores, `z = ndtri(1 - p)`. A new document or recording moves all of its scores together, which
is no drift, so neither test takes the sequences of a window to be independent.
"""

import numpy as np
from scipy import special

from tddi.monitoring.blocks import clustering
from tddi.monitoring.rounding import RELATIVE_TOLERANCE
from tddi.monitoring.sample import Sample
from tddi.monitoring.two_sample import Outcome, Outcomes, RiseTest

# Beyond this score lie 1% of fresh sequences. It is fixed, so that the model's own rate does not move the monitor's.
_OUTLYING = 2.33
_MOST_SCORE = 4
# The standard deviation of the mean score between documents, for a model that has learned only a few.
_BETWEEN_DOCUMENTS = 0.65
# The tail of the scores is known to within this factor.
_TAIL_FACTOR = 4


class NoveltyJudge:
    """A window must be more novel than fresh data is, and than the reference is."""

    def __init__(self, reference: Sample) -> None:
        low, self._median, high = np.quantile(_per_step(reference), [0.1, 0.5, 0.9])
        self._spread = max((high - low) / 2, RELATIVE_TOLERANCE * abs(self._median)) or 1
        scores = self._scores(reference)
        self.runs = clustering(scores[:, None])
        self._tests = {name: RiseTest(view) for name, view in _views(scores).items()}

    def __call__(self, window: Sample, among: np.ndarray | None = None) -> Outcomes:
        scores = self._scores(window)
        alone, views = against_fresh_data(window, self.runs) or {"discrepancy": all_stranger(scores)}, _views(scores)
        return {name: max(outcome, self._tests[name](views[name], among)) for name, outcome in alone.items()}

    def _scores(self, sample: Sample) -> np.ndarray:
        """Where the model cannot judge novelty, the reference's discrepancies say what is usual."""
        by_reference = special.ndtr((self._median - _per_step(sample)) / self._spread)
        return normal_scores(np.where(np.isnan(sample.p_values), by_reference, sample.p_values))


def against_fresh_data(window: Sample, runs: float) -> Outcomes:
    """The tests that need no reference, if the model can judge novelty."""
    scores = normal_scores(window.p_values[~np.isnan(window.p_values)])
    return {"unknown": some_foreign(scores, runs), "discrepancy": all_stranger(scores)} if len(scores) else {}


def normal_scores(p_values: np.ndarray) -> np.ndarray:
    return -special.ndtri(p_values).clip(-_MOST_SCORE, _MOST_SCORE)


def all_stranger(scores: np.ndarray) -> Outcome:
    """Is the mean score higher than a new document explains?"""
    spread = np.hypot(_BETWEEN_DOCUMENTS, len(scores) ** -0.5)
    return Outcome(float(special.ndtr(-scores.mean() / spread)), 0, float(scores.mean()))


def some_foreign(scores: np.ndarray, runs: float = 1) -> Outcome:
    """Are there more outliers than the mean score of the other sequences explains?

    It is a binomial test in which `runs` neighbouring sequences count as one.
    """
    outliers = scores > _OUTLYING
    shift = max(np.where(outliers, 0, scores).sum() / max(np.sum(~outliers), 1), 0)
    expected = min(_TAIL_FACTOR * special.ndtr(shift - _OUTLYING), 1)
    p_value = special.betainc(outliers.sum() / runs, np.sum(~outliers) / runs + 1, expected) if outliers.any() else 1
    return Outcome(float(p_value), 0, float(outliers.mean()))


def _views(scores: np.ndarray) -> dict[str, np.ndarray]:
    # What the model learned falls below 0, by another amount in each context.
    return {"unknown": scores[:, None] > _OUTLYING, "discrepancy": scores[:, None].clip(0)}


def _per_step(sample: Sample) -> np.ndarray:
    return sample.discrepancy / np.maximum(sample.inputs.lengths, 1)
