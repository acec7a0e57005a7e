"""Streaming linear discriminant analysis."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve


class StreamingLDA:
    """Keeps each label's mean and one shared covariance, and predicts under a uniform prior.

    The updates are exact, so neither the order nor the batching matters. `shrinkage` pulls the
    covariance towards a multiple of the identity.
    """

    def __init__(self, shrinkage: float = 0.01) -> None:
        self.shrinkage = shrinkage
        self.counts: dict[Any, int] = {}
        self.means: dict[Any, np.ndarray] = {}
        self.scatter: Any = 0

    def learn(self, features: np.ndarray, labels: np.ndarray) -> None:
        deviations = []
        for label in np.unique(labels).tolist():
            vectors = features[labels == label]
            mean, before = vectors.mean(0, dtype=np.float64), self.counts.get(label, 0)
            shift, share = mean - self.means.get(label, mean), before / (before + len(vectors))
            # Pooling two groups adds the scatter between their means to their own.
            deviations += [vectors - mean, np.sqrt(share * len(vectors)) * shift[None]]
            self.counts[label], self.means[label] = before + len(vectors), mean - share * shift
        stacked = np.concatenate(deviations, dtype=np.result_type(features, np.float32))
        self.scatter += stacked.T @ stacked

    def predict(self, features: np.ndarray) -> np.ndarray:
        scatter, means = self.scatter.astype(np.float64), np.array(list(self.means.values()))
        ridge = self.shrinkage * (scatter.diagonal().mean() or 1) * np.eye(len(scatter))
        weights = cho_solve(cho_factor((1 - self.shrinkage) * scatter + ridge), means.T)
        scores = features @ weights - (means.T * weights).sum(0) / 2
        return np.array(list(self.means))[scores.argmax(1)]
