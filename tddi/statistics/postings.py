"""Which contexts know which keys."""

from collections.abc import Sequence

import numpy as np

from tddi.data.arrays import find
from tddi.data.sequences import Sequences


class Postings:
    """The sorted keys of all contexts, numbered end to end as *entries*. A context pays only for its own keys.

    Attributes:
        keys: The distinct keys, sorted.
        owners: The context of each entry.
    """

    def __init__(self, keys: Sequence[np.ndarray]) -> None:
        joined = np.concatenate(keys)
        order = np.argsort(joined, kind="stable")  # which merges sorted runs quickly
        joined = joined[order]
        starts = np.flatnonzero(np.append(True, joined[1:] != joined[:-1]))
        self.keys, self.count = joined[starts], len(keys)
        self.owners = np.repeat(np.arange(len(keys), dtype=np.int32), [len(own) for own in keys])
        self._entries = Sequences(order, np.diff(starts, append=[len(order)] * 2))

    def of(self, places: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """The entries of some places in `keys`, after their cells in a `[places, contexts]` array.

        The place `len(keys)` has none.
        """
        entries = self._entries.values[self._entries.steps_of(places)]
        return (np.arange(len(places)).repeat(self._entries.lengths[places]), self.owners[entries]), entries


class Vocabularies:
    """The sorted vocabularies of all contexts. Each has a row for each key and a last one for any other key.

    Attributes:
        unseen: The last row of each, when all rows are numbered end to end.
    """

    def __init__(self, vocabularies: Sequence[np.ndarray]) -> None:
        self.unseen = np.cumsum([len(own) + 1 for own in vocabularies]) - 1
        self._postings = Postings(vocabularies)

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key under each context, `[keys, contexts]`."""
        rows = self.unseen[None].repeat(len(keys), axis=0)
        cells, entries = self._postings.of(find(self._postings.keys, keys))
        rows[cells] = entries + cells[1]  # each earlier context has one more row than it has keys
        return rows
