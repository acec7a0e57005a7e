"""The backbone with TDDI's closed-form start, which shows how much of TDDI's result is owed to that start."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from tddi.baselines.learners.backbone import Backbone
from tddi.baselines.learners.decks import Deck, embedding_rows
from tddi.baselines.learners.finetuning import mean_vectors
from tddi.baselines.learners.independent import Independent
from tddi.baselines.learners.method import Grid, Setup


@dataclass(eq=False)
class ClosedForm(Independent):
    """A pretrained network for each stage, in whose embedding each token starts at the mean prototype of its labels."""

    rate: float = 5e-4
    grid: ClassVar[Grid] = {"rate": (1.5e-4, 5e-4, 1.5e-3)}

    @staticmethod
    def obstacle(setup: Setup) -> str | None:
        return None if setup.cloze else "its prototypes come from the pretraining on recipes"

    def fresh(self, deck: Deck) -> Backbone:
        assert self.setup.start is not None
        network, lesson, start = super().fresh(deck), deck.lesson, self.setup.start
        rows = embedding_rows(self.setup)
        table = mean_vectors(lesson.inputs.values[:, 0], start["prototypes"][lesson.labels], rows)
        table[0] = start["outside"]
        network.load_state_dict({"input.0.table": torch.tensor(table)}, strict=False)
        return network
