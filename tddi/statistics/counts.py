"""The sufficient statistics of tokens."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tddi.data.arrays import commonest, distinct, take
from tddi.data.sequences import Examples

MOST_TOKENS = 2**18
_WEIGHTS = np.array([0, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])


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
        """Real targets all count as one label."""
        labels = examples.labels if examples.labels.dtype.kind == "i" else np.zeros(examples.size, np.int64)
        return cls.tally(examples.inputs.values, labels)

    @classmethod
    def tally(cls, keys: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> Counts:
        vocabulary, tokens = distinct(keys)
        base = labels.max(initial=0) + 1
        pairs, inverse = distinct(tokens * base + labels)
        counts = np.bincount(inverse, weights).astype(np.int64)
        return cls(vocabulary, np.stack([pairs // base, pairs % base, counts], axis=1))

    def bounded(self, limit: int) -> Counts:
        """Without the rarest tokens, if there are more than `limit`."""
        if len(self.vocabulary) <= limit:
            return self
        token, label, count = self.pairs[np.isin(self.pairs[:, 0], commonest(self.tokens, limit))].T  # type: ignore[arg-type]
        return self.tally(self.vocabulary[token], label, count)

    def relabelled(self, places: list[int]) -> Counts:
        """With each label's index replaced by its entry in `places`. Without classes there are none, and no change."""
        token, label, count = self.pairs.T
        return self.tally(self.vocabulary[token], np.take(places, label), count) if places else self

    def arrays(self) -> dict[str, np.ndarray]:
        return {"vocabulary": self.vocabulary, "pairs": self.pairs}

    def __add__(self, other: Counts) -> Counts:
        keys = np.concatenate([part.vocabulary[part.pairs[:, 0]] for part in (self, other)])
        _, labels, weights = np.concatenate([self.pairs, other.pairs]).T
        return self.tally(keys, labels, weights)

    @cached_property
    def tokens(self) -> np.ndarray:
        """The count of each token of `vocabulary`."""
        return np.bincount(self.pairs[:, 0], self.pairs[:, 2])

    @cached_property
    def total(self) -> int:
        return int(self.pairs[:, 2].sum())

    def probabilities(self, possible_tokens: int) -> np.ndarray:
        """The probability of each token of `vocabulary` and, last, of any one unseen token.

        Absolute discounting takes a little from every count and spreads it over `possible_tokens`.
        """
        return self._discounted(np.append(self.tokens, 0), possible_tokens)

    def background_weight(self, background: np.ndarray, possible_tokens: int) -> float:
        """The weight of another distribution, given on `vocabulary`, in a mixture with `probabilities`.

        It is the weight that best predicts each occurrence of a token from all the others.
        """
        others = self._discounted(self.tokens - 1, possible_tokens)
        weights = _WEIGHTS[:, None]
        return float(_WEIGHTS[np.argmax(np.log((1 - weights) * others + weights * background) @ self.tokens)])

    def least_squares(self, prototypes: Tensor) -> Tensor:
        """Each token's mean prototype over its labels; last, for unseen tokens, the mean of the rarest.

        A token whose labels have no prototype starts as an unseen one.
        """
        token, label, count = self.pairs[self.pairs[:, 1] < len(prototypes)].T
        totals = np.bincount(token, count, minlength=len(self.vocabulary) + 1)
        shares = prototypes.new_tensor(count / totals[token])[:, None]
        embedding = prototypes.new_zeros(len(totals), prototypes.shape[1])
        embedding.index_add_(0, torch.as_tensor(token, device=prototypes.device), shares * take(prototypes, label))
        if len(token):
            rarest = np.flatnonzero(totals == totals[token].min())
            embedding[np.flatnonzero(totals == 0)] = take(embedding, rarest).mean(0)
        return embedding

    def _discounted(self, counts: np.ndarray, possible_tokens: int) -> np.ndarray:
        once, twice = (max(1, int((self.tokens == count).sum())) for count in (1, 2))
        discount = once / (once + 2 * twice)
        spread = discount * len(self.vocabulary) / possible_tokens
        return (np.maximum(counts - discount, 0) + spread) / self.total
