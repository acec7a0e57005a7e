from collections import Counter

import numpy as np
import pytest

from tddi.data.arrays import distinct, distinct_rows, find
from tddi.data.sequences import Examples, Sequences
from tddi.data.shifts import permutation
from tddi.statistics.counts import Counts


def ragged(seed):
    rng = np.random.default_rng(seed)
    rows = [rng.integers(1, 9, size=length).tolist() for length in rng.integers(0, 7, size=12)]
    return rows, Sequences(np.array([value for row in rows for value in row]), np.array([*map(len, rows)]))


def listed(sequences):
    return [row.tolist() for row in sequences]


@pytest.mark.parametrize("seed", range(5))
def test_packed_operations_match_plain_lists(seed):
    rows, packed = ragged(seed)
    assert listed(packed.select(np.array([5, 0, 5]))) == [rows[5], rows[0], rows[5]]
    assert listed(packed.cut(4)) == [row[start : start + 4] for row in rows for start in range(0, len(row), 4)]
    assert packed.around((-2, 1)).tolist() == [
        [row[step + offset] if 0 <= step + offset < len(row) else 0 for offset in (-2, 1)]
        for row in rows
        for step in range(len(row))
    ]
    inside = [[value for value in row if 3 <= value < 17] for row in listed(packed.holding(np.arange(packed.size)))]
    assert packed.cut(99).span(3, 17).lengths.tolist() == [len(row) for row in inside if row]


@pytest.mark.parametrize("highest", [3, 5000, 2**62])
@pytest.mark.parametrize("count", [400, 5000])
def test_look_ups_match_numpy(highest, count):
    rng = np.random.default_rng(0)
    rows = rng.integers(highest, size=(count // 2, 5))[rng.integers(count // 2, size=count)]
    for ours, theirs in zip(distinct(rows[:, 0]), np.unique(rows[:, 0], return_inverse=True), strict=True):
        assert np.array_equal(ours, theirs)
    unique, kinds = distinct_rows(rows)
    assert np.array_equal(unique[kinds], rows)
    assert len(unique) == len(np.unique(rows, axis=0))
    keys = np.unique(rows[:2, 0]).tolist()
    expected = [keys.index(value) if value in keys else len(keys) for value in rows[:, 0]]
    assert find(np.array(keys), rows[:, 0]).tolist() == expected


def test_counts_add_up_and_give_a_distribution():
    parts = [Examples(packed, packed.values % 3 + seed) for seed in (0, 1) for _, packed in [ragged(seed)]]
    counts = Counts.of(parts[0]) + Counts.of(parts[1])
    expected = Counter(pair for part in parts for pair in zip(part.inputs.values, part.labels, strict=True))
    assert {(counts.vocabulary[token], label): count for token, label, count in counts.pairs} == expected
    *seen, unseen = counts.probabilities(100)
    assert sum(seen) + unseen * (100 - len(seen)) == pytest.approx(1)


@pytest.mark.parametrize(("shift", "farthest"), [("permuted", range(50, 100)), ("frequency-matched", [7])])
def test_shifts_permute_ids_and_leave_padding(shift, farthest):
    rng = np.random.default_rng(0)
    counts = rng.permutation(101)
    mapping = permutation(shift, counts, rng)
    assert mapping[0] == 0
    assert sorted(mapping) == list(range(101))
    ranks = np.append(0, np.argsort(np.argsort(-counts[1:])))
    assert np.abs(ranks[mapping] - ranks).max() in farthest


def test_the_background_is_trusted_only_where_it_predicts_the_counts():
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 1001) / np.sum(1 / np.arange(1, 1001))
    tokens = rng.choice(1000, size=500, p=shares)
    counts = Counts.of(Examples(Sequences(tokens, np.array([500])), tokens))
    assert counts.background_weight(shares[counts.vocabulary], 1000) >= 0.9
    assert counts.background_weight(rng.permutation(shares)[counts.vocabulary], 1000) <= 0.1
