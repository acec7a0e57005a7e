"""Artificial domains: seeded permutations of token ids."""

import numpy as np

from tddi.settings import Shift

_BLOCK = 8


def permutation(shift: Shift, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The new id of each id, given how often each occurs. Id 0, the padding, stays.

    `permuted` moves ids anywhere. `frequency-matched` moves them within blocks of 8 neighbours
    by frequency rank, so that word counts say almost nothing and word order must decide.
    """
    ranked = 1 + np.argsort(-counts[1:], kind="stable")
    blocks = np.arange(len(ranked)) // (_BLOCK if shift == "frequency-matched" else len(ranked))
    mapping = np.zeros(len(counts), np.int64)
    mapping[ranked] = ranked[np.lexsort((rng.random(len(ranked)), blocks))]
    return mapping
