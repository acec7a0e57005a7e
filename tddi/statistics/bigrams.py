"""Pairs of neighbouring tokens: a tally that adds up, and the bigram model over its commonest tokens."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tddi.data.arrays import distinct, find
from tddi.data.sequences import Sequences
from tddi.statistics.ngrams import IDS, START, Reading

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A model has a dense table of its pairs.
MOST_TOKENS = 3000
_STEPS_AT_ONCE = 2**20
_DISCOUNT, _STRENGTH = 0.75, 1.0
_GENERIC = 5
_MOST_DRAWN, _LONGEST_DRAWN = 2**19, 32


def tallied(sequences: Sequences, tally: np.ndarray | None = None) -> np.ndarray:
    """`tally` with these sequences added. A row holds a token or the start of a sequence, the next one, and a count."""
    tally = np.zeros((0, 3), np.int64) if tally is None else tally
    for group in sequences.groups(_STEPS_AT_ONCE):
        tally = IDS.merged(tally, Reading.of(group, spelled=False).tallies()[IDS.name])
    return tally


def drawn(tally: np.ndarray, rng: np.random.Generator) -> Sequences:
    """Random sequences that hold the pairs of a tally, each as often as it was counted or, past a limit, in proportion.

    Each time that a token comes, it goes on by one of its pairs that is still unused.
    """
    share = min(1, _MOST_DRAWN / tally[:, 2].sum())
    pairs = rng.permutation(tally[:, :2].repeat(rng.binomial(tally[:, 2], share), axis=0))
    following: dict[int, list[int]] = defaultdict(list)
    for first, second in pairs.tolist():
        following[first].append(second)
    rows = []
    for start in [START, *following]:
        while following[start]:
            rows.append(row := [following[start].pop()])
            while following.get(row[-1]) and len(row) < _LONGEST_DRAWN:
                row.append(following[row[-1]].pop())
    return Sequences(np.concatenate(rows), np.array(list(map(len, rows))))


@dataclass(frozen=True, eq=False)
class Bigrams:
    """How often each *symbol* follows each other one.

    The symbols are the indices of `keys`, then `other` for any other token, and `edge` for both ends of a sequence.

    Attributes:
        keys: The commonest tokens, the commonest first.
        pairs: `[symbols, symbols]`, with the earlier symbol in the rows.
    """

    keys: np.ndarray
    pairs: csr_array

    @classmethod
    def of(cls, tally: np.ndarray, most: int = MOST_TOKENS) -> Bigrams:
        # Routing starts sooner without SciPy.
        from scipy.sparse import csr_array

        first, second, counts = tally.T
        vocabulary, kinds = distinct(second)
        order = np.argsort(-np.bincount(kinds, counts), kind="stable")[:most]
        size = len(order) + 2
        symbol_of = np.full(len(vocabulary) + 1, size - 2)
        symbol_of[order] = np.arange(len(order))
        rows, columns = np.where(first == START, size - 1, symbol_of[find(vocabulary, first)]), symbol_of[kinds]
        # A token ends a sequence as often as nothing follows it.
        ends = (np.bincount(columns, counts, size) - np.bincount(rows, counts, size)).clip(0)
        rows, columns = np.append(rows, np.arange(size)), np.append(columns, np.full(size, size - 1))
        pairs = csr_array((np.append(counts, ends).astype(np.float32), (rows, columns)), shape=(size, size))
        pairs.eliminate_zeros()
        return cls(vocabulary[order], pairs)

    @property
    def other(self) -> int:
        return len(self.keys)

    @property
    def edge(self) -> int:
        return len(self.keys) + 1

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each symbol occurs."""
        return self.pairs.sum(0, np.float64)

    @cached_property
    def shares(self) -> np.ndarray:
        """`p(b)` for each symbol. `other` also stands for the tokens to come, as many as have occurred once."""
        counts = self.counts + 0.5
        counts[self.other] += np.sum(self.counts == 1)
        return counts / counts.sum()

    def symbols(self, keys: np.ndarray) -> np.ndarray:
        order = np.argsort(self.keys)
        return np.append(order, self.other)[find(self.keys[order], keys)]

    def first(self, count: int) -> Bigrams:
        """The same with only so many of the commonest tokens."""
        if count >= len(self.keys):
            return self
        pairs = self.pairs.tocoo()
        symbol_of = np.append(np.arange(self.edge).clip(max=count), count + 1)
        places = symbol_of[pairs.row], symbol_of[pairs.col]
        return Bigrams(self.keys[:count], type(self.pairs)((pairs.data, places), shape=(count + 2, count + 2)))

    @cached_property
    def log_lifts(self) -> np.ndarray:
        """`log p(b | a) / p(b)` for all pairs of symbols `[a, b]`, by absolute discounting."""
        totals, kinds = self.pairs.sum(1), np.diff(self.pairs.indptr)
        rests = np.log((_DISCOUNT * kinds + _STRENGTH) / (totals + _STRENGTH)).astype(np.float32)
        lifts, seen = rests[:, None].repeat(len(rests), 1), self.pairs.tocoo()
        lifts[seen.row, seen.col] = self._log_lift(seen.data, totals[seen.row], kinds[seen.row], seen.col)
        return lifts

    @cached_property
    def log_lifts_by_later(self) -> np.ndarray:
        """The transpose, laid out so that its rows are quick to read."""
        return np.ascontiguousarray(self.log_lifts.T)

    @cached_property
    def predictability(self) -> float:
        """The mean log-lift of its own pairs, each predicted from all the others. A pair with `other` counts as 0."""
        return self._predictability(np.arange(self.edge + 1) != self.other)

    @cached_property
    def particular(self) -> np.ndarray:
        """Whether each symbol is a token other than the very commonest. Those are used alike in many languages."""
        symbols = np.arange(self.edge + 1)
        return (symbols >= min(_GENERIC, len(self.keys) // 8)) & (symbols < self.other)

    @cached_property
    def particular_predictability(self) -> float:
        """The part of `predictability` that comes from pairs of `particular` symbols."""
        return self._predictability(self.particular)

    def _predictability(self, counted: np.ndarray) -> float:
        seen, totals, kinds = self.pairs.tocoo(), self.pairs.sum(1), np.diff(self.pairs.indptr)
        lifts = self._log_lift(seen.data - 1, totals[seen.row] - 1, kinds[seen.row] - (seen.data == 1), seen.col)
        return float(np.average(lifts * counted[seen.row] * counted[seen.col], weights=seen.data))

    def _log_lift(self, counts: np.ndarray, totals: np.ndarray, kinds: np.ndarray, later: np.ndarray) -> np.ndarray:
        kept = (counts - _DISCOUNT).clip(0) / self.shares[later]
        return np.log((kept + _DISCOUNT * kinds + _STRENGTH) / (totals + _STRENGTH))
