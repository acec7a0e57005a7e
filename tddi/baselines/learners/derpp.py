"""DER++: Buzzega et al. (2020), Dark experience for general continual learning."""

from dataclasses import dataclass
from typing import ClassVar

from torch.nn import functional

from tddi.baselines.learners.decks import Batch, Deck
from tddi.baselines.learners.memory import Remembering
from tddi.baselines.learners.method import Grid


@dataclass(eq=False)
class DERPlusPlus(Remembering):
    """Adds `alpha` times the squared drift of stored examples' logits, and `beta` times the loss on others' labels.

    Each term takes half a batch. As in the paper, a sequence keeps the logits of a random step of its stage.
    """

    alpha: float = 0.1
    beta: float = 1.0
    grid: ClassVar[Grid] = {"alpha": (0.01, 0.1, 1.0)}

    def study(self, deck: Deck) -> None:
        self._steps = 0
        super().study(deck)

    def backward(self, batch: Batch) -> None:
        self._record()
        # The stage's own earlier logits keep its labels from drowning the old ones.
        # The labels of those sequences are not replayed, since some are held out.
        dark = self.draw([*self.memory, self.candidates], 0.5)
        assert dark.logits is not None
        loss = self.loss(batch) + self.alpha * functional.mse_loss(self.network(dark), dark.logits)
        if self.memory:
            labelled = self.draw(self.memory, 0.5)
            loss = loss + self.beta * functional.cross_entropy(self.network(labelled), labelled.labels)
        self.differentiate(loss)

    def _record(self) -> None:
        """Step `t` overwrites a sequence's logits with the chance `1 / t`, so all steps are equally likely to last."""
        self._steps += 1
        deck, lesson = self.candidates, self.candidates.lesson
        chosen = self.rng.random(len(lesson.inputs)) < 1 / self._steps
        if deck.logits is None:
            deck.logits = self.network.scores(lesson.inputs, deck.task)
        elif chosen.any():
            deck.logits[chosen[lesson.rows]] = self.network.scores(lesson.inputs.select(chosen), deck.task)
