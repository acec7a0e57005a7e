"""Learning without Forgetting: Li and Hoiem (2016)."""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from tddi.baselines.learners.backbone import IMPOSSIBLE
from tddi.baselines.learners.decks import Batch, Deck
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid


@dataclass(eq=False)
class LwF(FineTuning):
    """On the new inputs, also matches the softened answers of the network as it was, among the labels that it knew.

    With a head for each task, a step distils one old head at random, weighted to stand for them all.
    """

    strength: float = 1.0
    temperature: float = 2.0
    grid: ClassVar[Grid] = {"strength": (0.3, 1.0, 4.0)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.masks = torch.full((len(self.network.heads), self.setup.outputs), IMPOSSIBLE, device=self.setup.device)

    def study(self, deck: Deck) -> None:
        self.teacher = deepcopy(self.network).requires_grad_(False)
        super().study(deck)
        self.masks[deck.task % len(self.masks), deck.labels] = 0

    def loss(self, batch: Batch) -> Tensor:
        if not self.stage:
            return super().loss(batch)
        features, old_heads = self.network.pooled(batch), min(self.stage, len(self.masks))
        logits, head = self.network.logits(features, batch.runs), int(self.rng.integers(old_heads))
        runs = [(head, len(features))]
        now = self.network.logits(features, runs) if self.setup.task_given else logits
        before = self.teacher.logits(self.teacher.pooled(batch), runs)
        now, before = (torch.add(self.masks[head], scores, alpha=1 / self.temperature) for scores in (now, before))
        distilled = functional.cross_entropy(now, before.softmax(1))
        return functional.cross_entropy(logits, batch.labels) + self.strength * old_heads * distilled
