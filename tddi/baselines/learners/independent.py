"""A network for each stage."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tddi.baselines.learners.backbone import Backbone
from tddi.baselines.learners.decks import Deck, encoded
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid
from tddi.data.sequences import Sequences


@dataclass(eq=False)
class Independent(FineTuning):
    """Each stage trains a new network, from the common start, and freezes it."""

    grid: ClassVar[Grid] = {"rate": (2e-3, 5e-3, 1e-2)}
    needs_task: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.networks: list[Backbone] = []

    def fresh(self, deck: Deck) -> Backbone:
        """The network that the stage starts from."""
        return Backbone(self.setup)

    def study(self, deck: Deck) -> None:
        self.adopt(self.fresh(deck))
        super().study(deck)
        self.networks.append(self.network.requires_grad_(False))

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        return self.networks[task or 0].predict(encoded(inputs, self.setup), task)

    def parameters(self) -> int:
        return sum(weights.numel() for network in self.networks for weights in network.parameters())
