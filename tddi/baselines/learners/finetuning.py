"""Sequential fine-tuning: the lower bound, and what every other gradient method changes one thing of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.baselines.learners.backbone import Backbone, flattened
from tddi.baselines.learners.decks import Batch, Deck, draw, encoded
from tddi.baselines.learners.loop import Convergence, fixed, minimise
from tddi.baselines.learners.method import Grid, Lesson, Method, Setup
from tddi.data.sequences import Sequences

# Large steps would undo the pretraining.
_PRETRAINED_RATE = 0.3
_CHECKED_WINDOWS, _CHECKED_REHEARSAL = 2048, 0.25


@dataclass(eq=False)
class FineTuning(Method):
    """Trains one network on each stage in turn. Where the task is given, each has a head and labels of its own.

    A method overrides `study` (a stage), `batch`, `loss` or `backward`, and calls the inherited one, so two combine.
    """

    rate: float = 5e-3
    grid: ClassVar[Grid] = {"rate": (5e-4, 1.5e-3, 5e-3)}

    def __post_init__(self) -> None:
        self.rng, self.stage = np.random.default_rng(self.setup.seed), 0
        self.barred = torch.zeros(self.setup.stages, self.setup.outputs, dtype=torch.bool, device=self.setup.device)
        self.restart()

    @property
    def told(self) -> bool:
        """Whether the network knows the stage of what it reads."""
        return self.setup.task_given or self.needs_task

    def restart(self) -> None:
        self.adopt(Backbone(self.setup, self.setup.stages if self.told else 1))

    def adopt(self, network: Backbone) -> None:
        self.network, network.barred = network, self.barred if self.told else None
        self.weights, self.gradient = flattened(network)

    def learn(self, lesson: Lesson) -> None:
        deck = Deck.of(lesson, self.stage, self.setup)
        if self.told:
            self.barred[self.stage] = torch.as_tensor(~np.isin(np.arange(self.setup.outputs), deck.labels))
        self.study(deck)
        self.stage += 1

    def study(self, deck: Deck) -> None:
        self.fit([deck], self.setup.steps)

    def fit(self, decks: Sequence[Deck], steps: int | None) -> None:
        """Take that many steps for each deck or, with None, train until convergence."""
        rate = self.rate * (_PRETRAINED_RATE if self.setup.start else 1)
        if steps is not None:
            return minimise(self.network, rate, fixed(steps * len(decks)), lambda: self.backward(self.batch(decks)))
        train, held = zip(*(deck.split(_CHECKED_WINDOWS / len(decks) ** 0.5, self.rng) for deck in decks), strict=True)
        first, *others = (self.draw([deck], deck.windows / self.setup.batch_size) for deck in held)
        checked = sum(others, first)
        if rehearsed := self.rehearsed():
            checked += self.draw(rehearsed, _CHECKED_REHEARSAL * len(checked.windows) / self.setup.batch_size)
        plan = Convergence(self.network, lambda: (self.network(checked), checked.labels), len(decks))
        return minimise(
            self.network, rate, iter(plan), lambda: self.backward(self.batch(decks if plan.cooling else train))
        )

    def rehearsed(self) -> Sequence[Deck]:
        """What stands for earlier stages. Training goes on while it recovers, though the new stage is learned."""
        return []

    def batch(self, decks: Sequence[Deck]) -> Batch:
        return self.draw(decks)

    def loss(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(self.network(batch), batch.labels)

    def backward(self, batch: Batch) -> None:
        """Leave in `gradient` what the next step follows."""
        self.differentiate(self.loss(batch))

    def draw(self, decks: Sequence[Deck], share: float = 1) -> Batch:
        return draw(decks, share * self.setup.batch_size, self.network.reach, self.rng, self.setup.device)

    def differentiate(self, loss: Tensor) -> Tensor:
        self.gradient.zero_()
        loss.backward()
        return self.gradient

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        return self.network.predict(encoded(inputs, self.setup), task)

    def parameters(self) -> int:
        return len(self.weights)


def pretrained_weights(setup: Setup, lesson: Lesson) -> dict[str, np.ndarray]:
    """The backbone after as many tokens of pretraining as TDDI gets. Like TDDI, it drops the input layer.

    Of that it keeps each label's mean embedding as `prototypes`, and the row for beyond a sequence's ends as `outside`.
    """
    training, learner = setup.training, FineTuning(setup)
    tokens = min(training.pretrain_steps * training.batch_size, training.pretrain_epochs * lesson.inputs.size)
    deck = Deck.of(lesson, 0, setup)
    learner.fit([deck], max(1, int(tokens / setup.batch_size)))
    trained = {name: weights.numpy(force=True).copy() for name, weights in learner.network.state_dict().items()}
    table = trained.pop("input.0.table")
    prototypes = mean_vectors(lesson.labels, table[deck.lesson.inputs.values[:, 0]], setup.labels)
    return trained | {"prototypes": prototypes, "outside": table[0]}


def mean_vectors(keys: np.ndarray, vectors: np.ndarray, size: int) -> np.ndarray:
    """The mean of each key's vectors, `[size, width]`. A key without any gets the mean of the rarest keys."""
    counts, sums = np.bincount(keys, minlength=size), np.zeros((size, vectors.shape[1]), np.float32)
    np.add.at(sums, keys, vectors)
    means = sums / counts.clip(1)[:, None].astype(np.float32)
    means[counts == 0] = means[counts == counts[counts > 0].min()].mean(0)
    return means
