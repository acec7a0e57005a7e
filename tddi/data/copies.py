"""Recognise a sequence that has come before, exactly or nearly, from a few hashes of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tddi.data import spelling
from tddi.data.arrays import MIXER, distinct, repeats
from tddi.data.sequences import Sequences

_BANDS, _HASHES_A_BAND = 4, 5
# Sequences over a small alphabet all hold the same pairs, and so only an exact copy counts among them.
_LEAST_DISTINCT_PAIRS = 0.7
_MOST_KEPT = 2**14


def fingerprints(sequences: Sequences) -> np.ndarray:
    """`[sequences, hashes]`, of sequences that are not empty. Copies share at least one hash.

    For tokens, the first is of the whole sequence and the others are MinHash bands of its pairs of tokens.
    """
    if sequences.values.ndim > 1:
        frames = _mixed(sequences.values.view(np.int32).astype(np.int64) + np.arange(sequences.values.shape[1]) * MIXER)
        return _short(_whole(sequences.holding(frames.sum(1))))[:, None]
    tokens = _without_typing(sequences)
    pairs = _mixed(_mixed(tokens.around([-1], outside=-1)[:, 0]) + tokens.values)
    short, factors = _short(pairs), _short(np.arange(_BANDS * _HASHES_A_BAND)) | 1
    least = np.column_stack([np.minimum.reduceat(short * factor, tokens.starts) for factor in factors])
    bands, whole = least.reshape(len(tokens), _BANDS, -1).sum(2), _whole(tokens)[:, None]
    kinds = np.bincount(tokens.rows[repeats(pairs + tokens.rows)[0]])
    return _short(
        np.hstack([whole, np.where(kinds[:, None] < _LEAST_DISTINCT_PAIRS * tokens.lengths[:, None], whole, bands)])
    )


def originals(hashes: np.ndarray) -> np.ndarray:
    """For each row of `fingerprints`, the first row that it is a copy of, which may be itself."""
    _, first, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    return (first[kinds].reshape(hashes.shape) // hashes.shape[1]).min(1)


@dataclass(frozen=True, eq=False)
class Seen:
    """The smallest hashes of all the sequences so far: a sample in which any copy of a sampled one falls too."""

    hashes: np.ndarray

    def adding(self, hashes: np.ndarray) -> Self:
        return type(self)(np.union1d(self.hashes, hashes)[:_MOST_KEPT].astype(np.int32))

    def lacks(self, hashes: np.ndarray) -> np.ndarray:
        """Whether each row of `fingerprints` is known not to be a copy."""
        most = self.hashes[-1] if len(self.hashes) == _MOST_KEPT else np.inf
        return (hashes.min(1) <= most) & ~np.isin(hashes, self.hashes).any(1)


def _without_typing(sequences: Sequences) -> Sequences:
    """In lower case and without punctuation, though a sequence of nothing else keeps it."""
    if sequences.words is None:
        return sequences
    keys, word_of = distinct(sequences.values)
    words = sequences.spell(keys)
    kept = ~spelling.are_signs(words)[word_of]
    kept |= (sequences.sums(kept) == 0)[sequences.rows]
    return Sequences(spelling.lower_keys(words, keys)[word_of[kept]], sequences.sums(kept).astype(np.int64))


def _whole(steps: Sequences) -> np.ndarray:
    return np.add.reduceat(_mixed(_mixed(steps.values) + steps.positions), steps.starts)


def _mixed(keys: np.ndarray) -> np.ndarray:
    keys = (keys.astype(np.int64) + 1) * MIXER
    return (keys ^ (keys >> 29)) * MIXER


def _short(hashes: np.ndarray) -> np.ndarray:
    return (_mixed(hashes) >> 32).astype(np.int32)
