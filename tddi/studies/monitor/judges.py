"""The tests of a window's inputs and of its targets.

A model scores the data that it was trained on better than fresh data. So most tests do not use the model, the test
of contexts looks only for a rise in sure routings, and the model's scores may start as poorly as the stream does.
"""

import numpy as np

from tddi.drift import two_sample
from tddi.drift.blocks import clustering
from tddi.drift.two_sample import DistanceTest, Outcome, RiseTest, Test, both_ways
from tddi.studies.monitor.features import Features
from tddi.studies.monitor.sample import Sample
from tddi.studies.monitor.scores import LabelShares, errors, guessing_error, targets_of
from tddi.studies.monitor.settings import LEAST_WINDOW

Outcomes = dict[str, Outcome]

# Training on the reference may explain scores this high, and an error this part of the way to guessing.
_MOST_SCORES = {"shares": 0.15, "unknown": 0.15, "discrepancy": np.inf}
_MOST_OF_GUESSING = 0.5
_DISTANCES = {
    "ks": two_sample.KOLMOGOROV_SMIRNOV,
    "psi": two_sample.POPULATION_STABILITY,
    "mmd": two_sample.MAXIMUM_MEAN_DISCREPANCY,
    "classifier": two_sample.CLASSIFIER,
}


class InputJudge:
    """`opening` is the start of the stream; None if the model never saw the reference."""

    def __init__(self, reference: Sample, opening: Sample | None, contexts: int, channels: list[str]) -> None:
        self.features, self._contexts = Features(reference.inputs, channels), contexts
        self._typical = np.quantile(_per_step(reference), [0.25, 0.5, 0.75])
        views = self._views(reference)
        if opening is not None:
            fresh = self._views(opening)
            views |= {name: _as_poor_as(fresh[name], views[name], most) for name, most in _MOST_SCORES.items()}
        self._tests: dict[str, Test] = {name: DistanceTest(views[name], it) for name, it in _DISTANCES.items()}
        self._tests |= {name: RiseTest(views[name], clustering(views["ks"])) for name in ("means", *_MOST_SCORES)}

    def __call__(self, window: Sample, among: np.ndarray | None = None) -> Outcomes:
        return {name: self._tests[name](view, among) for name, view in self._views(window).items()}

    def _views(self, sample: Sample) -> dict[str, np.ndarray]:
        columns, vectors = self.features(sample.inputs)
        low, median, high = self._typical
        return {
            "ks": columns,
            "psi": columns,
            "mmd": vectors,
            "classifier": vectors,
            "means": both_ways(columns),
            "shares": (sample.contexts[:, None] == np.arange(self._contexts)) & sample.sure[:, None],
            "unknown": sample.unknown[:, None],
            "discrepancy": np.arcsinh((_per_step(sample)[:, None] - median) / (high - low or 1)),
        }


class TargetJudge:
    """`opening` is the start of the labelled stream; None if the model never saw the reference."""

    def __init__(self, reference: Sample, opening: Sample | None) -> None:
        self._shares = LabelShares(reference)
        self._one_each = targets_of(reference)[0].lengths.max() == 1
        self._usual_shares, usual = self._shares(reference), errors(reference)[:, None]
        if opening is not None:
            most = usual.mean() + _MOST_OF_GUESSING * (guessing_error(reference) - usual.mean())
            usual = _as_poor_as(errors(opening)[:, None], usual, most)
        runs = clustering(self._usual_shares)
        self._labels, self._error = RiseTest(both_ways(self._usual_shares), runs), RiseTest(usual, runs)

    def __call__(self, window: Sample, among: np.ndarray | None = None) -> Outcomes:
        return {
            "labels": self._labels(both_ways(self._shares(window)), among),
            "error": self._error(errors(window)[:, None], among),
        }

    def matching(self, window: Sample) -> np.ndarray | None:
        """As many rows of the reference as can have the window's shares of labels; None if that is too few."""
        if not self._one_each:
            return None
        wanted, held = self._shares(window).mean(0), self._usual_shares.sum(0)
        # A rare label that the reference lacks need not spoil the match.
        total = min(held[wanted > 0.05] / wanted[wanted > 0.05], default=held.sum())
        chosen = []
        for column, count in zip(self._usual_shares.T, np.minimum(total * wanted, held).round(), strict=True):
            rows = np.flatnonzero(column)
            chosen.append(rows[np.linspace(0, len(rows), int(count), endpoint=False).astype(int)])
        matched = np.sort(np.concatenate(chosen))
        return matched if len(matched) >= LEAST_WINDOW else None


def _per_step(sample: Sample) -> np.ndarray:
    return sample.discrepancy / np.maximum(sample.inputs.lengths, 1)


def _as_poor_as(fresh: np.ndarray, reference: np.ndarray, most: float) -> np.ndarray:
    """The reference's scores with the mean and spread of fresh ones where those are worse, up to a mean of `most`."""
    mean, spread = reference.mean(0), reference.std(0)
    gap = fresh.mean(0) - mean
    allowed = np.clip(np.divide(most - mean, gap, out=np.zeros_like(gap), where=gap > 0), 0, 1)
    stretch = np.divide(fresh.std(0), spread, out=np.ones_like(gap), where=spread > 0).clip(min=1)
    return reference + allowed * (gap + (stretch - 1) * (reference - mean))
