"""The embedding of an unseen word, from the labels of words that are spelled like it."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tddi.data import spelling
from tddi.data.arrays import MIXER, find, take
from tddi.data.sequences import Sequences
from tddi.statistics.counts import MOST_TOKENS, Counts

# How many words it takes for a closer clue to count as much as the looser ones.
_STRENGTH = np.array([1e-3, 4, 4, 4, 4, 0.5])


class UnseenWords:
    """`counts` says how many distinct words had each of `spelling.clues` with each label."""

    def __init__(self, counts: Counts, prototypes: Tensor) -> None:
        self.counts, self.prototypes = counts, prototypes

    @classmethod
    def of(
        cls, counts: Counts, text: Sequences, prototypes: Tensor, old: tuple[UnseenWords, Counts] | None = None
    ) -> UnseenWords:
        """From the `counts` of words with labels. `old` is the model and the counts before `text` was added.

        Unseen words are like rare ones, so a word counts once with each label, however frequent it is.
        """
        keys, labels = _pairs(counts)
        if old is not None:
            known = np.sort(np.dot([MIXER, 1], _pairs(old[1])))
            new = find(known, keys * MIXER + labels) == len(known)
            keys, labels = keys[new], labels[new]
        clues = spelling.clues(text.spell(keys), keys)
        added = Counts.tally(clues.ravel(), labels.repeat(clues.shape[1]))
        return cls((added if old is None else old[0].counts + added).bounded(MOST_TOKENS), prototypes)

    @cached_property
    def _means(self) -> Tensor:
        return self.counts.least_squares(self.prototypes)

    def __call__(self, words: list[str], keys: np.ndarray, own: tuple[Tensor, np.ndarray] | None = None) -> Tensor:
        """A mean of prototypes for each word.

        For words that were counted, `own` holds the sum and the number of their own prototypes, which are left out.
        """
        rows = find(self.counts.vocabulary, spelling.clues(words, keys))
        totals = np.append(self.counts.tokens, 0)[rows]
        others = totals if own is None else totals - own[1][:, None]
        estimates = self._means[-1].expand(len(words), -1)
        for level, strength in enumerate(_STRENGTH):
            sums = take(self._means, rows[:, level]) * estimates.new_tensor(totals[:, level, None])
            sums = sums if own is None else sums - own[0]
            estimates = torch.add(sums, estimates, alpha=strength) / sums.new_tensor(others[:, level, None] + strength)
        return estimates


def _pairs(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    return counts.vocabulary[counts.pairs[:, 0]], counts.pairs[:, 1]
