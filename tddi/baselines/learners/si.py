"""Synaptic Intelligence: Zenke, Poole and Ganguli (2017), Continual learning through synaptic intelligence."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from tddi.baselines.learners.decks import Batch, Deck
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid


@dataclass(eq=False)
class SI(FineTuning):
    """Adds `strength * sum(importance (w - w*)^2)`, for the weights `w*` at the start of the stage.

    A stage adds to a weight's importance the fall in loss that its moves brought, over its squared displacement
    plus `damping`. A negative sum would reward any move, and counts as zero.
    """

    strength: float = 1.0
    damping: float = 0.1
    grid: ClassVar[Grid] = {"strength": (1.0, 30.0, 1000.0)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.importance = torch.zeros_like(self.weights)

    def study(self, deck: Deck) -> None:
        self.anchor = self.weights.clone()
        self._fall, self._slope, self._shift = (torch.zeros_like(self.weights) for _ in range(3))
        super().study(deck)
        self._credit_last_step()
        self.importance.addcdiv_(self._fall, self._shift.square() + self.damping).clamp_(min=0)

    def backward(self, batch: Batch) -> None:
        super().backward(batch)
        self._credit_last_step()
        self._slope.copy_(self.gradient)
        self.gradient.addcmul_(self.importance, self._shift, value=2 * self.strength)

    def _credit_last_step(self) -> None:
        shift = self.weights - self.anchor
        self._fall.addcmul_(self._slope, self._shift.sub_(shift))
        self._shift = shift

    def parameters(self) -> int:
        return super().parameters() + len(self.importance)
