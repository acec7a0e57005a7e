"""Naive Bayes on n-gram counts."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB


class NaiveBayes:
    """Keeps each label's counts, and predicts under a uniform prior. N-grams that no label has are ignored."""

    def __init__(self, smoothing: float = 0.1) -> None:
        self.smoothing = smoothing
        self.counts: dict[Any, sparse.csr_array] = {}

    def learn(self, features: sparse.csr_array, labels: np.ndarray) -> None:
        for label in np.unique(labels).tolist():
            self.counts[label] = self.counts.get(label, 0) + sparse.csr_array(features[labels == label].sum(0)[None])

    def predict(self, features: sparse.csr_array) -> np.ndarray:
        counts = sparse.vstack(list(self.counts.values()), format="csr")
        seen = np.flatnonzero(counts.sum(0))
        model = MultinomialNB(alpha=self.smoothing, fit_prior=False).fit(counts[:, seen], list(self.counts))
        return model.predict(features[:, seen])
