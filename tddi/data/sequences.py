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

    `values` holds a token's key or a vector for each step. For text, `words` gives the word of each key, and
    `embeddings` holds a sentence encoder's vector for each row. A piece of a sequence keeps the whole one's.
    `shares` is less than 1 at the tokens of a long unbroken string, such as a link, and None if there are no such.
    A missing value of a vector is NaN. Once a model has put a number there, it is marked in `filled`.

    >>> packed = Sequences(np.array([7, 8, 9]), lengths=np.array([2, 1]))
    >>> packed.windows((-1, 0)).tolist()
    [[-1, 0], [0, 1], [-1, 2]]
    """

    values: np.ndarray
    lengths: np.ndarray
    words: Mapping[int, str] | None = None
    embeddings: np.ndarray | None = None
    shares: np.ndarray | None = None
    filled: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:end] for start, end in zip(self.starts, self.ends, strict=True))

    @property
    def size(self) -> int:
        """The number of steps."""
        return len(self.values)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether some value of a vector is missing, and so NaN."""
        return self.values.ndim > 1 and bool(np.isnan(self.values.min(initial=0)))

    @cached_property
    def observed(self) -> np.ndarray:
        """The share of each sequence's values that were not filled in."""
        if self.filled is None:
            return np.ones(len(self))
        return 1 - self.sums(self.filled.mean(1)) / self.lengths.clip(1)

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
        embedded = [part.embeddings for part in parts if part.embeddings is not None]
        embeddings = np.concatenate(embedded) if len(embedded) == len(parts) else None
        shares = None
        if any(part.shares is not None for part in parts):
            shares = np.concatenate(
                [np.ones(part.size, np.float32) if part.shares is None else part.shares for part in parts]
            )
        return Sequences(np.concatenate(values), np.concatenate(lengths), words, embeddings, shares)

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

    def rearranged(
        self, steps: np.ndarray | slice, lengths: np.ndarray, rows: np.ndarray | slice | None = None
    ) -> Sequences:
        """Some steps, as sequences of these lengths. With `rows`, each keeps the embedding of that row."""
        embeddings = None if self.embeddings is None or rows is None else self.embeddings[rows]
        shares, filled = (None if own is None else own[steps] for own in (self.shares, self.filled))
        return Sequences(self.values[steps], lengths, self.words, embeddings, shares, filled)

    def select(self, rows: np.ndarray | slice) -> Sequences:
        return self.rearranged(self.steps_of(rows), self.lengths[rows], rows)

    def without_empty(self) -> Sequences:
        return self.rearranged(slice(None), self.lengths[self.lengths > 0], self.lengths > 0)

    def groups(self, steps: int) -> Iterator[Sequences]:
        """Runs of whole sequences, of about so many steps each."""
        edges = np.flatnonzero(np.diff(self.starts // steps)) + 1
        return (self.select(rows) for rows in np.split(np.arange(len(self)), edges))

    def first(self, count: int) -> Sequences:
        """The first `count` steps of each sequence."""
        return self.rearranged(self.positions < count, np.minimum(self.lengths, count))

    def cut(self, longest: int) -> Sequences:
        """The same steps in pieces of 1 to `longest`."""
        starts = np.flatnonzero(self.positions % longest == 0)
        return self.rearranged(slice(None), np.diff(starts, append=self.size), self.rows[starts])

    def span(self, start: int, end: int) -> Sequences:
        """The steps from `start` to `end`; sequences that cross either are cut there."""
        inner = self.ends[np.searchsorted(self.ends, start, "right") : np.searchsorted(self.ends, end)]
        return self.rearranged(slice(start, end), np.diff(inner, prepend=start, append=end))

    def repeats(self, reach: int, steps: np.ndarray, span: int = 1) -> np.ndarray:
        """Whether the last `span` tokens at each of `steps` are also those at one of the `reach` steps before it."""
        positions, repeats = self.positions[steps], np.zeros(len(steps), bool)
        last = [self.values.take(steps - age, mode="clip") for age in range(reach + span)]
        for age in range(1, reach + 1):
            same = np.logical_and.reduce([last[back] == last[age + back] for back in range(span)])
            repeats |= same & (positions >= age + span - 1)
        return repeats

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

    def labels_of(self, per_sequence: bool) -> np.ndarray:
        """One label for each sequence, none of which may be empty, or else one for each step."""
        return self.labels[self.inputs.starts] if per_sequence else self.labels

    def at(self, steps: Sequences) -> Examples:
        """`steps` has no empty sequence."""
        rows = None if self.inputs.embeddings is None else self.inputs.rows[steps.values[steps.starts]]
        return Examples(self.inputs.rearranged(steps.values, steps.lengths, rows), self.labels[steps.values])

    def select(self, rows: np.ndarray | slice) -> Examples:
        return Examples(self.inputs.select(rows), self.labels[self.inputs.steps_of(rows)])
