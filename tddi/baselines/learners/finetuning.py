"""Sequential fine-tuning: the lower bound, and what every other gradient method changes one thing of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor
from torch.nn import functional

from tddi.baselines.learners.backbone import Backbone, flattened
from tddi.baselines.learners.decks import Batch, Deck, draw, encoded
from tddi.baselines.learners.loop import minimise
from tddi.baselines.learners.method import Grid, Lesson, Method, Setup
from tddi.data.sequences import Sequences

# Large steps would undo the pretraining.
_PRETRAINED_RATE = 0.3


@dataclass(eq=False)
class FineTuning(Method):
    """Trains one network on each stage in turn. Where the task is given, each has a head of its own.

    A method overrides `study` (a stage), `batch`, `loss` or `backward`, and calls the inherited one, so two combine.
    """

    rate: float = 5e-3
    grid: ClassVar[Grid] = {"rate": (5e-4, 1.5e-3, 5e-3)}

    def __post_init__(self) -> None:
        self.rng, self.stage = np.random.default_rng(self.setup.seed), 0
        self.restart()

    def restart(self) -> None:
        self.adopt(Backbone(self.setup, self.setup.stages if self.setup.task_given or self.needs_task else 1))

    def adopt(self, network: Backbone) -> None:
        self.network = network
        self.weights, self.gradient = flattened(network)

    def learn(self, lesson: Lesson) -> None:
        self.study(Deck.of(lesson, self.stage, self.setup))
        self.stage += 1

    def study(self, deck: Deck) -> None:
        self.fit([deck], self.setup.steps)

    def fit(self, decks: Sequence[Deck], steps: int) -> None:
        rate = self.rate * (_PRETRAINED_RATE if self.setup.start else 1)
        minimise(self.network, steps, rate, lambda: self.backward(self.batch(decks)))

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
    """The backbone after as many tokens of pretraining as TDDI gets. Like TDDI, it drops the input layer."""
    training, learner = setup.training, FineTuning(setup)
    tokens = min(training.pretrain_steps * training.batch_size, training.pretrain_epochs * lesson.inputs.size)
    learner.fit([Deck.of(lesson, 0, setup)], max(1, int(tokens / setup.batch_size)))
    trained = learner.network.state_dict().items()
    return {name: weights.numpy(force=True).copy() for name, weights in trained if not name.startswith("input.")}
