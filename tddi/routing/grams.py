"""The bottom-up term of contexts that count n-grams."""

from collections.abc import Sequence

import numpy as np

from tddi.data.arrays import sum_runs, without_repeats
from tddi.data.sequences import Sequences
from tddi.nets.grams import IDS, LETTERS, SHAPES, WORDS, Reading, View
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
        if reading.letters is None or reading.word_of is None:
            return self._costs({IDS: reading.views[IDS]})
        shapes, shape_of = without_repeats(reading.views[SHAPES])
        letters, letter_of = without_repeats(reading.letters.values)
        costs = self._costs({WORDS: reading.views[WORDS], SHAPES: shapes, LETTERS: letters})
        spelling = sum_runs(costs[sequences.size + len(shapes) :], reading.letters.starts, letter_of)
        return costs[: sequences.size] + costs[sequences.size :].take(shape_of, 0) + spelling.take(reading.word_of, 0)

    def _costs(self, grams: dict[View, np.ndarray]) -> np.ndarray:
        """The cost of each n-gram of each view in turn. They are looked up together, which takes fewer calls."""
        keys = np.concatenate([view.keys(own).ravel() for view, own in grams.items()])
        sizes = np.repeat([2 * view.order for view in grams], [len(own) for own in grams.values()])
        starts = sizes.cumsum() - sizes
        return np.concatenate([sum_runs(costs, starts, known.find(keys)) for known, costs in self.blocks], axis=1)


def _block(contexts: Sequence[TokenContext]) -> tuple[Sorted, np.ndarray]:
    """Some contexts' keys, and their costs side by side, above a row of zeros for any other key."""
    postings = Postings([context.gram_keys for context in contexts])
    costs = np.zeros((len(postings.keys) + 1, len(contexts)), np.float32)
    cells, entries = postings.of(np.arange(len(postings.keys)))
    costs[cells] = np.concatenate([context.gram_costs for context in contexts])[entries]
    return Sorted(postings.keys), costs
