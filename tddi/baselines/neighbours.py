"""k-nearest neighbours."""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier


class NearestNeighbours:
    """The `k` nearest examples vote, the nearer the more. It never trains again, but it stores every vector."""

    def __init__(self, k: int = 5, metric: str = "euclidean") -> None:
        self.k, self.metric = k, metric
        self.batches: list[tuple[np.ndarray, np.ndarray]] = []

    def learn(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.batches.append((features.copy(), labels.copy()))

    def predict(self, features: np.ndarray) -> np.ndarray:
        stored, labels = map(np.concatenate, zip(*self.batches, strict=True))
        k = min(self.k, len(labels))
        voters = KNeighborsClassifier(k, weights="distance", algorithm="brute", metric=self.metric)
        return voters.fit(stored, labels).predict(features)
