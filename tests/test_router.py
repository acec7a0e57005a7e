import copy
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tddi import TDDI, DomainRouter, Tokenizer, load
from tddi.data.inputs import pack_inputs
from tddi.statistics.ngrams import IDS, Reading, cost_table

SYLLABLES = {"soft": ["la", "mi", "no", "lu", "ne"], "hard": ["krz", "tak", "psz", "gor"], "greek": ["λο", "γος", "κα"]}


def sentences(domain, count, seed=0):
    """Words of so many syllables that most are new: only their spelling tells domains apart."""
    rng = np.random.default_rng([seed, *domain.encode()])
    return [" ".join(map("".join, rng.choice(SYLLABLES[domain], size=(6, 7)))) for _ in range(count)]


@pytest.fixture(scope="module")
def learned(quick):
    router = DomainRouter(width=8, training=quick)
    return router.learn(sentences("soft", 300), domain="soft").learn(sentences("hard", 300), domain="hard")


@pytest.fixture
def router(learned):
    return copy.copy(learned)


def test_spelling_routes_words_that_were_never_seen(router):
    for domain in ("soft", "hard"):
        texts = sentences(domain, 100, seed=1)
        routing = router.route(texts)
        assert routing.domains == router.route([text.upper() for text in texts]).domains == [domain] * 100
        assert routing.unknown.mean() < 0.05
    assert router.route(sentences("greek", 20)).unknown.all()


def test_chunks_streams_and_saves_agree_with_routing(router, tmp_path, monkeypatch):
    texts = ["", "Lami TAK 42 !", *sentences("soft", 150, seed=1), "\ud800 " + "x" * 99]
    whole = router.route(texts, exact=True)
    router.save(tmp_path)
    assert np.array_equal(load(tmp_path).route(texts, exact=True).discrepancy, whole.discrepancy)
    stream = router.stream(0)
    steps = [stream.step(word) for word in texts[1].split()]
    of_steps = np.sum(router.terms(texts[1:2], names=["bottom_up", "size"]), (0, 1))
    np.testing.assert_allclose(np.diff(np.log(steps[-1].probabilities)), -np.diff(of_steps), rtol=1e-4)
    monkeypatch.setattr(router._snapshot.discrepancy, "chunk_size", 7)
    np.testing.assert_allclose(router.route(texts[::-1], exact=True).discrepancy[::-1], whole.discrepancy, atol=1e-3)


def test_updates_count_what_the_union_does(router):
    texts = sentences("greek", 90)
    router.learn(texts, domain="at once").learn(texts[:30], domain="in parts").learn(texts[30:], domain="in parts")
    bottom_up = router.terms(sentences("greek", 5, seed=1))[1]
    np.testing.assert_allclose(bottom_up[:, -1], bottom_up[:, -2], rtol=1e-5)


def test_an_unlabelled_stream_of_text_survives_a_save(quick, tmp_path):
    texts = ["the cat sleeps", "the dog sleeps"] * 50 + ["le chat dort", "le chien dort"] * 50
    DomainRouter(width=8, training=quick).observe(texts, window=1000).save(tmp_path)
    assert DomainRouter.load(tmp_path).flush().route(["Cats", "Chiens"]).domains == ["context-1", "context-2"]


def test_a_window_is_cut_where_only_spelling_or_word_order_changes(language, quick):
    spelling = sentences("soft", 150) + sentences("hard", 90)
    order = [*language.sample(150, "a")[0], *language.sample(90, "b")[0]]
    for inputs in (spelling, order):
        placements = []
        DomainRouter(width=8, training=quick).observe(inputs, window=240, on_placed=placements.append)
        assert [placement.arrivals[0] for placement in placements] == [0, 150]


def test_order_alone_routes_ids_of_a_large_vocabulary(language, quick):
    router = DomainRouter(width=8, training=quick)
    for domain in "ab":
        router.learn(6000 * language.sample(200, domain)[0], domain=domain)
    assert router.route(6000 * language.sample(100, "b", seed=1)[0]).domains == ["b"] * 100
    assert max(context["bytes"] for context in router.describe()["contexts"]) < 60_000


def test_the_table_of_costs_is_the_kneser_ney_bigram():
    ids = np.random.default_rng(0).integers(6, size=200).tolist()
    pairs = Counter(zip([None, *ids], ids, strict=False))
    continued = Counter(second for _, second in pairs)

    def smoothed(counts, symbol, lower):
        return (max(counts[symbol] - 0.9, 0) + (0.9 * len(counts) + 5) * lower) / (counts.total() + 5)

    def probability(first, second):
        followers = Counter({after: count for (before, after), count in pairs.items() if before == first})
        return smoothed(followers, second, smoothed(continued, second, 1e-5))

    table = dict(
        zip(*cost_table(Reading.of(pack_inputs([ids], Tokenizer())[0], False).tallies(), {"ids": 1}), strict=True)
    )
    for pair in ([0, 1], [3, 3], [2, 99], [99, 4]):
        cost = sum(table.get(key, 0) for key in IDS.keys(np.array([pair]))[0])
        assert cost == pytest.approx(-np.log(probability(*pair)), rel=1e-5)


