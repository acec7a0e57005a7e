"""Classifiers that take no gradient steps, on the backbone's frozen features: the same code as the rival routers."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from sklearn.preprocessing import normalize

from tddi.baselines.centroid import NearestCentroid
from tddi.baselines.classifier import Classifier
from tddi.baselines.lda import StreamingLDA
from tddi.baselines.learners.decks import encoded
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid, Lesson, Method
from tddi.baselines.neighbours import NearestNeighbours
from tddi.data.sequences import Sequences

_CHUNK = 16_384
_SPELLING_SIZE = 512


@dataclass(eq=False)
class Frozen(Method):
    """The first stage trains the backbone, and then only a classifier learns: one, or one for each given task.

    That backbone has never met a later domain's words, so for text the features also hold their hashed spelling.
    """

    def __post_init__(self) -> None:
        self.base = FineTuning(replace(self.setup, task_given=False))
        self.classifiers: list[Classifier] = []

    @abstractmethod
    def classifier(self) -> Classifier: ...

    def learn(self, lesson: Lesson) -> None:
        if not self.classifiers:
            self.base.learn(lesson)
        if not self.classifiers or self.setup.task_given:
            self.classifiers.append(self.classifier())
        self.classifiers[-1].learn(*self.examples(lesson))

    def examples(self, lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
        usable = lesson.labels < self.setup.outputs
        return self.features(lesson.inputs)[usable], lesson.labels[usable]

    def features(self, inputs: Sequences) -> np.ndarray:
        inputs = encoded(inputs, self.setup)
        learned = self.base.network.read(inputs)
        if self.setup.kind != "text":
            return learned
        rows = inputs.rows if self.setup.per_sequence else np.arange(inputs.size)
        laps, columns = np.divmod(inputs.values.astype(int), _SPELLING_SIZE)
        spelling = np.zeros((len(learned), _SPELLING_SIZE), np.float32)
        np.add.at(spelling, (rows[:, None], columns), (1 - 2 * (laps % 2)).astype(np.float32))
        return np.hstack([normalize(learned), normalize(spelling)])

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        pieces = np.array_split(np.arange(len(inputs)), min(len(inputs), 1 + inputs.size // _CHUNK))
        classifier = self.classifiers[task or 0]
        return np.concatenate([classifier.predict(self.features(inputs.select(rows))) for rows in pieces])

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
