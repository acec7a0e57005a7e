"""DER++: Buzzega et al. (2020), Dark experience for general continual learning."""

from dataclasses import dataclass, replace
from typing import ClassVar

from torch.nn import functional

from tddi.baselines.learners.decks import Batch, Deck
from tddi.baselines.learners.memory import Remembering
from tddi.baselines.learners.method import Grid


@dataclass(eq=False)
class DERPlusPlus(Remembering):
    """Adds `alpha` times the squared drift of stored examples' logits, and `beta` times the loss on others' labels.

    Each term takes half a batch. The logits are those at the end of the example's stage, when the reservoir changes.
    """

    alpha: float = 0.1
    beta: float = 1.0
    grid: ClassVar[Grid] = {"alpha": (0.01, 0.1, 1.0)}

    def stored(self, deck: Deck) -> Deck:
        return replace(deck, logits=self.network.scores(deck.lesson.inputs, deck.task))

    def backward(self, batch: Batch) -> None:
        loss = self.loss(batch)
        if self.memory:
            dark, labelled = self.draw(self.memory, 0.5), self.draw(self.memory, 0.5)
            assert dark.logits is not None
            now, answers = self.network(dark + labelled).chunk(2)
            loss = loss + self.alpha * functional.mse_loss(now, dark.logits)
            loss = loss + self.beta * functional.cross_entropy(answers, labelled.labels)
        self.differentiate(loss)
