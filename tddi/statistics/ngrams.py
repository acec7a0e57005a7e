"""A context's own n-gram models, as one table of additive costs.

An interpolated n-gram model is linear in logarithms: a symbol costs the sum of one number for each of its n-grams
that was seen, and one for each of its histories. So any number of models is scored by look-ups and sums.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tddi.data import spelling
from tddi.data.arrays import commonest, distinct, one_of_each
from tddi.data.sequences import Sequences
from tddi.data.tokenizer import stable_hash

_DISCOUNT, _STRENGTH = 0.9, 5.0
_MOST_GRAMS = 2**16
START = -(2**62)


@dataclass(frozen=True, eq=False)
class View:
    """One way to read a sequence, as n-grams of `order` symbols out of about `possible`."""

    name: str
    order: int
    possible: int

    def keys(self, grams: np.ndarray) -> np.ndarray:
        """A hash of each n-gram's last 1 to n symbols, then of its last 0 to n - 1 symbols of history."""
        factors, salts = self._hashing
        return grams @ factors + salts

    def merged(self, *tallies: np.ndarray) -> np.ndarray:
        """One tally, in which equal n-grams share a row. Past a limit, the rarest are dropped."""
        rows = np.concatenate(tallies)
        kinds = distinct(self.keys(rows[:, :-1])[:, self.order - 1])[1]
        tally = one_of_each(rows, kinds)
        tally[:, -1] = np.bincount(kinds, rows[:, -1])
        return tally[commonest(tally[:, -1], _MOST_GRAMS)]

    def costs(self, tally: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Keys and their costs in nats, by Kneser-Ney smoothing of `tally`: an n-gram and its count in each row."""
        orders, found, costs = self._orders(tally), [], []
        lower = np.full(len(orders[-1][0]), 1 / self.possible)
        for grams, histories, counts, kinds in reversed(orders):
            histories, history_of = distinct(histories)
            totals = np.bincount(history_of, counts) + _STRENGTH
            rests = (_DISCOUNT * np.bincount(history_of) + _STRENGTH) / totals
            backed_off = rests[history_of] * lower
            probabilities = (counts - _DISCOUNT) / totals[history_of] + backed_off
            found += [grams, histories]
            costs += [np.log(backed_off / probabilities), -np.log(rests)]
            lower = probabilities[kinds]
        costs[1] += np.log(self.possible)  # every symbol has the empty history
        return np.concatenate(found), np.concatenate(costs)

    def left_out_cost(self, tally: np.ndarray) -> float:
        """The mean cost of the tally's n-grams, each under the model of all the others."""
        places, removed = np.arange(len(tally)), np.ones(len(tally), bool)
        probabilities, reached = np.zeros(len(tally)), np.ones(len(tally))
        for _, histories, counts, kinds in self._orders(tally):
            places, history_of = kinds[places], distinct(histories)[1]
            left, history = counts[places] - removed, history_of[places]
            totals = np.bincount(history_of, counts)[history] - removed + _STRENGTH
            # The next order loses a count only where this one has lost its gram.
            removed = left == 0
            probabilities += reached * (left - _DISCOUNT).clip(0) / totals
            reached *= (_DISCOUNT * (np.bincount(history_of)[history] - removed) + _STRENGTH) / totals
        return float(np.average(-np.log(probabilities + reached / self.possible), weights=tally[:, -1]))

    def _orders(self, tally: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        """From the highest order down: its grams, their histories and counts, and the place of each longer gram."""
        keys = self.keys(tally[:, :-1])
        orders: list[tuple[np.ndarray, ...]] = []
        for order in reversed(range(self.order)):
            kinds = distinct(keys[:, order])[1]
            # A lower order counts the distinct histories that a gram continues.
            keys, counts = one_of_each(keys, kinds), np.bincount(kinds, None if orders else tally[:, -1])
            orders.append((keys[:, order], keys[:, self.order + order], counts, kinds))
        return orders

    @cached_property
    def _hashing(self) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = range(self.order + 1), range(2 * self.order)
        odd = np.array([[stable_hash(f"{self.name} {row} {column}") | 1 for column in columns] for row in rows])
        age, length = np.arange(self.order)[::-1, None], np.arange(self.order)
        return odd[1:] * np.concatenate([age <= length, (age > 0) & (age <= length)], axis=1), odd[0]


IDS = View("ids", 2, 100_000)
WORDS = View("words", 2, 100_000)
SHAPES = View("shapes", 3, 100)
LETTERS = View("letters", 5, 500)
VIEWS = {view.name: view for view in (IDS, WORDS, SHAPES, LETTERS)}


@dataclass(frozen=True, eq=False)
class Reading:
    """The n-grams of some steps: one a step in each of `views`, and for text those of each distinct word's letters."""

    views: dict[View, np.ndarray]
    letters: Sequences | None = None
    word_of: np.ndarray | None = None

    @classmethod
    def of(cls, sequences: Sequences, spelled: bool) -> Reading:
        if not spelled:
            return cls({IDS: _grams(sequences, IDS.order)})
        keys, word_of = distinct(sequences.values)
        words, size = sequences.spell(keys), sequences.size
        letters = spelling.letters(words)
        # All views are cut at once: on a short text, the time goes into calls.
        symbols = spelling.lower_keys(words, keys)[word_of], spelling.shapes(words)[word_of], letters.values
        lengths = sequences.lengths, sequences.lengths, letters.lengths
        grams = _grams(Sequences(np.concatenate(symbols), np.concatenate(lengths)), LETTERS.order)
        views = {WORDS: grams[:size, -WORDS.order :], SHAPES: grams[size : 2 * size, -SHAPES.order :]}
        return cls(views, letters.holding(grams[2 * size :]), word_of)

    def tallies(self) -> dict[str, np.ndarray]:
        """For each view, a row for each distinct n-gram with its count."""
        counted = {view: (grams, np.ones(len(grams), np.int64)) for view, grams in self.views.items()}
        if self.letters is not None and self.word_of is not None:
            counted[LETTERS] = self.letters.values, np.bincount(self.word_of)[self.letters.rows]
        return {view.name: view.merged(np.column_stack(columns)) for view, columns in counted.items()}


def _grams(symbols: Sequences, order: int) -> np.ndarray:
    grams = np.full((order, symbols.size), START)
    for age in range(min(order, symbols.size)):
        np.copyto(grams[-1 - age, age:], symbols.values[: symbols.size - age], where=symbols.positions[age:] >= age)
    return grams.T


def cost_table(tallies: dict[str, np.ndarray], weights: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of all views, and their weighted costs."""
    tables = {name: VIEWS[name].costs(tally) for name, tally in tallies.items()}
    keys = np.concatenate([keys for keys, _ in tables.values()])
    costs = np.concatenate([weights[name] * costs for name, (_, costs) in tables.items()])
    order = np.argsort(keys)
    return keys[order], costs[order].astype(np.float32)
