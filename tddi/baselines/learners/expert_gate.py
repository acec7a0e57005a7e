"""Expert Gate: Aljundi, Chakravarty and Tuytelaars (2017), Expert Gate: lifelong learning with a network of experts."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tddi.baselines.autoencoder import Autoencoders
from tddi.baselines.learners.backbone import Backbone
from tddi.baselines.learners.decks import Deck, encoded
from tddi.baselines.learners.features import Features
from tddi.baselines.learners.independent import Independent
from tddi.baselines.learners.method import Grid, Setup
from tddi.data.sequences import Sequences

_MOST_SEQUENCES = 4000


@dataclass(eq=False)
class ExpertGate(Independent):
    """An expert and an autoencoder of `units` for each stage. The one that best rebuilds a sequence's features answers.

    A new expert starts as the one that most of its data would go to. It is then fine-tuned, where the paper
    may distil too.
    """

    units: int = 32
    grid: ClassVar[Grid] = {"units": (8, 32, 128)}
    needs_task: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.gates = Autoencoders(self.units, rate=3e-3, seed=self.setup.seed)

    @staticmethod
    def obstacle(setup: Setup) -> str | None:
        return "its gate finds the task, so it has no use for a given one" if setup.task_given else None

    @property
    def told(self) -> bool:
        return True

    def study(self, deck: Deck) -> None:
        self.sample = deck.lesson.inputs.select(self.rng.permutation(len(deck.lesson.inputs))[:_MOST_SEQUENCES])
        super().study(deck)
        if not self.stage:
            self.features = Features(self.networks[0], self.setup, self.sample, per_sequence=True)
        self.gates.learn(self._gated(self.sample), np.full(len(self.sample), self.stage))
        del self.sample

    def fresh(self, deck: Deck) -> Backbone:
        network = super().fresh(deck)
        if self.stage:
            related = np.bincount(self.gates.predict(self._gated(self.sample))).argmax()
            network.load_state_dict(self.networks[related].state_dict())
        return network

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        inputs = encoded(inputs, self.setup)
        experts = np.concatenate([self.gates.predict(self._gated(part)) for part in inputs.groups(2**15)])
        owners = experts if self.setup.per_sequence else experts[inputs.rows]
        answers = np.zeros(len(owners), np.int64)
        for expert in np.unique(experts).tolist():
            answers[owners == expert] = self.networks[expert].predict(inputs.select(experts == expert), expert)
        return answers

    def parameters(self) -> int:
        # Two layers with their biases, and a mean.
        return super().parameters() + self.stage * (2 * self.features.size * (self.units + 1) + self.units)

    def _gated(self, inputs: Sequences) -> np.ndarray:
        """Coordinates of about 1, which the autoencoders' rate suits."""
        return self.features(inputs) * np.float32(self.features.size**0.5)
