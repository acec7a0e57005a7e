"""Classifiers that take no gradient steps, on the backbone's frozen features: the same code as the rival routers."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tddi.baselines.centroid import NearestCentroid
from tddi.baselines.classifier import Classifier
from tddi.baselines.lda import StreamingLDA
from tddi.baselines.learners.decks import encoded
from tddi.baselines.learners.features import Features
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid, Lesson, Method
from tddi.baselines.neighbours import NearestNeighbours
from tddi.data.sequences import Sequences

_CHUNK = 16_384


@dataclass(eq=False)
class Frozen(Method):
    """The first stage trains the backbone, and then only a classifier learns: one, or one for each given task.

    The inputs themselves make up the share `raw` of the features.
    """

    raw: float = 0.5

    def __post_init__(self) -> None:
        self.base = FineTuning(replace(self.setup, task_given=False))
        self.classifiers: list[Classifier] = []

    @abstractmethod
    def classifier(self) -> Classifier: ...

    def learn(self, lesson: Lesson) -> None:
        if not self.classifiers:
            self.base.learn(lesson)
            first = encoded(lesson.inputs, self.setup)
            self.features = Features(self.base.network, self.setup, first, self.setup.per_sequence, self.raw)
        if not self.classifiers or self.setup.task_given:
            self.classifiers.append(self.classifier())
        self.classifiers[-1].learn(*self.examples(lesson))

    def examples(self, lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
        usable = lesson.labels < self.setup.outputs
        return self.features(encoded(lesson.inputs, self.setup))[usable], lesson.labels[usable]

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        classifier, parts = self.classifiers[task or 0], encoded(inputs, self.setup).groups(_CHUNK)
        return np.concatenate([classifier.predict(self.features(part)) for part in parts])

    def parameters(self) -> int:
        return self.base.parameters()


@dataclass(eq=False)
class Centroid(Frozen):
    """Nearest class mean: Mensink et al. (2013). With `decay` under 1 the means are moving averages."""

    decay: float = 1.0
    grid: ClassVar[Grid] = {"decay": (1.0, 0.9999, 0.99)}

    def classifier(self) -> Classifier:
        return NearestCentroid("cosine", self.decay)

    def parameters(self) -> int:
        return super().parameters() + sum(sum(map(np.size, vars(own)["sums"].values())) for own in self.classifiers)


@dataclass(eq=False)
class LDA(Frozen):
    """Hayes and Kanan (2020), Lifelong machine learning with deep streaming linear discriminant analysis."""

    shrinkage: float = 0.01
    grid: ClassVar[Grid] = {"shrinkage": (1e-4, 0.01, 0.3)}

    def classifier(self) -> Classifier:
        return StreamingLDA(self.shrinkage)

    def parameters(self) -> int:
        kept = (array for own in map(vars, self.classifiers) for array in (own["scatter"], *own["means"].values()))
        return super().parameters() + sum(map(np.size, kept))


@dataclass(eq=False)
class Neighbours(Frozen):
    """The `k` nearest stored vectors vote. It stores up to `vectors` of each stage, chosen at random."""

    k: int = 5
    vectors: int = 1000
    grid: ClassVar[Grid] = {"k": (1, 5, 15)}

    def classifier(self) -> Classifier:
        return NearestNeighbours(self.k)

    def examples(self, lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
        features, labels = super().examples(lesson)
        chosen = self.base.rng.permutation(len(labels))[: self.vectors]
        return features[chosen], labels[chosen]

    def stored_bytes(self) -> int:
        return sum(array.nbytes for own in self.classifiers for batch in vars(own)["batches"] for array in batch)
