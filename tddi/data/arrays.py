"""Look-ups and sums in arrays."""

import numpy as np
import torch
from torch.nn import functional

# Odd, so multiplying by it scrambles 64-bit keys one to one. Saved tables depend on it.
MIXER = 0x2545F4914F6CDD1D


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each wanted value in the sorted `keys`, or `len(keys)` where it is absent."""
    if wanted.size > 8 * len(keys) and wanted.min() >= 0 and wanted.max() < wanted.size // 8:
        return find(keys, np.arange(wanted.max() + 1))[wanted]  # many repeats of small ids
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, len(keys))


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and the index of each value among them.

    `np.unique(return_inverse=True)` gives the same, but sorts indices, which is slow on repeated values.
    """
    if len(values) and values.min() >= 0 and values.max() < 8 * len(values):
        present = np.bincount(values) > 0
        return np.flatnonzero(present), (np.cumsum(present) - 1)[values]
    ordered = np.sort(values)
    keys = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    return keys, keys.searchsorted(values)


def one_of_each(rows: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """A row of each kind, for kinds numbered from 0 without gaps."""
    examples = np.empty(kinds.max(initial=-1) + 1, np.int64)
    examples[kinds] = np.arange(len(kinds))
    return rows[examples]


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of an array of non-negative integers, and the index of each row among them."""
    base = int(rows.max(initial=0)) + 1
    codes, bound = np.zeros(len(rows), np.int64), 1
    for column in rows.T:
        if bound * base >= 2**63:
            codes, bound = distinct(codes)[1], len(rows)
        codes, bound = codes * base + column, bound * base
    kinds = distinct(codes)[1]
    return one_of_each(rows, kinds), kinds


def add_by_row(
    totals: np.ndarray, sorted_rows: np.ndarray, values: np.ndarray, picks: np.ndarray | None = None
) -> None:
    """Add each of `values`, or of `values[picks]`, to its row of `totals`."""
    if picks is None and sorted_rows[0] == sorted_rows[-1]:
        totals[sorted_rows[0]] += values.sum(0)
        return
    starts = np.flatnonzero(np.append(True, sorted_rows[1:] != sorted_rows[:-1]))
    totals[sorted_rows[starts]] += sum_runs(values, starts, picks)


def sum_runs(values: np.ndarray, starts: np.ndarray, picks: np.ndarray | None = None) -> np.ndarray:
    """The sum of each run of `values`, or of `values[picks]`; several times as fast as `np.add.reduceat`."""
    index = torch.arange(len(values)) if picks is None else torch.from_numpy(picks)
    table = torch.from_numpy(np.asarray(values, np.float32))
    return functional.embedding_bag(index, table, torch.from_numpy(starts), mode="sum").numpy()
