"""A Kneser-Ney trigram over 64-bit symbols."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from tddi.data.arrays import MIXER, distinct, one_of_each
from tddi.statistics.table import Table


class Trigram(nn.Module):
    """Interpolated Kneser-Ney with three discounts an order (Chen and Goodman's modified form).

    `p(c | h) = share(h, c) + rest(h) p(c | h without its first symbol)`, down to the empty history.
    Both `fit` and `probability` take `[steps, 3]`: two symbols of history, then the symbol to predict.
    """

    def __init__(self) -> None:
        super().__init__()
        self.shares = nn.ModuleList(Table() for _ in range(3))
        self.rests = nn.ModuleList(Table(absent=1) for _ in range(3))

    def fit(self, trigrams: np.ndarray) -> Trigram:
        grams = trigrams
        for share, rest in reversed(list(self._orders())):
            keys, kinds = distinct(_key(grams))
            grams, counts = one_of_each(grams, kinds), np.bincount(kinds)
            histories, history_of = distinct(_key(grams[:, :-1]))
            totals, discounts = np.bincount(history_of, counts), _discounts(counts)
            share.fill(keys, (counts - discounts) / totals[history_of])
            rest.fill(histories, np.bincount(history_of, discounts) / totals)
            # A lower order counts the distinct histories that a gram continues.
            grams = grams[:, 1:]
        return self

    def probability(self, trigrams: np.ndarray, uniform: float) -> np.ndarray:
        """The probability of each last symbol; `uniform` is one over the number of possible symbols."""
        probability: Any = uniform
        first, second, last = trigrams.T
        histories = np.zeros(1, np.int64), second, first * MIXER + second
        for history, (share, rest) in zip(histories, self._orders(), strict=True):
            probability = share.get(history * MIXER + last) + rest.get(history) * probability
        return probability

    def _orders(self) -> Iterator[tuple[Any, Any]]:
        return zip(self.shares, self.rests, strict=True)


def _key(grams: np.ndarray) -> np.ndarray:
    key = np.zeros(len(grams), np.int64)
    for column in grams.T:
        key = key * MIXER + column
    return key


def _discounts(counts: np.ndarray) -> np.ndarray:
    times = np.maximum(np.bincount(counts.clip(max=5), minlength=6), 1)
    ranks = np.arange(1, 4)
    estimates = ranks - (ranks + 1) * times[1] / (times[1] + 2 * times[2]) * times[ranks + 1] / times[ranks]
    return estimates.clip(0.1, ranks)[counts.clip(max=3) - 1]
