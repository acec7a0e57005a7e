"""The embedding of an unseen word, from the labels of words that are spelled like it."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tddi.data import spelling
from tddi.data.arrays import find
from tddi.data.counts import Counts
from tddi.nets.least_squares import least_squares
from tddi.nets.windows import take

# How many words it takes for a closer clue to count as much as the looser ones.
_STRENGTH = np.array([1e-3, 4, 4, 4, 4, 0.5])


class Guesser:
    """`counts` says how many distinct words had each of `spelling.clues` with each label."""

    def __init__(self, counts: Counts, prototypes: Tensor) -> None:
        self.counts, self.prototypes = counts, prototypes

    @cached_property
    def _means(self) -> Tensor:
        return least_squares(self.counts, self.prototypes)

    def __call__(self, words: list[str], keys: np.ndarray, own: tuple[Tensor, np.ndarray] | None = None) -> Tensor:
        """A mean of prototypes for each word.

        For words that were counted, `own` holds the sum and the number of their own prototypes, which are left out.
        """
        rows = find(self.counts.vocabulary, spelling.clues(words, keys))
        totals = np.append(self.counts.tokens, 0)[rows]
        others = totals if own is None else totals - own[1][:, None]
        guesses = self._means[-1].expand(len(words), -1)
        for level, strength in enumerate(_STRENGTH):
            sums = take(self._means, rows[:, level]) * guesses.new_tensor(totals[:, level, None])
            sums = sums if own is None else sums - own[0]
            guesses = torch.add(sums, guesses, alpha=strength) / sums.new_tensor(others[:, level, None] + strength)
        return guesses
