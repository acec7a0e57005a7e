"""Look-ups and sums in arrays."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# Odd, so multiplying by it scrambles 64-bit keys one to one. Saved tables depend on it.
MIXER = 0x2545F4914F6CDD1D
# Under this many values, the time goes into calls.
_FEW = 2048


def mixed(keys: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each 64-bit key."""
    keys = keys * MIXER
    return (keys ^ (keys >> 29)) * MIXER


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each wanted value in the sorted `keys`, or `len(keys)` where it is absent."""
    if wanted.size > 8 * len(keys) and wanted.min() >= 0 and wanted.max() < wanted.size // 8:
        return find(keys, np.arange(wanted.max() + 1))[wanted]  # many repeats of small ids
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, len(keys))


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and the index of each value among them: `np.unique`, several times as fast."""
    if len(values) < _FEW:
        ordered = np.sort(values)
        keys = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
        return keys, keys.searchsorted(values)
    if values.min() >= 0 and values.max() < 8 * len(values):
        present = np.bincount(values) > 0
        return np.flatnonzero(present), (np.cumsum(present) - 1)[values]
    examples, kinds = repeats(values)
    order, ranks = np.argsort(values[examples]), np.empty_like(examples)
    ranks[order] = np.arange(len(order))
    return values[examples[order]], ranks[kinds]


def repeats(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of an example of each distinct integer, and each one's index among the examples. Nothing is sorted."""
    bits, places = len(values).bit_length() + 1, np.arange(len(values))
    table, example_of = np.empty(2**bits, np.int32), np.empty_like(places)
    # All write their place into a hash table. Those that read back another value's try again.
    pending, wanted, hashes = places, values, values.astype(np.int64)
    while len(pending):
        hashes *= MIXER
        slots = hashes >> (64 - bits)
        table[slots] = pending
        example_of[pending] = found = table.take(slots)
        clashed = np.flatnonzero(values.take(found) != wanted)
        pending, wanted, hashes = pending[clashed], wanted[clashed], hashes[clashed]
    examples = np.flatnonzero(example_of == places)
    places[examples] = np.arange(len(examples))
    return examples, places.take(example_of)


def one_of_each(rows: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """A row of each kind, for kinds numbered from 0 without gaps."""
    examples = np.empty(kinds.max(initial=-1) + 1, np.int64)
    examples[kinds] = np.arange(len(kinds))
    return rows[examples]


def commonest(counts: np.ndarray, limit: int) -> np.ndarray | slice:
    """The places to keep, in order. Past the limit a quarter is freed, so that new entries can gather counts."""
    return slice(None) if len(counts) <= limit else np.sort(np.argsort(-counts, kind="stable")[: limit * 3 // 4])


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of integers that differ in a 64-bit hash, in any order; and the index of each row among them."""
    hashes = rows[:, 0] * MIXER
    for column in rows.T[1:]:
        hashes ^= hashes >> 29
        hashes += column
        hashes *= MIXER
    examples, kinds = repeats(hashes)
    return rows.T.take(examples, axis=1).T, kinds


def without_repeats(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`distinct_rows`, unless they are too few for it to pay."""
    return (rows, np.arange(len(rows))) if len(rows) < _FEW else distinct_rows(rows)


def add_by_row(
    totals: np.ndarray, sorted_rows: np.ndarray, values: np.ndarray, picks: np.ndarray | None = None
) -> None:
    """Add each of `values`, or of `values[picks]`, to its row of `totals`."""
    if sorted_rows[0] == sorted_rows[-1]:
        totals[sorted_rows[0]] += (values if picks is None else values.take(picks, axis=0)).sum(0, np.float64)
        return
    starts = np.flatnonzero(np.append(True, sorted_rows[1:] != sorted_rows[:-1]))
    totals[sorted_rows[starts]] += sum_runs(values, starts, picks)


def sum_runs(values: np.ndarray, starts: np.ndarray, picks: np.ndarray | None = None) -> np.ndarray:
    """The sum of each run of `values`, or of `values[picks]`; several times as fast as `np.add.reduceat`."""
    index = torch.arange(len(values)) if picks is None else torch.from_numpy(picks)
    table = torch.from_numpy(np.asarray(values, np.float32))
    return functional.embedding_bag(index, table, torch.from_numpy(starts), mode="sum").numpy()


def take(table: Tensor, index: np.ndarray) -> Tensor:
    """`table[index]`, with a gradient that does not depend on thread timing."""
    flat = torch.as_tensor(index.reshape(-1), device=table.device)
    return table.index_select(0, flat).view(*index.shape, *table.shape[1:])


def gather(vectors: Tensor, windows: np.ndarray) -> Tensor:
    """The vectors at `Sequences.windows`, with zeros outside a sequence."""
    return take(functional.pad(vectors, (0, 0, 1, 0)), windows + 1)
