"""Hashed n-gram features of whole sequences. Nothing is learned; saved sketches depend on all of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from tddi.data import spelling
from tddi.data.arrays import MIXER, distinct, mixed
from tddi.data.sequences import Sequences

_BITS = 15
COLUMNS = 2**_BITS
_SHORTEST, _LONGEST = 3, 5
# Relative to one character n-gram, of which a word has about ten.
_WORD_WEIGHT, _BIGRAM_WEIGHT = 1.5, 1.8


@dataclass(frozen=True, eq=False)
class Sparse:
    """A float32 matrix as each row's number of entries, and their columns and values. Repeated entries add up."""

    lengths: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        arrays = self.columns, dense, self._packed.starts, self.values
        columns, table, starts, values = map(torch.from_numpy, arrays)
        return functional.embedding_bag(columns, table, starts, mode="sum", per_sample_weights=values).numpy()

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return self._packed.rows

    def select(self, rows: np.ndarray | slice) -> Sparse:
        entries = self._packed.steps_of(rows)
        return Sparse(self.lengths[rows], self.columns[entries], self.values[entries])

    @cached_property
    def _packed(self) -> Sequences:
        return Sequences(self.columns, self.lengths)


@dataclass(frozen=True, eq=False)
class Hashed:
    """The features `bags @ grams`, `[sequences, COLUMNS]`, kept as factors so that a word is handled once.

    Attributes:
        bags: The distinct words and bigrams of each sequence, scaled so that its features have about unit length.
        grams: The columns of each word and bigram.
    """

    bags: Sparse
    grams: Sparse

    def __len__(self) -> int:
        return len(self.bags)

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        return self.bags @ (self.grams @ dense)

    def column_sums(self) -> np.ndarray:
        uses = np.bincount(self.bags.columns, self.bags.values, len(self.grams))
        return np.bincount(self.grams.columns, self.grams.values * uses[self.grams.rows], COLUMNS)

    def dense(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Some rows and columns of the product."""
        bags, width = self.bags.select(rows), len(columns) + 1
        grams, places = self.grams.select(bags.columns), np.full(COLUMNS, len(columns))
        places[columns] = np.arange(len(columns))
        cells = (bags.rows * width).repeat(grams.lengths) + places[grams.columns]
        sums = np.bincount(cells, bags.values.repeat(grams.lengths) * grams.values, len(bags) * width)
        return sums.reshape(len(bags), width)[:, :-1].astype(np.float32)


def token_counts(sequences: Sequences, columns: int) -> np.ndarray:
    """How often each sequence has each of a few signed hashes of its tokens, `[sequences, columns]`."""
    hashes = _column(sequences.values + 1)
    cells, signs = sequences.rows * columns + (hashes >> 1) % columns, 2 * (hashes & 1) - 1
    return np.bincount(cells, signs, len(sequences) * columns).reshape(len(sequences), columns)


def hashed(sequences: Sequences) -> Hashed:
    """Token 1-2-grams and, for text, the character 3-5-grams of each word, all in lower case."""
    keys, word_of = distinct(sequences.values.astype(np.int64, copy=False))
    if sequences.words is None:
        lengths, columns, values = np.ones_like(keys), _column(keys), np.full(len(keys), _WORD_WEIGHT)
    else:
        words = sequences.spell(keys)
        keys = spelling.lower_keys(words, keys)
        lengths, columns, values = _spelled(spelling.letters(words), keys)
    previous = np.where(sequences.positions > 0, np.roll(mixed(keys + 1)[word_of], 1), -1)
    bigrams, bigram_of = distinct(_column(previous + keys[word_of]))
    grams = Sparse(
        np.append(lengths, np.ones_like(bigrams)),
        np.append(columns, bigrams),
        np.append(values, np.full(len(bigrams), _BIGRAM_WEIGHT)).astype(np.float32),
    )
    # A word or bigram counts once in a sequence, or boilerplate would outweigh the words.
    cells = sequences.rows << 32 | np.stack([word_of, len(keys) + bigram_of])
    if sequences.shares is None:
        cells = np.sort(cells, axis=None)
        cells = cells[np.diff(cells, prepend=-1) != 0]
        shares = np.ones(len(cells), np.float32)
    else:
        cells, first = np.unique(cells, return_index=True)
        shares = np.tile(sequences.shares, 2)[first] ** 0.5
    rows, gram_of = cells >> 32, cells & (2**32 - 1)
    squares = np.bincount(rows, shares**2 * np.bincount(grams.rows, grams.values**2)[gram_of])
    scales = squares.clip(1).astype(np.float32) ** -0.5
    return Hashed(Sparse(np.bincount(rows, minlength=len(sequences)), gram_of, shares * scales[rows]), grams)


def _spelled(letters: Sequences, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of a `Sparse` with a row for each word: its character n-grams, and itself."""
    orders = np.arange(_SHORTEST, _LONGEST + 1)
    # Each word ends in a space, which so also marks the start of the next.
    hashes = [letters.values]
    for _ in range(_LONGEST - 1):
        hashes.append(np.roll(hashes[-1], 1) * MIXER + letters.values)
    spans = np.column_stack([*hashes[_SHORTEST - 1 :], keys[letters.rows]])
    wanted = np.column_stack([letters.positions[:, None] >= orders - 2, letters.positions == 0])
    places, kinds = wanted.nonzero()
    lengths = np.bincount(letters.rows[places], minlength=len(keys))
    return lengths, _column(spans[wanted]), np.where(kinds == len(orders), _WORD_WEIGHT, 1)


def _column(keys: np.ndarray) -> np.ndarray:
    return mixed(keys) >> (64 - _BITS) & (COLUMNS - 1)
