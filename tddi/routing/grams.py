"""The bottom-up term of contexts that count n-grams."""

from collections.abc import Sequence

import numpy as np

from tddi.data.arrays import sum_runs
from tddi.data.sequences import Sequences
from tddi.nets.grams import LETTERS, Reading
from tddi.nets.table import Sorted
from tddi.nets.token_context import TokenContext
from tddi.routing.postings import Postings

# Contexts that share a table: a key is looked up once for all of them, and takes a number for each.
_BLOCK = 16


class GramIndex:
    def __init__(self, contexts: Sequence[TokenContext], spelled: bool) -> None:
        self.spelled = spelled
        self.blocks = [_block(contexts[first : first + _BLOCK]) for first in range(0, len(contexts), _BLOCK)]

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
        return np.concatenate([sum_runs(costs, starts, known.find(keys)) for known, costs in self.blocks], axis=1)


def _block(contexts: Sequence[TokenContext]) -> tuple[Sorted, np.ndarray]:
    """Some contexts' keys, and their costs side by side, above a row of zeros for any other key."""
    postings = Postings([context.gram_keys for context in contexts])
    costs = np.zeros((len(postings.keys) + 1, len(contexts)), np.float32)
    cells, entries = postings.of(np.arange(len(postings.keys)))
    costs[cells] = np.concatenate([context.gram_costs for context in contexts])[entries]
    return Sorted(postings.keys), costs
