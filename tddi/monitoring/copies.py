"""Count copies of a sequence once. They are no more evidence, and would make a sample seem surer than it is."""

import numpy as np

from tddi.data.sequences import Sequences


def identities(sequences: Sequences) -> np.ndarray:
    """A number for each sequence, which its exact copies share in either precision."""
    if sequences.values.ndim > 1:
        with np.errstate(over="ignore"):
            sequences = sequences.holding(sequences.values.astype(np.float32))
    return np.array([hash(row.tobytes()) for row in sequences])


def without_copies(own: np.ndarray, others: np.ndarray, least: int, keep_floods: bool = False) -> np.ndarray:
    """The rows of a sample to keep, given its `identities` and those of the data that it is compared with.

    A row that the other data has too, such as a greeting, repeats by nature. It is thinned only as much as the typical
    row was copied. With `keep_floods` so is every row, since one message that fills half a window is drift.
    All rows stay if under `least` would.

    >>> without_copies(np.array([7, 7, 7, 8, 9, 9]), others=np.array([9]), least=1).tolist()
    [0, 3, 4, 5]
    """
    keys, kinds, counts = np.unique(own, return_inverse=True, return_counts=True)
    shared = np.isin(keys, others)
    copies = np.median(np.where(shared, 1, counts))
    allowed = np.where(shared | keep_floods, np.round(counts / copies), 1).clip(1)
    earlier = np.argsort(np.argsort(kinds, kind="stable")) - (counts.cumsum() - counts)[kinds]
    kept = np.flatnonzero(earlier < allowed[kinds])
    return kept if len(kept) >= least else np.arange(len(own))