def test_an_unseen_word_takes_the_label_of_words_that_end_like_it(quick, tmp_path):
    def tagged(count, seed, tags):
        endings = np.random.default_rng(seed).integers(2, size=(count, 6))
        rows = zip(sentences("soft", count, seed), endings, strict=True)
        words = [[stem + ("ing", "ly")[e] for stem, e in zip(text.split(), row, strict=True)] for text, row in rows]
        return words, np.array(tags)[endings]

    model = TDDI(width=8, training=quick).learn(*tagged(100, 0, ["VERB", "ADV"]), domain="old tags")
    model.learn(*tagged(100, 1, ["V", "A"]), domain="new tags").save(tmp_path)
    for domain, tags in (("old tags", ["VERB", "ADV"]), ("new tags", ["V", "A"])):
        words, expected = tagged(30, 2, tags)
        assert np.mean(load(tmp_path).predict(words, domain=domain) == expected) > 0.98


def test_a_small_update_does_not_undo_what_a_large_one_taught(language, quick):
    inputs, targets = language.sample(600, "a")
    tags = (targets + np.roll(targets, 1, axis=1)) % 4
    model = TDDI(width=16, training=quick).learn(inputs[:500], tags[:500], domain="a")
    before = np.mean(model.predict(inputs[500:]) == tags[500:])
    for rows in (slice(0, 3), slice(3, 20)):
        model.learn(inputs[rows], tags[rows], domain="a")
    model.learn(inputs[:5] + 100, np.zeros((5, 12), int), domain="a")
    assert np.mean(model.predict(inputs[500:]) == tags[500:]) > before - 0.02 > 0.7


def test_updates_of_one_class_each_keep_every_class(quick):
    model = TDDI(width=8, training=quick)
    for label, count in (("soft", 100), ("hard", 100), ("greek", 10)):
        model.learn([text.replace("", " ") for text in sentences(label, count)], [label] * count, domain="all")
    for label in SYLLABLES:
        assert model.predict([text.replace("", " ") for text in sentences(label, 20, seed=1)]) == [label] * 20


def test_real_targets_on_tokens(quick):
    ids = np.random.default_rng(0).integers(20, size=(400, 5))
    model = TDDI(width=8, training=quick, task="regression").learn(ids, ids.sum(1), domain="sum")
    model.learn(ids + 20, 1e4 - 10.0 * ids.sum(1), domain="other")
    inputs = np.random.default_rng(1).integers(20, size=(50, 5))
    assert np.abs(model.predict(inputs) - inputs.sum(1)).mean() < 3
    assert np.abs(model.predict(inputs + 20) - (1e4 - 10 * inputs.sum(1))).mean() < 30


def test_threads_route_while_another_learns(router):
    texts = sentences("soft", 200, seed=1)
    expected = router.terms(texts)[1]
    with ThreadPoolExecutor(4) as pool:
        learning = pool.submit(router.learn, sentences("greek", 50), domain="greek")
        found = list(pool.map(lambda _: (router.terms(texts)[1][:, :2], router.route(texts).best), range(30)))
    assert learning.result().contexts == ["soft", "hard", "greek"]
    np.testing.assert_allclose([terms for terms, _ in found], [expected] * 30, atol=1e-3)
    assert not np.any([best for _, best in found])


@pytest.fixture(scope="module")
def with_center(quick):
    router = DomainRouter(width=8, training=quick, weights={"top_down": 0.25})
    return router.learn(sentences("soft", 300), domain="soft").learn(sentences("hard", 300), domain="hard")


def test_a_router_of_text_has_macro_states_only_if_center_counts(router, with_center):
    assert with_center.macro_states(["la mi"], domain="soft")[0].shape == (2, 8)
    with pytest.raises(ValueError, match="top_down"):
        router.macro_states(["la mi"], domain="soft")


@pytest.mark.parametrize("seed", range(3))
def test_a_pruned_context_is_never_clearly_better_than_the_winner(with_center, seed):
    rng, router = np.random.default_rng(seed), with_center
    words = " ".join(sentences("soft", 9, seed) + sentences("hard", 9, seed)).split()
    texts = [rng.choice(words, size=length).tolist() for length in rng.integers(1, 30, size=300)]
    exact, pruned = router.route(texts, exact=True).discrepancy, router.route(texts).discrepancy
    assert np.isinf(pruned).any()
    assert np.max(exact[np.arange(300), pruned.argmin(1)] - exact.min(1)) < 1


def test_pruning_keeps_the_probabilities_of_long_texts(with_center, monkeypatch):
    router = with_center
    monkeypatch.setattr(router._snapshot.calibration, "temperature", lambda _, lengths: 8 * lengths / 12)
    soft, hard = (sentences(domain, 100, 1) for domain in ("soft", "hard"))
    texts = [" ".join(soft[:count] + hard[count:]) for count in range(30, 70)]
    expected = router.route(texts, exact=True).probabilities
    assert (expected.max(1) < 0.9).any()
    np.testing.assert_allclose(router.route(texts).probabilities, expected, atol=1e-3)
