"""Routers that count ids. Like TDDI, they learn one context at a time and keep no data."""

from typing import Protocol

import numpy as np

from tddi.data.arrays import distinct_rows
from tddi.data.sequences import Examples, Sequences
from tddi.statistics.counts import Counts
from tddi.statistics.trigram import Trigram

_TRIGRAM = (-2, -1, 0)


class CountingRouter(Protocol):
    """Ids and targets run from 1 to `size - 1`."""

    def learn(self, examples: Examples) -> None:
        """Add a context."""

    def surprise(self, sequences: Sequences) -> np.ndarray:
        """`-log p` of each step under each context, `[steps, contexts]`."""


class UnigramRouter:
    """Discounted word counts per context."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.columns: list[np.ndarray] = []

    def learn(self, examples: Examples) -> None:
        counts = Counts.of(examples)
        nats = -np.log(counts.probabilities(self.size - 1), dtype=np.float32)
        column = np.full(self.size, nats[-1])
        column[counts.vocabulary] = nats[:-1]
        self.columns.append(column)

    def surprise(self, sequences: Sequences) -> np.ndarray:
        return np.stack(self.columns, axis=1)[sequences.values]


class TrigramRouter:
    """A Kneser-Ney trigram per context."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.trigrams: list[Trigram] = []

    def learn(self, examples: Examples) -> None:
        self.trigrams.append(Trigram().fit(examples.inputs.around(_TRIGRAM)))

    def surprise(self, sequences: Sequences) -> np.ndarray:
        grams, gram_of = distinct_rows(sequences.around(_TRIGRAM))
        return np.stack([_surprise(trigram, grams, self.size) for trigram in self.trigrams], axis=1)[gram_of]


class SharedTrigramRouter:
    """One Kneser-Ney trigram over pretraining's targets, and per context each id's most frequent target.

    Ids that a context never saw share the frequency of the targets that it never saw.
    """

    def __init__(self, size: int, targets: Sequences) -> None:
        self.size = size
        self.trigram = Trigram().fit(targets.around(_TRIGRAM))
        self.shares = (np.bincount(targets.values, minlength=size) + 0.5) / (targets.size + 0.5 * size)
        self.tables: list[np.ndarray] = []

    def learn(self, examples: Examples) -> None:
        counts = Counts.of(examples)
        table = np.full(self.size, -1)
        table[0] = 0
        token, target, _ = counts.pairs[np.lexsort((-counts.pairs[:, 2], counts.pairs[:, 0]))].T
        table[counts.vocabulary] = target[np.unique(token, return_index=True)[1]]
        self.tables.append(table)

    def surprise(self, sequences: Sequences) -> np.ndarray:
        grams, gram_of = distinct_rows(sequences.around(_TRIGRAM))
        columns = []
        for table in self.tables:
            mapped = table[grams]
            unseen = max(1 - self.shares[np.unique(table[table > 0])].sum(), 1e-9) / max(1, (table < 0).sum())
            columns.append(np.where(mapped[:, -1] < 0, -np.log(unseen), _surprise(self.trigram, mapped, self.size)))
        return np.stack(columns, axis=1, dtype=np.float32)[gram_of]


def _surprise(trigram: Trigram, grams: np.ndarray, size: int) -> np.ndarray:
    return -np.log(trigram.probability(grams, 1 / (size - 1)))
