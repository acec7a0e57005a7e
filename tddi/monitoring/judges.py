"""The tests of a window: of its inputs, of how the model routes them, and of its targets."""

import numpy as np

from tddi.monitoring import two_sample
from tddi.monitoring.blocks import clustering
from tddi.monitoring.features import Features
from tddi.monitoring.sample import Sample
from tddi.monitoring.scores import LabelShares, errors, guessing_error, targets_of
from tddi.monitoring.settings import LEAST_WINDOW
from tddi.monitoring.two_sample import DistanceTest, Expected, Outcome, RiseTest, both_ways

Outcomes = dict[str, Outcome]

DISTANCES = {
    "ks": two_sample.KOLMOGOROV_SMIRNOV,
    "psi": two_sample.POPULATION_STABILITY,
    "mmd": two_sample.MAXIMUM_MEAN_DISCREPANCY,
    "classifier": two_sample.CLASSIFIER,
}
_SURE, _MOST_EXCESS = 0.9, 4
# A calibrated model errs as often as it doubts; one that held out little is overconfident.
_MISTAKES_A_DOUBT = 2
# Training on the reference may explain an error this part of the way to guessing.
_MOST_OF_GUESSING = 0.5


class InputJudge:
    """It does not use the model, so a reference that the model learned is as good as any."""

    def __init__(self, reference: Sample, channels: list[str]) -> None:
        self.features = Features(reference.inputs, channels)
        views = self._views(reference)
        self.clustering = clustering(views["ks"])
        distances = DISTANCES | ({"mmd": two_sample.LONG_TAILED_MMD} if self.features.tokens else {})
        tests = {name: DistanceTest(views[name], it, self.clustering) for name, it in distances.items()}
        self._tests = tests | {"means": RiseTest(views["means"], self.clustering)}

    def __call__(self, window: Sample, among: np.ndarray | None = None) -> Outcomes:
        return {name: self._tests[name](view, among) for name, view in self._views(window).items()}

    def _views(self, sample: Sample) -> dict[str, np.ndarray]:
        columns, vectors = self.features(sample.inputs)
        return {"ks": columns, "psi": columns, "mmd": vectors, "classifier": vectors, "means": both_ways(columns)}


class RoutingJudge:
    """A model flatters the data that it learned, so a window must also score worse than held-out data does."""

    def __init__(self, reference: Sample, runs: float, unknown_rate: float, fresh: bool) -> None:
        self._mixture, self._doubt = shares(reference), _doubt(reference)
        low, self._median, high = np.quantile(_per_step(reference), [0.1, 0.5, 0.9])
        self._spread = (high - low) / 2 or 1
        views = self._views(reference)
        self._tests = {name: RiseTest(view, runs) for name, view in views.items()}
        if not fresh:
            self._tests |= {name: RiseTest(views[name], expected=it) for name, it in _held_out(unknown_rate).items()}
            # Data from the reference's mixture gives no context over half of the votes.
            half = Expected(np.repeat([-np.inf, 0.5], len(self._mixture)), 0.035, 0.25)
            self._tests["shares"] = RiseTest(views["shares"], runs, half)

    def __call__(self, window: Sample, among: np.ndarray | None = None) -> Outcomes:
        return {name: self._tests[name](view, among) for name, view in self._views(window).items()}

    def _views(self, sample: Sample) -> dict[str, np.ndarray]:
        # The `paper` preset has no held-out scores, so the reference's stand in.
        excess = (_per_step(sample) - self._median) / self._spread if sample.excess is None else sample.excess
        chances = sample.probabilities
        # Where contexts are close, fresh data has more wrong routings than learned data, and more doubt shows it.
        sure = (chances >= _SURE) - _MISTAKES_A_DOUBT * max(_doubt(sample) - self._doubt, 0)
        # Each context's chance against the reference's mixture of contexts.
        votes = chances / (chances + (chances @ self._mixture)[:, None] + 1e-12)
        return {"shares": np.hstack([sure, votes]) * ~sample.unknown[:, None]} | _novelty_views(sample.unknown, excess)


def against_held_out(window: Sample, unknown_rate: float) -> Outcomes:
    """The tests that need no reference."""
    views = _novelty_views(window.unknown, np.zeros(len(window)) if window.excess is None else window.excess)
    return {name: expected(views[name]) for name, expected in _held_out(unknown_rate).items()}


class TargetJudge:
    """No held-out error is stored, so it may be as high as in the stream's `opening`, if that is given."""

    def __init__(self, reference: Sample, opening: Sample | None) -> None:
        self._shares = LabelShares(reference)
        self._one_each = targets_of(reference)[0].lengths.max() == 1
        self._usual_shares, usual = self._shares(reference), errors(reference)
        if opening is not None:
            most = usual.mean() + _MOST_OF_GUESSING * (guessing_error(reference) - usual.mean())
            usual = _as_poor_as(errors(opening), usual, most)
        runs = clustering(self._usual_shares)
        self._labels, self._error = RiseTest(both_ways(self._usual_shares), runs), RiseTest(usual[:, None], runs)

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


def shares(sample: Sample) -> np.ndarray:
    """The share of the sequences that goes to each context."""
    return np.bincount(sample.contexts, minlength=sample.probabilities.shape[1]) / len(sample)


def _held_out(unknown_rate: float) -> dict[str, Expected]:
    """Calibration gives the means; 0.4 is a standard normal's, cut at 0. Windows of English genres gave the spreads."""
    return {"unknown": Expected(unknown_rate, 0.02, 2 * unknown_rate**0.5), "discrepancy": Expected(0.4, 0.2, 1)}


def _novelty_views(unknown: np.ndarray, excess: np.ndarray) -> dict[str, np.ndarray]:
    # What the model learned falls below 0, by another amount in each context.
    return {"unknown": unknown[:, None], "discrepancy": excess.clip(0, _MOST_EXCESS)[:, None]}


def _doubt(sample: Sample) -> float:
    return 1 - float(sample.probabilities.max(1).mean())


def _per_step(sample: Sample) -> np.ndarray:
    return sample.discrepancy / np.maximum(sample.inputs.lengths, 1)


def _as_poor_as(fresh: np.ndarray, learned: np.ndarray, most: float) -> np.ndarray:
    """The `learned` errors with the mean and spread of `fresh` ones if those are worse, up to a mean of `most`."""
    gap = fresh.mean() - learned.mean()
    if gap <= 0:
        return learned
    stretch = max(fresh.std() / (learned.std() or np.inf) - 1, 0)
    return learned + np.clip((most - learned.mean()) / gap, 0, 1) * (gap + stretch * (learned - learned.mean()))
