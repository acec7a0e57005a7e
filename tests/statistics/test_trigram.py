from collections import Counter

import numpy as np
import pytest
import torch

from tddi.method.memory import Memory
from tddi.statistics.table import Table
from tddi.statistics.trigram import Trigram


def textbook(counts, gram, uniform):
    """Modified Kneser-Ney, written from its definition."""
    if not gram:
        return uniform
    lower = textbook(Counter(key[1:] for key in counts), gram[1:], uniform)
    times = [max(1, list(counts.values()).count(count)) for count in range(5)]
    scale = times[1] / (times[1] + 2 * times[2])
    discount = [0] + [max(0.1, n - (n + 1) * scale * times[n + 1] / times[n]) for n in (1, 2, 3)]
    continuing = [count for key, count in counts.items() if key[:-1] == gram[:-1]]
    if not continuing:
        return lower
    rest = sum(discount[min(count, 3)] for count in continuing)
    return (counts[gram] - discount[min(counts[gram], 3)] + rest * lower) / sum(continuing)


@pytest.mark.parametrize("history", [(1, 1), (2, 1), (99, 1), (99, 99)])
def test_probabilities_match_the_definition_and_sum_to_one(history):
    grams = np.random.default_rng(0).zipf(1.6, size=(500, 3)).clip(max=15)
    queries = [(*history, symbol) for symbol in range(1, 21)]
    probabilities = Trigram().fit(grams).probability(np.array(queries), 1 / 20)
    counts = Counter(map(tuple, grams.tolist()))
    np.testing.assert_allclose(probabilities, [textbook(counts, query, 1 / 20) for query in queries], rtol=1e-5)
    assert probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(("width", "codes"), [(3, 8), (70, 500)])
def test_the_table_sees_one_bit_a_dimension(width, codes):
    states = torch.randn(500, width, generator=torch.Generator().manual_seed(0))
    memory = Memory(width)
    assert len(set(memory.codes(states))) == codes
    assert np.array_equal(memory.codes(states), memory.codes(states * states.abs()))


@pytest.mark.parametrize(("size", "queries"), [(1, 5), (1, 1000), (3000, 5), (3000, 5000)])
def test_a_table_is_a_dictionary(size, queries):
    rng = np.random.default_rng(0)
    pool = np.append(np.arange(-500, 2500), rng.integers(-(2**63), 2**63, size=3000))
    keys, wanted = rng.permutation(pool)[:size], rng.choice(pool, queries)
    table = Table(absent=-1)
    table.fill(keys, np.arange(size))
    expected = {key: place for place, key in enumerate(keys)}
    assert table.get(wanted).tolist() == [expected.get(key, -1) for key in wanted]
