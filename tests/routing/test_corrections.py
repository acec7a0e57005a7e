import numpy as np
import pytest

from tddi import DomainRouter
from tests.samples import bumps, requests, table_rows


def embeddings(kind, count, seed=0):
    vectors = np.random.default_rng([seed, kind]).normal(size=(count, 1, 96)) + np.cos(np.arange(96) * (kind + 1))
    return (vectors / 10).astype(np.float32)


def ids(topic, count, seed=0):
    return np.random.default_rng([seed, topic]).integers(20 * topic, 20 * topic + 40, (count, 10)).tolist()


def trained(sample, names="ab"):
    router = DomainRouter(width=8, weights={"top_down": 0} if sample is ids else None)
    for number, name in enumerate(names):
        router.learn(sample(number, 60), domain=name)
    return router


@pytest.mark.parametrize("sample", [requests, ids, bumps, table_rows, embeddings])
def test_a_correction_holds_and_moves_nothing_else(sample, tmp_path):
    router, rows = trained(sample), sample(0, 20, seed=1)
    before = router.route(rows).domains
    place = before.index("a")
    router.learn(rows[place : place + 1], domain="b").learn(sample(1, 40, seed=2), domain="b").save(tmp_path)
    routing = DomainRouter.load(tmp_path).route(rows)
    assert routing.domains[place] == "b"
    assert not routing.unknown[place]
    assert routing.domains.count("a") >= before.count("a") - 2


def test_typing_and_rounding_do_not_undo_a_correction():
    text, vector = requests(0, 1, seed=1)[0], embeddings(0, 1, seed=1)
    assert trained(requests).learn([text], domain="b").route([f" {text.upper()}?", ""]).domains == ["b", "a"]
    again = vector * np.random.default_rng(0).normal(1, 1e-7, vector.shape)
    explanations = trained(embeddings).learn(vector, domain="b").explain([*again, *(1.1 * vector)])
    assert ["correction" in own.terms for own in explanations] == [True, False]


def test_the_commonest_correction_wins_and_then_the_latest():
    router, text = trained(requests, "abc"), requests(0, 1, seed=1)
    winners = [router.learn(text, domain=name).route(text).domains[0] for name in "cbbca"]
    assert winners == list("cbbcc")
    assert router.route(text, among=["a", "b"]).domains == ["b"]
    assert router.forget("c").forget("b").route(text).domains == ["a"]


def test_a_correction_outlasts_merging_but_a_small_chunk_is_none():
    router, text = trained(requests, "abc"), requests(0, 1, seed=1)
    assert "correction" not in router.learn_chunks([(text, ["b"])]).explain(text)[0].terms
    assert router.learn(text, domain="c").merge(["b", "c"], into="d").route(text).domains == ["d"]
