"""How good the model's answers are, and which targets a sample has."""

import numpy as np

from tddi.data.sequences import Sequences
from tddi.monitoring.features import means
from tddi.monitoring.rounding import RELATIVE_TOLERANCE, tolerance
from tddi.monitoring.sample import Sample

_MOST_LABELS, _RANGES = 20, 5


def targets_of(sample: Sample) -> tuple[Sequences, np.ndarray]:
    """The truth, and the answer at each of its steps."""
    assert sample.truth is not None and sample.answers is not None
    return sample.truth, sample.answers.values


def scores(sample: Sample, weights: np.ndarray | None = None) -> dict[str, float]:
    """Accuracy and macro F1, or the mean absolute error, over all targets. `weights` has one for each sequence."""
    truth, answers = targets_of(sample)
    weights = (np.ones(len(sample)) if weights is None else weights)[truth.rows]
    if not weights.any():
        return {}
    error = float(np.average(_errors(truth.values, answers), weights=weights))
    if _are_real(truth.values):
        return {"mae": error}
    labels, twice = np.append(truth.values, answers), np.tile(weights, 2)
    named, agreed = np.bincount(labels, twice), np.bincount(labels, twice * np.tile(truth.values == answers, 2))
    return {"accuracy": 1 - error, "f1": float(np.mean(agreed[named > 0] / named[named > 0]))}


def errors(sample: Sample) -> np.ndarray:
    """Each sequence's share of wrong labels, or its mean absolute error."""
    truth, answers = targets_of(sample)
    return means(truth, _errors(truth.values, answers))


def guessing_error(sample: Sample) -> float:
    """The error of always giving the commonest label, or the median."""
    truth = targets_of(sample)[0].values
    return float(_errors(truth, np.median(truth) if _are_real(truth) else np.bincount(truth).argmax()).mean())


def target_tolerance(sample: Sample) -> float:
    """The largest difference between real targets, or between shares of wrong labels, that rounding explains."""
    truth = targets_of(sample)[0].values
    return float(tolerance(truth[:, None])[0]) if _are_real(truth) else RELATIVE_TOLERANCE


class LabelShares:
    """Each sequence's share of the reference's commonest labels and of all others, or of each fifth of its range."""

    def __init__(self, reference: Sample) -> None:
        truth = targets_of(reference)[0].values
        if _are_real(truth):
            # An edge can be a value that many targets have, and those must fall on one side however they are rounded.
            edges = np.quantile(truth, np.arange(1, _RANGES) / _RANGES) + target_tolerance(reference)
            self._kinds, self._kind_of = _RANGES, lambda values: np.digitize(values, edges, right=True)
        else:
            counts = np.bincount(truth)
            common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_LABELS)]
            self._kinds = len(common) + 1
            self._kind_of = lambda values: (values[:, None] == common) @ np.arange(1, self._kinds)

    def __call__(self, sample: Sample) -> np.ndarray:
        truth = targets_of(sample)[0]
        kinds = self._kind_of(truth.values)
        return np.column_stack([means(truth, kinds == kind) for kind in range(self._kinds)])


def _errors(truth: np.ndarray, answers: np.ndarray | np.generic) -> np.ndarray:
    return np.abs(truth - answers) if _are_real(truth) else truth != answers


def _are_real(targets: np.ndarray) -> bool:
    return targets.dtype.kind == "f"
