"""k-means prototypes."""

import numpy as np
from sklearn.cluster import KMeans

from tddi.baselines.classifier import Cost, ModelPerLabel


class Prototypes(ModelPerLabel):
    """A vector costs its squared distance to the nearest of a label's k-means centres."""

    def __init__(self, prototypes: int = 8, most_vectors: int = 4000, seed: int = 0) -> None:
        super().__init__(most_vectors, seed)
        self.prototypes = prototypes

    def fit(self, vectors: np.ndarray) -> Cost:
        count = min(self.prototypes, len(vectors))
        centres = KMeans(count, init="random", n_init=1, max_iter=20, random_state=self.seed).fit(vectors)
        return lambda others: np.square(centres.transform(others).min(1))
