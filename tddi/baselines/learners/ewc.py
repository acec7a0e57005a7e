"""Elastic Weight Consolidation: Kirkpatrick et al. (2017), Overcoming catastrophic forgetting in neural networks."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from tddi.baselines.learners.decks import Batch, Deck
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid


@dataclass(eq=False)
class EWC(FineTuning):
    """Adds `strength / 2 * sum(F (w - w*)^2)` for each earlier stage's weights `w*` and Fisher diagonal `F`.

    Those quadratics add up to one, so only its stiffness and its centre are kept.
    """

    strength: float = 300.0
    fisher_batches: int = 16
    grid: ClassVar[Grid] = {"strength": (10.0, 300.0, 10_000.0)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.stiffness, self.anchor = torch.zeros_like(self.weights), self.weights.clone()

    def study(self, deck: Deck) -> None:
        super().study(deck)
        fisher = self.fisher(deck)
        self.stiffness += fisher
        self.anchor.lerp_(self.weights, (fisher / self.stiffness).nan_to_num(1))

    def backward(self, batch: Batch) -> None:
        super().backward(batch)
        if self.stage:
            self.gradient.addcmul_(self.stiffness, self.weights - self.anchor, value=self.strength)

    def fisher(self, deck: Deck) -> Tensor:
        """The mean squared gradient of one example, with labels drawn from the network itself.

        Such gradients are independent and average zero, so the square of a batch's sum estimates the sum of their
        squares without bias, in one pass.
        """
        total = torch.zeros_like(self.weights)
        for _ in range(self.fisher_batches):
            logits = self.network(self.draw([deck]))
            chances = torch.as_tensor(self.rng.random((len(logits), 1)), device=logits.device)
            labels = (logits.detach().softmax(1).cumsum(1)[:, :-1] < chances).sum(1)
            gradient = self.differentiate(functional.cross_entropy(logits, labels))
            total.addcmul_(gradient, gradient, value=len(labels) / self.fisher_batches)
        return total

    def parameters(self) -> int:
        return super().parameters() + 2 * len(self.weights)
