"""How good the predictions of a model with targets are."""

import math
from typing import Any

import numpy as np

from tddi.evaluation.intervals import Z, wilson


def label_text(label: Any) -> str:
    """A CSV file's "1" is the label 1 of a model that was trained in Python."""
    return str(label) if isinstance(label, str | bool | np.bool_) else str(int(label))


def _is_right(target: Any, answer: Any) -> bool:
    return answer is not None and (target == answer or label_text(target) == label_text(answer))


class TaskScore:
    """The accuracy, or the errors of regression, over all targets.

    The steps of a sequence are not independent, so the interval treats each sequence as one draw.
    """

    def __init__(self, regression: bool) -> None:
        self.regression, self.name = regression, "mae" if regression else "accuracy"
        # The products of 1, a sequence's summed score and its number of targets with each other.
        self._products = np.zeros((3, 3))
        self._unanswered = 0
        self._squared_error = self._mean = self._spread = 0.0

    def add(self, truth: np.ndarray, answers: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Take targets, their answers and their rows. Returns `[rows, 2]`: the summed score and the targets scored.

        A context with no head answers None. That is a wrong class, and regression leaves it out.
        """
        answered, rows = np.not_equal(answers, np.array(None)), owners.max(initial=-1) + 1
        self._unanswered += int((~answered).sum())
        if self.regression:
            truth, owners = truth[answered].astype(float), owners[answered]
            scores = np.abs(answers[answered].astype(float) - truth)
            self._squared_error += float(scores @ scores)
            self._add_spread(truth)
        else:
            scores = np.array(list(map(_is_right, truth, answers)), float)
        sums = np.column_stack([np.bincount(owners, scores, rows), np.bincount(owners, minlength=rows)])
        terms = np.column_stack([sums[:, 1] > 0, sums])
        self._products += terms.T @ terms
        return sums

    def _add_spread(self, truth: np.ndarray) -> None:
        """Chan's update of the squared deviations, which stays exact far from zero."""
        if len(truth):
            before, shift = self._products[0, 2], truth.mean() - self._mean
            self._spread += len(truth) * (truth.var() + shift**2 * before / (before + len(truth)))
            self._mean += shift * len(truth) / (before + len(truth))

    def results(self) -> dict[str, Any]:
        sequences, total, targets = self._products[0].tolist()
        found = {"targets": int(targets), "unanswered": self._unanswered, self.name: None}
        found[f"{self.name}_interval"] = None
        if not targets:
            return found | ({"rmse": None, "r2": None} if self.regression else {})
        mean = total / targets
        residual = np.array([0, 1, -mean])
        variance = max(0.0, float(residual @ self._products @ residual)) / targets**2
        if not self.regression:
            # The number of independent targets that would vary as much.
            effective = min(targets, mean * (1 - mean) / variance) if variance and 0 < mean < 1 else sequences
            return found | {"accuracy": mean, "accuracy_interval": wilson(mean * effective, effective)}
        half = Z * math.sqrt(variance * sequences / max(1, sequences - 1))
        return found | {
            "mae": mean,
            "mae_interval": [max(0.0, mean - half), mean + half] if sequences > 1 else None,
            "rmse": math.sqrt(self._squared_error / targets),
            "r2": float(1 - self._squared_error / self._spread) if self._spread else None,
        }
