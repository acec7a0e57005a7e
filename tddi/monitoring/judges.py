"""The tests of a window: of its inputs, of how the model routes them, and of its targets."""

import numpy as np
from scipy import special

from tddi.monitoring import two_sample
from tddi.monitoring.blocks import clustering
from tddi.monitoring.features import Features, Markers
from tddi.monitoring.sample import Sample
from tddi.monitoring.scores import LabelShares, errors, guessing_error, target_tolerance, targets_of
from tddi.monitoring.settings import LEAST_WINDOW
from tddi.monitoring.two_sample import DistanceTest, Outcomes, RiseTest, both_ways

DISTANCES = {
    "ks": two_sample.KOLMOGOROV_SMIRNOV,
    "psi": two_sample.POPULATION_STABILITY,
    "mmd": two_sample.MAXIMUM_MEAN_DISCREPANCY,
    "classifier": two_sample.CLASSIFIER,
}
# The mistakes of a document go to one context together, so there can be more of them than the doubt suggests.
_MISTAKES_A_DOUBT = 2
# How far the mean of calibrated probabilities is off, as a standard deviation.
_VOTE_ERROR = 0.02
# Training on the reference may explain an error this part of the way to guessing.
_MOST_OF_GUESSING = 0.5


class InputJudge:
    """It does not use the model, so a reference that the model learned is as good as any."""

    def __init__(self, reference: Sample, channels: list[str]) -> None:
        self.features = Features(reference.inputs, channels)
        self.markers = Markers(reference.inputs) if reference.inputs.values.ndim == 1 else None
        views = self._views(reference)
        runs = clustering(views["ks"])
        distances = DISTANCES | ({"mmd": two_sample.LONG_TAILED_MMD} if self.markers else {})
        tests = {name: DistanceTest(views[name], it, runs) for name, it in distances.items()}
        self._tests = tests | {"means": RiseTest(views["means"], runs)}

    def __call__(self, window: Sample, among: np.ndarray | None = None) -> Outcomes:
        return {name: self._tests[name](view, among) for name, view in self._views(window).items()}

    def _views(self, sample: Sample) -> dict[str, np.ndarray]:
        columns = self.features(sample.inputs)
        vectors = self.markers(sample.inputs).astype(np.float32) if self.markers else columns
        return {"ks": columns, "psi": columns, "mmd": vectors, "classifier": vectors, "means": both_ways(columns)}


class SharesJudge:
    """A model flatters the data that it learned, so a context must also claim more than it would of fresh data."""

    def __init__(self, reference: Sample) -> None:
        self._mixture, self._doubt = shares(reference), reference.doubt.mean()
        self._test = RiseTest(self._claims(reference))

    def __call__(self, window: Sample, among: np.ndarray | None = None) -> Outcomes:
        claims = self._claims(window)
        votes = claims[:, len(self._mixture) :]
        # By Jensen's inequality, data from the reference's mixture gives no context over half of the votes.
        over_half = special.ndtr((0.5 - votes.mean(0)) / np.hypot(_VOTE_ERROR, votes.std(0) / len(votes) ** 0.5))
        return {"shares": self._test(claims, among, least=np.append(np.zeros_like(over_half), over_half))}

    def _claims(self, sample: Sample) -> np.ndarray:
        """Each context's probability, and then its vote: its chance against the reference's mixture of contexts."""
        chances = sample.probabilities
        # Fresh data is routed wrongly more often than learned data, and the model's doubt says how often.
        mistakes = _MISTAKES_A_DOUBT * max(sample.doubt.mean() - self._doubt, 0)
        votes = chances / (chances + (chances @ self._mixture)[:, None] + 1e-12)
        return np.hstack([chances - mistakes, votes]) * ~sample.unknown[:, None]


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
        self._labels = RiseTest(both_ways(self._usual_shares), runs)
        self._error = RiseTest(usual[:, None], runs, target_tolerance(reference))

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


def _as_poor_as(fresh: np.ndarray, learned: np.ndarray, most: float) -> np.ndarray:
    """The `learned` errors with the mean and spread of `fresh` ones if those are worse, up to a mean of `most`."""
    gap = fresh.mean() - learned.mean()
    if gap <= 0:
        return learned
    stretch = max(fresh.std() / (learned.std() or np.inf) - 1, 0)
    return learned + np.clip((most - learned.mean()) / gap, 0, 1) * (gap + stretch * (learned - learned.mean()))
