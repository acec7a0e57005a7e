"""The sufficient statistics of a context."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tddi.data.sequences import Examples


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each token came with each label. They hold no word order, and they add up.

    Attributes:
        vocabulary: The sorted keys of the tokens.
        pairs: A row per pair that occurred: index in `vocabulary`, label index, count.
    """

    vocabulary: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of(cls, examples: Examples) -> Counts:
        return cls._tally(examples.inputs.values, examples.labels, None)

    @classmethod
    def _tally(cls, keys: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> Counts:
        vocabulary, tokens = np.unique(keys, return_inverse=True)
        base = labels.max() + 1
        pairs, inverse = np.unique(tokens * base + labels, return_inverse=True)
        counts = np.bincount(inverse, weights).astype(np.int64)
        return cls(vocabulary, np.stack([pairs // base, pairs % base, counts], axis=1))

    def __add__(self, other: Counts) -> Counts:
        keys = np.concatenate([part.vocabulary[part.pairs[:, 0]] for part in (self, other)])
        _, labels, weights = np.concatenate([self.pairs, other.pairs]).T
        return self._tally(keys, labels, weights)

    @cached_property
    def tokens(self) -> np.ndarray:
        """The count of each token of `vocabulary`."""
        return np.bincount(self.pairs[:, 0], self.pairs[:, 2])

    @cached_property
    def total(self) -> int:
        return int(self.pairs[:, 2].sum())

    def surprise(self, possible_tokens: int) -> np.ndarray:
        """`-log p` of each token of `vocabulary` and, last, of any one unseen token.

        Absolute discounting takes a little from every count and spreads it over `possible_tokens`.
        """
        once, twice = (max(1, int((self.tokens == count).sum())) for count in (1, 2))
        discount = once / (once + 2 * twice)
        spread = discount * len(self.vocabulary) / possible_tokens
        return -np.log((np.append(self.tokens - discount, 0) + spread) / self.total).astype(np.float32)
