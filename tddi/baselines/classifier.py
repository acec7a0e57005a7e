"""What the rival routers have in common: each is a classifier that learns a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tddi.data.sequences import Sequences

Cost = Callable[[np.ndarray], np.ndarray]
"""Maps `[vectors, features]` to `[vectors]`; lower is a better fit."""


class Classifier(Protocol):
    """Features have a row per example. A router's labels are domains."""

    def learn(self, features: Any, labels: np.ndarray) -> None:
        """Take in a batch, without the earlier ones."""

    def predict(self, features: Any) -> np.ndarray:
        """A label for each row, among those learned so far."""


class ModelPerLabel(ABC):
    """Fits a model to each label, once, and picks the label whose model finds an example cheapest.

    An example is a vector or, given `Sequences` of vectors, a sequence, whose costs add up.
    A model is fitted to at most `most_vectors`.
    """

    def __init__(self, most_vectors: int, seed: int) -> None:
        self.most_vectors, self.seed = most_vectors, seed
        self.costs: dict[Any, Cost] = {}

    @abstractmethod
    def fit(self, vectors: np.ndarray) -> Cost:
        """A model of one label's vectors."""

    def learn(self, features: np.ndarray | Sequences, labels: np.ndarray) -> None:
        examples = _as_sequences(features)
        if repeated := self.costs.keys() & set(labels.tolist()):
            raise ValueError(f"{type(self).__name__} learns a label once, and has already learned {min(repeated)!r}")
        for label in np.unique(labels).tolist():
            steps = np.random.default_rng(self.seed).permutation(examples.steps_of(labels == label))
            self.costs[label] = self.fit(examples.values[steps[: self.most_vectors]])

    def predict(self, features: np.ndarray | Sequences) -> np.ndarray:
        examples = _as_sequences(features)
        # Pieces that fit the processor's cache are several times quicker.
        pieces = np.array_split(examples.values, 1 + examples.size // 2048)
        totals = [examples.sums(np.concatenate([cost(piece) for piece in pieces])) for cost in self.costs.values()]
        return np.array(list(self.costs))[np.argmin(totals, axis=0)]


def _as_sequences(features: np.ndarray | Sequences) -> Sequences:
    return features if isinstance(features, Sequences) else Sequences(features, np.ones(len(features), np.int64))
