"""The terms of the discrepancy, for steps and sequences under every context."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tddi.data.arrays import add_by_row
from tddi.data.sequences import Sequences
from tddi.nets.shared import Shared


class Terms(NamedTuple):
    """Each is `[steps or sequences, contexts]`. `strangeness` is the score behind "unknown"."""

    top_down: np.ndarray
    bottom_up: np.ndarray
    strangeness: np.ndarray

    @property
    def discrepancy(self) -> np.ndarray:
        return self.top_down + self.bottom_up


class Scorer(ABC):
    """A read-only view of the shared networks and of `count` contexts, which holds `chunk` steps at once.

    A step's terms depend on the steps at the offsets `reach`.
    """

    def __init__(self, shared: Shared, count: int, chunk: int, reach: range) -> None:
        self.shared, self.count, self.chunk, self.reach = shared, count, max(1, chunk), reach

    @abstractmethod
    def at(
        self, sequences: Sequences, steps: np.ndarray, history_from: int | None = None, wanted: np.ndarray | None = None
    ) -> Terms:
        """The terms of a run of steps; with `wanted`, `[steps, contexts]`, the others mean nothing.

        With `history_from`, Center reads that context's states whichever it judges: the oracle step.
        """

    def terms(self, sequences: Sequences, history_from: int | None = None) -> Terms:
        """The terms of each step."""
        terms = np.empty((3, sequences.size, self.count), np.float32)
        for steps in self.chunks(np.arange(sequences.size)):
            terms[:, steps] = self.at(sequences, steps, history_from)
        return Terms(*terms)

    def sums(self, sequences: Sequences, wanted: np.ndarray | None = None) -> Terms:
        """The terms of each sequence; with `wanted`, `[sequences, contexts]`, the others mean nothing."""
        totals = np.zeros((3, len(sequences), self.count))
        for steps in self.chunks(np.arange(sequences.size)):
            rows = sequences.rows[steps]
            terms = self.at(sequences, steps, wanted=None if wanted is None else wanted[rows])
            for total, term in zip(totals, terms, strict=True):
                add_by_row(total, rows, term)
        return Terms(*totals)

    def chunks(self, steps: np.ndarray) -> Iterator[np.ndarray]:
        return (steps[start : start + self.chunk] for start in range(0, len(steps), self.chunk))

    def with_history(self, sequences: Sequences, steps: np.ndarray) -> tuple[Sequences, int]:
        """A run of steps after the earlier ones that they depend on, and the number of those."""
        if len(steps) == sequences.size:
            return sequences, 0
        start = max(0, steps[0] + self.reach[0])
        return sequences.span(start, steps[-1] + 1), steps[0] - start
