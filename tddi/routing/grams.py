"""The bottom-up term of contexts that count n-grams."""

from collections.abc import Sequence

import numpy as np

from tddi.data.arrays import distinct, sum_runs
from tddi.data.sequences import Sequences
from tddi.nets.grams import LETTERS, Reading
from tddi.nets.table import Sorted
from tddi.nets.token_context import TokenContext
from tddi.routing.postings import Postings

_FEW_KEYS = 4096


class GramIndex:
    """All contexts' tables of costs in one, so that a key is looked up once."""

    def __init__(self, contexts: Sequence[TokenContext], spelled: bool) -> None:
        self.spelled = spelled
        self.postings = Postings([context.gram_keys for context in contexts])
        self.keys = Sorted(self.postings.keys)
        self.costs = np.concatenate([context.gram_costs for context in contexts])

    def surprise(self, sequences: Sequences) -> np.ndarray:
        """`[steps, contexts]`."""
        reading = Reading.of(sequences, self.spelled)
        keys = np.concatenate([view.keys(grams) for view, grams in reading.views.items()], axis=1)
        starts = np.arange(0, keys.size, keys.shape[1])
        if reading.letters is None:
            return self._sums(keys.ravel(), starts)
        spelled = LETTERS.keys(reading.letters.values)
        starts = np.concatenate([starts, keys.size + spelled.shape[1] * reading.letters.starts])
        sums = self._sums(np.concatenate([keys.ravel(), spelled.ravel()]), starts)
        return sums[: len(keys)] + sums[len(keys) :][reading.word_of]

    def _sums(self, keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The cost of each run of keys."""
        places = self.keys.find(keys)
        places, picks = (places, None) if len(keys) < _FEW_KEYS else distinct(places)
        costs = np.zeros((len(places), self.postings.count), np.float32)
        cells, entries = self.postings.of(places)
        costs[cells] = self.costs[entries]
        return sum_runs(costs, starts, picks)
