"""Stored sequences, for the methods that keep some."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tddi.baselines.learners.decks import Deck
from tddi.baselines.learners.finetuning import FineTuning


@dataclass(eq=False)
class Remembering(FineTuning):
    """Keeps `setup.memory` sequences in `memory`: a uniform sample of the stream, or as many of each stage.

    Every sequence draws a ticket and the lowest stay, which is reservoir sampling. While a stage is learned,
    `candidates` are those of its sequences that may stay.
    """

    evenly: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.memory: list[Deck] = []
        self._tickets: dict[int, np.ndarray] = {}

    def study(self, deck: Deck) -> None:
        order = self.rng.permutation(len(deck.lesson.inputs))
        self.candidates = deck.select(order[: self.setup.memory])
        super().study(deck)
        self.memory.append(self.candidates)
        del self.candidates
        tickets = np.sort(self.rng.random(len(order)))
        self._tickets[deck.task] = (tickets + self.evenly * np.arange(len(order)))[: self.setup.memory]
        last = np.sort(np.concatenate(list(self._tickets.values())))[: self.setup.memory][-1]
        kept = ((old, np.flatnonzero(self._tickets[old.task] <= last)) for old in self.memory)
        self.memory = [old.select(rows) for old, rows in kept if len(rows)]

    def rehearsed(self) -> Sequence[Deck]:
        return self.memory

    def stored_bytes(self) -> int:
        return sum(deck.nbytes for deck in self.memory)
