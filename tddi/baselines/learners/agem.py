"""Averaged GEM: Chaudhry et al. (2019), Efficient lifelong learning with A-GEM."""

from dataclasses import dataclass
from typing import ClassVar

from tddi.baselines.learners.decks import Batch
from tddi.baselines.learners.memory import Remembering


@dataclass(eq=False)
class AGEM(Remembering):
    """Takes out of the gradient whatever opposes that of one batch from the whole memory."""

    evenly: ClassVar[bool] = True

    def backward(self, batch: Batch) -> None:
        if not self.memory:
            return super().backward(batch)
        reference = self.differentiate(self.loss(self.draw(self.memory))).clone()
        super().backward(batch)
        if (agreement := self.gradient @ reference) < 0:
            self.gradient.sub_(reference, alpha=float(agreement / (reference @ reference).clamp_min(1e-30)))
        return None
