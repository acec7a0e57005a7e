"""GEM: Lopez-Paz and Ranzato (2017), Gradient episodic memory for continual learning."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from torch import Tensor

from tddi.baselines.learners.decks import Batch, Deck
from tddi.baselines.learners.memory import Remembering
from tddi.baselines.learners.method import Grid

_RIDGE = 1e-4


@dataclass(eq=False)
class GEM(Remembering):
    """Follows the nearest gradient that raises the loss on no earlier stage's memory, if the batch's own would.

    A stage's gradient is taken on half a batch of its memory, every `refresh` steps; the paper takes all of it
    at every step. `margin` is the least weight of each in a projection, which favours backward transfer.
    """

    margin: float = 0.1
    refresh: int = 4
    grid: ClassVar[Grid] = {"margin": (0.0, 0.1, 0.5)}
    evenly: ClassVar[bool] = True

    def study(self, deck: Deck) -> None:
        self._step, self.references = 0, self.weights.new_empty(len(self.memory), len(self.weights))
        super().study(deck)

    def backward(self, batch: Batch) -> None:
        if self._step % self.refresh == 0:
            for reference, deck in zip(self.references, self.memory, strict=True):
                reference.copy_(self.differentiate(self.loss(self.draw([deck], 0.5))))
            self._products = self.references @ self.references.T
        self._step += 1
        super().backward(batch)
        project(self.gradient, self.references, self._products, self.margin)


def project(gradient: Tensor, references: Tensor, products: Tensor, margin: float) -> None:
    """Solve the dual in place: add the mix of references, of weights `margin` or more, that leaves the least norm."""
    agreement = (references @ gradient).double().numpy(force=True)
    if (agreement < 0).any():
        gram = products.double().numpy(force=True)
        root = cholesky(gram + _RIDGE * gram.diagonal().max() * np.eye(len(gram)))
        extra, _ = nnls(root, -solve_triangular(root, agreement + margin * gram.sum(1), trans="T"))
        gradient.addmv_(references.T, gradient.new_tensor(margin + extra))
