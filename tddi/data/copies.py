"""Recognise a sequence that has come before, exactly or nearly, from a short fingerprint of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tddi.data import spelling
from tddi.data.arrays import distinct, mixed, repeats
from tddi.data.sequences import Sequences

_BANDS, _HASHES_A_BAND, _MOST_HASHES = 4, 5, 2**14
# Sequences over a small alphabet all hold the same pairs, and so only an exact copy counts among them.
_LEAST_DISTINCT_PAIRS = 0.7
_PROJECTIONS, _MOST_PROJECTED, _MOST_COMPARED, _PERIOD = 8, 512, 2048, 257
# The projections of fewer values than this would give too much of a sequence away.
_LEAST_VALUES = 32
_NEAR = 0.03  # as a share of the sequences' spread
_LEAST_FEATURES_OF_AN_EMBEDDING, _ROUNDING = 64, 5e-4

NONE = np.zeros(0, np.int32)
"""What is kept of no sequences."""


@dataclass(frozen=True, eq=False)
class Fingerprints(ABC):
    """A row for each of some sequences. A context keeps a flat, bounded array of those that it has learned."""

    rows: np.ndarray

    def select(self, rows: np.ndarray) -> Self:
        return type(self)(self.rows[rows])

    @cached_property
    def firsts(self) -> np.ndarray:
        """Whether each is no copy of an earlier one."""
        return self.originals() == np.arange(len(self.rows))

    @abstractmethod
    def originals(self) -> np.ndarray:
        """For each, the first row that it is a copy of, which may be its own."""

    @abstractmethod
    def added_to(self, kept: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def among(self, kept: np.ndarray) -> np.ndarray:
        """Whether each is a copy of one that is kept."""

    def new_to(self, kept: np.ndarray) -> np.ndarray:
        """Whether each can be taken for new."""
        return ~self.among(kept)


def fingerprints(sequences: Sequences) -> Fingerprints:
    """Of sequences that are not empty."""
    return _Projections.of(sequences) if sequences.values.ndim > 1 else _MinHashes.of(sequences)


def exact_and_loose_hashes(sequences: Sequences) -> np.ndarray:
    """`[sequences, 2]`, for sequences that are not empty.

    The second hash ignores letter case and punctuation, and the last digits of an embedding, which vary by batch.
    """
    if sequences.values.ndim == 1:
        return np.column_stack([_whole(sequences), _whole(_without_typing(sequences))])
    exact = _whole_of_rows(sequences, (sequences.values + np.float64(0)).view(np.int64))
    if (features := sequences.values.shape[1]) < _LEAST_FEATURES_OF_AN_EMBEDDING:
        return np.column_stack([exact, exact])
    values = np.nan_to_num(np.arcsinh(sequences.values, dtype=np.float64), copy=False)
    values -= values.mean(1, keepdims=True)
    norms = np.linalg.norm(values, axis=1, keepdims=True).clip(1e-300)
    signs = np.sign(_mixed(np.arange(features * _BANDS))).reshape(features, _BANDS)
    rounded = np.rint(np.hstack([values @ signs / norms, np.log(norms)]) / _ROUNDING).astype(np.int64)
    # Constant vectors all have one shape.
    return np.column_stack(
        [exact, np.where(sequences.sums(norms[:, 0] > 1e-9), _whole_of_rows(sequences, rounded), exact)]
    )


def fingerprints_of_all(kept: list[np.ndarray], of_vectors: bool) -> np.ndarray:
    """What a context keeps that is merged from contexts that kept these."""
    values = np.concatenate(kept)
    if of_vectors:
        return values[-_MOST_PROJECTED * _PROJECTIONS :].astype(np.float32)
    return np.unique(values)[:_MOST_HASHES]


class _MinHashes(Fingerprints):
    """A hash of all the tokens, and MinHash bands of their pairs. Copies share at least one.

    The smallest hashes are kept, which makes a sample that any copy of a sampled sequence falls into too.
    """

    @classmethod
    def of(cls, sequences: Sequences) -> Self:
        tokens = _without_typing(sequences)
        pairs = _mixed(_mixed(tokens.around([-1], outside=-1)[:, 0]) + tokens.values)
        short, factors = _short(pairs), _short(np.arange(_BANDS * _HASHES_A_BAND)) | 1
        least = np.column_stack([np.minimum.reduceat(short * factor, tokens.starts) for factor in factors])
        bands, whole = least.reshape(len(tokens), _BANDS, -1).sum(2), _whole(tokens)[:, None]
        varied = np.bincount(tokens.rows[repeats(pairs + tokens.rows)[0]]) >= _LEAST_DISTINCT_PAIRS * tokens.lengths
        return cls(_short(np.hstack([whole, np.where(varied[:, None], bands, whole)])))

    def originals(self) -> np.ndarray:
        _, first, kinds = np.unique(self.rows, return_index=True, return_inverse=True)
        return (first[kinds].reshape(self.rows.shape) // self.rows.shape[1]).min(1)

    def added_to(self, kept: np.ndarray) -> np.ndarray:
        return np.union1d(kept, self.rows)[:_MOST_HASHES]

    def among(self, kept: np.ndarray) -> np.ndarray:
        return np.isin(self.rows, kept).sum(1) > 0

    def new_to(self, kept: np.ndarray) -> np.ndarray:
        sampled = self.rows.min(1) <= (kept[-1] if len(kept) == _MOST_HASHES else np.inf)
        return sampled & ~self.among(kept)


class _Projections(Fingerprints):
    """Random projections of all the values. Copies are close together, and the latest sequences are kept."""

    @classmethod
    def of(cls, sequences: Sequences) -> Self:
        rng, channels = np.random.RandomState(0), sequences.values.shape[1]  # its numbers never change
        of_channels, of_steps = (rng.normal(size=(count, _PROJECTIONS)) for count in (channels, _PERIOD))
        # The inverse hyperbolic sine keeps a column of large numbers from hiding the others.
        steps = np.arcsinh(sequences.values, dtype=np.float64) @ of_channels
        rows = np.add.reduceat(steps * np.sign(of_steps)[sequences.positions % _PERIOD], sequences.starts)
        rows, few = rows.astype(np.float32), sequences.lengths * channels < _LEAST_VALUES
        rows[few] = _short(rows[few].view(np.int32).sum(1, keepdims=True) + np.arange(_PROJECTIONS)) / 2**31
        return cls(rows)

    def originals(self) -> np.ndarray:
        first = self._first_near(self.rows[:_MOST_COMPARED])
        return np.where(first < 0, np.arange(len(first)), first)

    def added_to(self, kept: np.ndarray) -> np.ndarray:
        added = self.rows[self.firsts & ~self.among(kept)]
        return np.append(kept, added)[-_MOST_PROJECTED * _PROJECTIONS :].astype(np.float32)

    def among(self, kept: np.ndarray) -> np.ndarray:
        return self._first_near(kept.reshape(-1, _PROJECTIONS)) >= 0 if len(kept) else np.zeros(len(self.rows), bool)

    def _first_near(self, others: np.ndarray) -> np.ndarray:
        """The index of the first of `others` that is near each row, or -1."""
        population, found = np.vstack([self.rows, others], dtype=np.float64), []
        centre, limit = population.mean(0), _NEAR**2 * population.var(0).sum()
        others = others - centre
        for part in np.array_split(self.rows - centre, 1 + len(self.rows) * len(others) // 2**22):
            near = np.square(part).sum(1)[:, None] - 2 * part @ others.T + np.square(others).sum(1) <= limit
            found.append(np.where(near.any(1), near.argmax(1), -1))
        return np.concatenate(found)


def _without_typing(sequences: Sequences) -> Sequences:
    """In lower case and without punctuation, though a sequence of nothing else keeps it."""
    if sequences.words is None:
        return sequences
    keys, word_of = distinct(sequences.values)
    words = sequences.spell(keys)
    kept = ~spelling.are_punctuation(words)[word_of]
    kept |= (sequences.sums(kept) == 0)[sequences.rows]
    return Sequences(spelling.lower_keys(words, keys)[word_of[kept]], sequences.sums(kept).astype(np.int64))


def _whole(tokens: Sequences) -> np.ndarray:
    return np.add.reduceat(_mixed(_mixed(tokens.values) + tokens.positions), tokens.starts)


def _whole_of_rows(sequences: Sequences, integers: np.ndarray) -> np.ndarray:
    """`integers` has a row for each step."""
    return _whole(sequences.holding(_mixed(_mixed(integers) + np.arange(integers.shape[1])).sum(1)))


def _mixed(keys: np.ndarray) -> np.ndarray:
    return mixed(keys.astype(np.int64) + 1)


def _short(hashes: np.ndarray) -> np.ndarray:
    return (_mixed(hashes) >> 32).astype(np.int32)
