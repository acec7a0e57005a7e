"""Training from scratch on stored stages: all of them, or the latest."""

from dataclasses import dataclass
from typing import ClassVar

from tddi.baselines.learners.decks import Deck
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid


@dataclass(eq=False)
class SlidingWindow(FineTuning):
    """At each stage, starts again and trains on the last `window` stages together, with the steps of each."""

    window: int = 2
    grid: ClassVar[Grid] = {"rate": (2e-3, 5e-3, 1e-2)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.decks: list[Deck] = []

    def study(self, deck: Deck) -> None:
        self.decks = [*self.decks, deck][-self.window :]
        if not self.offline or self.stage == self.setup.stages - 1:
            self.restart()
            self.fit(self.decks, self.setup.steps)

    def stored_bytes(self) -> int:
        return sum(deck.nbytes for deck in self.decks)


@dataclass(eq=False)
class Joint(SlidingWindow):
    """Waits for the whole stream, and trains once on all of it. It is not continual: the usual upper bound."""

    offline: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.window = self.setup.stages
