"""Nearest centroid."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin


class NearestCentroid:
    """Keeps each label's mean. With `decay` under 1 it is a moving average: an example's weight
    shrinks by that factor with each later example of its label.
    """

    def __init__(self, metric: str = "euclidean", decay: float = 1.0) -> None:
        self.metric, self.decay = metric, decay
        self.sums: dict[Any, np.ndarray] = {}
        self.weights: dict[Any, float] = {}

    def learn(self, features: np.ndarray, labels: np.ndarray) -> None:
        for label in np.unique(labels).tolist():
            vectors = features[labels == label]
            weights, kept = self.decay ** np.arange(len(vectors))[::-1], self.decay ** len(vectors)
            self.sums[label] = kept * self.sums.get(label, 0) + weights @ vectors
            self.weights[label] = kept * self.weights.get(label, 0) + weights.sum()

    def predict(self, features: np.ndarray) -> np.ndarray:
        centroids = np.array([total / self.weights[label] for label, total in self.sums.items()], features.dtype)
        return np.array(list(self.sums))[pairwise_distances_argmin(features, centroids, metric=self.metric)]
