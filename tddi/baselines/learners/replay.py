"""Experience replay from a reservoir: Chaudhry et al. (2019), On tiny episodic memories in continual learning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from tddi.baselines.learners.decks import Batch, Deck
from tddi.baselines.learners.memory import Remembering
from tddi.baselines.learners.method import Grid


@dataclass(eq=False)
class Replay(Remembering):
    """Adds to each batch `ratio` times as many stored examples. The reservoir changes at the end of a stage."""

    ratio: float = 1.0
    grid: ClassVar[Grid] = {"ratio": (0.25, 1.0, 3.0)}

    def batch(self, decks: Sequence[Deck]) -> Batch:
        new = super().batch(decks)
        return new + self.draw(self.memory, self.ratio) if self.memory else new
