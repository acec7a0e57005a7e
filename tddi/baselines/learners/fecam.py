"""FeCAM: Goswami et al. (2023), FeCAM: exploiting the heterogeneity of class distributions in exemplar-free
continual learning.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.preprocessing import normalize

from tddi.baselines.classifier import Classifier
from tddi.baselines.learners.frozen import Frozen
from tddi.baselines.learners.method import Grid


class Gaussian:
    """One label's mean, and its scatter as a diagonal and up to `rank` orthogonal `axes`, of `axes.T @ axes`."""

    def __init__(self, size: int, rank: int) -> None:
        self.count, self.rank = 0, rank
        self.mean, self.diagonal = np.zeros((2, size), np.float32)
        self.axes = np.zeros((0, size), np.float32)

    def add(self, vectors: np.ndarray) -> None:
        mean, share = vectors.mean(0), self.count / (self.count + len(vectors))
        # Pooling two groups adds the scatter between their means to their own.
        deviations = np.vstack([vectors - mean, (share * len(vectors)) ** 0.5 * (mean - self.mean)])
        self.count, self.mean = self.count + len(vectors), share * self.mean + (1 - share) * mean
        self.diagonal += np.square(deviations).sum(0)
        rows = np.vstack([self.axes, deviations])
        if len(rows) < rows.shape[1]:
            self.axes = np.linalg.eigh(rows @ rows.T)[1][:, -self.rank :].T @ rows
        else:
            values, directions = np.linalg.eigh(rows.T @ rows)
            self.axes = (directions * np.sqrt(values.clip(0))).T[-self.rank :].copy()

    def distances(self, vectors: np.ndarray, gamma: float) -> np.ndarray:
        """Under the correlation matrix of the scatter plus `gamma` times its mean variance, by Woodbury's identity."""
        added = gamma * self.diagonal.mean() or 1
        scaled = (vectors - self.mean) * np.sqrt(self.diagonal / added + 1)
        along = np.square(scaled @ self.axes.T) @ (1 / (np.square(self.axes).sum(1) + added))
        return np.einsum("ij,ij->i", scaled, scaled) - along


class Mahalanobis:
    """The label whose mean is nearest under that label's own covariance."""

    def __init__(self, gamma: float, rank: int, power: float) -> None:
        self.gamma, self.rank, self.power = gamma, rank, power
        self.gaussians: dict[int, Gaussian] = {}

    def learn(self, features: np.ndarray, labels: np.ndarray) -> None:
        features = self._transformed(features)
        for label in np.unique(labels).tolist():
            self.gaussians.setdefault(label, Gaussian(features.shape[1], self.rank)).add(features[labels == label])

    def predict(self, features: np.ndarray) -> np.ndarray:
        features = self._transformed(features)
        distances = [gaussian.distances(features, self.gamma) for gaussian in self.gaussians.values()]
        return np.array(list(self.gaussians))[np.argmin(distances, axis=0)]

    def _transformed(self, features: np.ndarray) -> np.ndarray:
        """Tukey's power, which keeps the sign here, and then unit length."""
        return normalize(np.sign(features) * np.abs(features) ** self.power)


@dataclass(eq=False)
class FeCAM(Frozen):
    """A covariance for each label, shrunk by `gamma` and normalised. Whole ones would take gigabytes for text."""

    gamma: float = 10.0
    rank: int = 128
    power: float = 0.5
    grid: ClassVar[Grid] = {"gamma": (3.0, 10.0, 30.0)}

    def classifier(self) -> Classifier:
        return Mahalanobis(self.gamma, self.rank, self.power)

    def parameters(self) -> int:
        gaussians = (gaussian for own in self.classifiers for gaussian in vars(own)["gaussians"].values())
        return super().parameters() + sum(own.axes.size + 2 * own.mean.size for own in gaussians)
