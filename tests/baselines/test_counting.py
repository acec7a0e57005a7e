import numpy as np
import pytest

from tddi.baselines.counting import SharedTrigramRouter, TrigramRouter, UnigramRouter
from tddi.data.sequences import Examples, Sequences


def packed(rows):
    return Sequences(np.ravel(rows) + 1, np.full(len(rows), len(rows[0])))


@pytest.fixture
def routers(language):
    routers = UnigramRouter(50), TrigramRouter(50), SharedTrigramRouter(50, packed(language.sample(500)[1]))
    for router in routers:
        for domain in "ab":
            inputs, targets = language.sample(100, domain)
            router.learn(Examples(packed(inputs), packed(targets).values))
    return routers


def test_only_the_trigrams_read_word_order(routers, language):
    inputs = packed(language.sample(200, "b", seed=1)[0])
    unigram, *trigrams = (router.surprise(inputs).reshape(200, 12, 2).sum(1).argmin(1).mean() for router in routers)
    assert unigram < 0.85
    assert trigrams == [1, 1]


def test_per_context_models_are_distributions_over_seen_and_unseen_ids(routers):
    continuations = packed([[3, 5, last] for last in range(49)])
    for router in routers[:2]:
        np.testing.assert_allclose(np.exp(-router.surprise(continuations)[2::3]).sum(0), 1, rtol=1e-5)


def test_unseen_ids_share_the_frequency_of_unseen_targets():
    router = SharedTrigramRouter(5, packed([[0, 1, 2, 3] * 1000]))
    router.learn(Examples(packed([[0, 0, 0]]), np.array([2, 4, 2])))
    assert router.tables[0].tolist() == [0, 2, -1, -1, -1]
    assert np.exp(-router.surprise(packed([[2]]))) == pytest.approx(0.75 / 3, rel=1e-3)
