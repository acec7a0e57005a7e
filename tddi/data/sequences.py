"""Sequences of different lengths, packed end to end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

OUTSIDE = -1


@dataclass(frozen=True, eq=False)
class Sequences:
    """Packed sequences. A *step* is an index into `values`; a *row* is the index of a sequence.

    `values` holds a token's key or a vector for each step. For text, `words` gives the word of each key.

    >>> packed = Sequences(np.array([7, 8, 9]), lengths=np.array([2, 1]))
    >>> packed.windows((-1, 0)).tolist()
    [[-1, 0], [0, 1], [-1, 2]]
    """

    values: np.ndarray
    lengths: np.ndarray
    words: Mapping[int, str] | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:end] for start, end in zip(self.starts, self.ends, strict=True))

    @property
    def size(self) -> int:
        """The number of steps."""
        return len(self.values)

    @cached_property
    def ends(self) -> np.ndarray:
        return self.lengths.cumsum()

    @cached_property
    def starts(self) -> np.ndarray:
        return self.ends - self.lengths

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each step."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    @cached_property
    def positions(self) -> np.ndarray:
        """The place of each step in its sequence."""
        return np.arange(self.size) - self.starts.repeat(self.lengths)

    @staticmethod
    def join(parts: Sequence[Sequences]) -> Sequences:
        values, lengths = zip(*((part.values, part.lengths) for part in parts), strict=True)
        words = None
        if all(part.words is not None for part in parts):
            words = {key: part.words[key] for part in parts if part.words for key in set(part.values.tolist())}
        return Sequences(np.concatenate(values), np.concatenate(lengths), words)

    def holding(self, values: np.ndarray) -> Sequences:
        """Sequences of the same lengths with other values."""
        return Sequences(values, self.lengths)

    def spell(self, keys: np.ndarray) -> list[str]:
        if self.words is None:
            raise TypeError("these sequences hold no text")
        return list(map(self.words.__getitem__, keys.tolist()))

    def sums(self, per_step: np.ndarray) -> np.ndarray:
        """The sum over each sequence."""
        return np.bincount(self.rows, per_step, len(self))

    def steps_of(self, rows: np.ndarray | slice) -> np.ndarray:
        lengths = self.lengths[rows]
        return np.arange(lengths.sum()) + (self.ends[rows] - lengths.cumsum()).repeat(lengths)

    def select(self, rows: np.ndarray | slice) -> Sequences:
        return Sequences(self.values[self.steps_of(rows)], self.lengths[rows], self.words)

    def without_empty(self) -> Sequences:
        return Sequences(self.values, self.lengths[self.lengths > 0], self.words)

    def groups(self, steps: int) -> Iterator[Sequences]:
        """Runs of whole sequences, of about so many steps each."""
        edges = np.flatnonzero(np.diff(self.starts // steps)) + 1
        return (self.select(rows) for rows in np.split(np.arange(len(self)), edges))

    def first(self, count: int) -> Sequences:
        """The first `count` steps of each sequence."""
        return Sequences(self.values[self.positions < count], np.minimum(self.lengths, count), self.words)

    def cut(self, longest: int) -> Sequences:
        """The same steps in pieces of 1 to `longest`."""
        starts = np.flatnonzero(self.positions % longest == 0)
        return Sequences(self.values, np.diff(starts, append=self.size), self.words)

    def span(self, start: int, end: int) -> Sequences:
        """The steps from `start` to `end`; sequences that cross either are cut there."""
        inner = self.ends[np.searchsorted(self.ends, start, "right") : np.searchsorted(self.ends, end)]
        return Sequences(self.values[start:end], np.diff(inner, prepend=start, append=end), self.words)

    def windows(self, reach: Sequence[int], steps: np.ndarray | None = None) -> np.ndarray:
        """The step at each offset from each step, `[steps, offsets]`; `OUTSIDE` past its sequence's ends."""
        steps = np.arange(self.size) if steps is None else steps
        rows = self.rows[steps, None]
        windows = steps[:, None] + np.asarray(reach)
        return np.where((windows >= self.starts[rows]) & (windows < self.ends[rows]), windows, OUTSIDE)

    def around(self, reach: Sequence[int], steps: np.ndarray | None = None, outside: int = 0) -> np.ndarray:
        """The values in `windows`."""
        windows = self.windows(reach, steps)
        return np.where(windows == OUTSIDE, outside, self.values[windows])


@dataclass(frozen=True, eq=False)
class Examples:
    """Sequences with a label index or a real target at each step. That of a whole sequence is repeated along it."""

    inputs: Sequences
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def size(self) -> int:
        return self.inputs.size

    @cached_property
    def steps(self) -> Sequences:
        """The sequences of step numbers, to rearrange and pass to `at`."""
        return self.inputs.holding(np.arange(self.size))

    @property
    def targets(self) -> Sequences:
        return self.inputs.holding(self.labels)

    def at(self, steps: Sequences) -> Examples:
        inputs = Sequences(self.inputs.values[steps.values], steps.lengths, self.inputs.words)
        return Examples(inputs, self.labels[steps.values])

    def select(self, rows: np.ndarray | slice) -> Examples:
        return self.at(Sequences(self.inputs.steps_of(rows), self.inputs.lengths[rows]))
