"""RanPAC: McDonnell et al. (2023), RanPAC: random projections and pre-trained models for continual learning."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from tddi.baselines.classifier import Classifier
from tddi.baselines.learners.frozen import Frozen
from tddi.baselines.learners.method import Grid

_CHUNK = 4096


class RandomRidge:
    """Ridge regression of one-hot labels on rectified random projections, from sums to which each batch adds.

    The penalty is `ridge` times the mean of the Gram matrix's diagonal.
    """

    def __init__(self, projection: np.ndarray, labels: int, ridge: float) -> None:
        self.projection, self.ridge, units = projection, ridge, projection.shape[1]
        self.gram, self.sums, self.seen = np.zeros((units, units)), np.zeros((labels, units)), np.zeros(labels, bool)
        self.weights: np.ndarray | None = None

    def learn(self, features: np.ndarray, labels: np.ndarray) -> None:
        for start in range(0, len(labels), _CHUNK):
            hidden, own = self._hidden(features[start : start + _CHUNK]), labels[start : start + _CHUNK]
            self.gram += hidden.T @ hidden
            self.sums += sparse.eye_array(len(self.seen), dtype=np.float32, format="csc")[:, own] @ hidden
        self.seen[labels], self.weights = True, None

    def predict(self, features: np.ndarray) -> np.ndarray:
        if self.weights is None:
            system = self.gram.copy()
            system[np.diag_indices_from(system)] += self.ridge * (self.gram.diagonal().mean() or 1)
            factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
            self.weights = cho_solve(factor, self.sums[self.seen].T, check_finite=False).astype(np.float32)
        return np.flatnonzero(self.seen)[(self._hidden(features) @ self.weights).argmax(1)]

    def _hidden(self, features: np.ndarray) -> np.ndarray:
        return np.maximum(features @ self.projection, 0)


@dataclass(eq=False)
class RanPAC(Frozen):
    """Expands the frozen features to `units`. Labels of steps are so many that they get half as many units."""

    ridge: float = 0.1
    units: int = 4096
    grid: ClassVar[Grid] = {"ridge": (0.01, 0.1, 1.0), "raw": (0.1, 0.5, 1.0)}

    def classifier(self) -> Classifier:
        if not self.classifiers:
            shape = self.features.size, self.units if self.setup.per_sequence else -(-self.units // 2)
            self.projection = self.base.rng.standard_normal(shape, np.float32)
        return RandomRidge(self.projection, self.setup.outputs, self.ridge)

    def parameters(self) -> int:
        kept = sum(own["gram"].size + own["sums"].size for own in map(vars, self.classifiers))
        return super().parameters() + self.projection.size + kept
