"""Gaussian mixtures."""

import numpy as np
from sklearn.mixture import GaussianMixture

from tddi.baselines.classifier import Cost, ModelPerLabel


class Mixtures(ModelPerLabel):
    """A vector costs `-log p` under a label's mixture. `floor` is added to every variance."""

    def __init__(
        self,
        components: int = 8,
        covariance: str = "full",
        floor: float = 1e-3,
        most_vectors: int = 20_000,
        seed: int = 0,
    ) -> None:
        super().__init__(most_vectors, seed)
        self.components, self.covariance, self.floor = components, covariance, floor

    def fit(self, vectors: np.ndarray) -> Cost:
        mixture = GaussianMixture(
            min(self.components, len(vectors)),
            covariance_type=self.covariance,
            reg_covar=self.floor,
            max_iter=15,
            random_state=self.seed,
        )
        # Single precision is twice as quick, but beside large values it would round the floor away.
        if np.square(vectors).mean(0).max() > 1e4 * self.floor:
            vectors = vectors.astype(np.float64)
        mixture.fit(vectors if len(vectors) > 1 else vectors.repeat(2, axis=0))  # scikit-learn refuses just one
        return lambda others: -mixture.score_samples(others)
