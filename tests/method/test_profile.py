"""Routing and answering from few rows, in any order, and whatever came first."""

import base64
import copy
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize

from tddi import TDDI, DomainRouter, load
from tddi.routing.weighting import _most_probable
from tests.samples import bumps, requests, table_rows


def accuracy(router, make, domains, count=100):
    return np.mean([router.route(make(domain, count, seed=1)).domains.count(str(domain)) for domain in domains]) / count


@pytest.fixture(scope="module")
def topics():
    router = DomainRouter()
    for topic, count in enumerate([200] * 10 + [5, 5]):
        router.learn(requests(topic, count), domain=str(topic))
    return router


def test_five_examples_hold_their_own_among_large_contexts(topics):
    assert accuracy(topics, requests, [10, 11]) > 0.8
    assert accuracy(topics, requests, range(10)) > 0.95


def test_the_shape_of_a_whole_signal_routes_from_five_examples():
    router = DomainRouter().learn(bumps(0, 200), domain="0").learn(bumps(1, 5), domain="1")
    assert accuracy(router, bumps, [0, 1]) > 0.98
    assert not router.terms(bumps(0, 3)[:, :5], names=["profile"])[0].any()  # too short to compare


@pytest.mark.parametrize("make", [requests, bumps, table_rows])
def test_rows_one_at_a_time_after_an_odd_first_domain_route_as_well_as_all_at_once(make):
    at_once, by_row = DomainRouter(), DomainRouter()
    odd = ["?"] if make is requests else 1e6 * make(0, 1)[:, :1]
    by_row.learn(odd, domain="odd").forget("odd")
    for domain in range(2):
        at_once.learn(make(domain, 30), domain=str(domain))
    for row in range(30):
        for domain in range(2):
            by_row.learn(make(domain, 30)[row : row + 1], domain=str(domain))
    assert accuracy(by_row, make, [0, 1], 300) >= accuracy(at_once, make, [0, 1], 300) - 0.02 > 0.9


def test_forgetting_leaves_no_trial_against_the_context_and_saving_keeps_the_weights(topics, tmp_path):
    inputs = requests(3, 20, seed=1)
    topics.save(tmp_path)
    for same in (load(tmp_path), pickle.loads(pickle.dumps(topics))):
        assert np.array_equal(same.route(inputs).probabilities, topics.route(inputs).probabilities)
    assert topics.describe()["terms"]["profile"]["weight"] != 1
    never = DomainRouter().learn(requests(1, 200), domain="1").learn(requests(2, 5), domain="2")
    forgot = DomainRouter().learn(requests(0, 200), domain="0").learn(requests(1, 200), domain="1").forget("0")
    assert np.array_equal(
        forgot.learn(requests(2, 5), domain="2").route(inputs).discrepancy, never.route(inputs).discrepancy
    )


def test_a_weight_that_the_user_sets_is_not_fitted():
    router = DomainRouter(weights={"profile": 3})
    for topic in range(3):
        router.learn(requests(topic, 60), domain=str(topic))
    assert router.describe()["terms"]["profile"]["weight"] == 3


def test_the_fitted_weights_maximise_their_posterior():
    rng = np.random.default_rng(0)
    leads, copies = rng.normal([2, 0.2, 1], [1, 3, 1], size=(300, 8, 3)), rng.integers(3, size=(300, 8))
    strengths = np.array([2.0, 6, 10])

    def loss(logarithms):
        odds = 1 + (copies * np.exp(-leads @ np.exp(logarithms))).sum(1)
        return np.log(odds).sum() + strengths @ (np.exp(logarithms) - logarithms)

    expected = np.exp(minimize(loss, np.zeros(3), method="Nelder-Mead").x)
    np.testing.assert_allclose(_most_probable(leads, copies, strengths), expected, rtol=0.01)


@pytest.mark.parametrize(
    "clutter",
    [
        "-" * 60,
        "= - " * 30,
        "x" * 5000,
        "https://www.example.com/a/b/c.html?d=1&e=2",
        base64.b64encode(bytes(range(256))).decode(),
    ],
)
def test_repeats_and_long_unbroken_strings_do_not_outvote_the_words(topics, clutter):
    router = copy.copy(topics).learn([f"{text} {clutter}" for text in requests(0, 10, seed=2)], domain="0")
    assert router.route([f"{text} {clutter}" for text in requests(5, 100, seed=1)]).domains.count("5") >= 90


def test_one_bad_frame_and_a_nearly_constant_channel_decide_nothing():
    def signals(place, count, seed=0):
        flicker = np.random.default_rng([seed, place]).random((count, 40, 1)) < (0.002 if seed == place == 0 else 0.02)
        return np.concatenate([bumps(place, count, seed), flicker], axis=2)

    spoiled = signals(1, 60)
    spoiled[7, 5] = -9999
    router = DomainRouter().learn(signals(0, 60), domain="0").learn(spoiled, domain="1")
    assert accuracy(router, signals, [0, 1]) > 0.98
    assert router.route(signals(1, 100, seed=1)).unknown.mean() < 0.1


@pytest.mark.parametrize("channels", [200])
def test_wide_signals_are_told_apart_by_their_speed(channels):
    def waves(speed, count, seed=0):
        rng = np.random.default_rng([seed, speed])
        phases = (
            (0.3 + 0.15 * speed) * np.arange(32)[:, None]
            + rng.uniform(0, 6.28, (count, 1, 1))
            + 1.57 * np.arange(channels)
        )
        return np.sin(phases) + rng.normal(0, 0.1, phases.shape)

    router = DomainRouter().learn(waves(0, 60), domain="0").learn(waves(1, 60), domain="1")
    assert accuracy(router, waves, [0, 1], 30) == 1
    assert router.route(waves(0, 30, seed=1)).unknown.mean() < 0.1


def test_a_context_of_five_embeddings_is_small():
    rows = np.random.default_rng(0).normal(size=(5, 1, 384))
    assert DomainRouter().learn(rows, domain="a").describe()["contexts"][0]["bytes"] < 50_000


def test_a_context_stops_growing_on_an_endless_log(monkeypatch):
    monkeypatch.setattr("tddi.statistics.ngrams._MOST_GRAMS", 2000)
    monkeypatch.setattr("tddi.method.tokens._MOST_TOKENS_OF_A_ROUTER", 2000)
    rng, router, sizes = np.random.default_rng(0), DomainRouter().learn(requests(0, 50), domain="prose"), []
    for _ in range(12):
        router.learn(
            [f"INFO req {rng.integers(2**48):x} took {rng.integers(999)} ms" for _ in range(1000)], domain="log"
        )
        sizes.append(router.describe()["contexts"][1]["bytes"])
    assert max(sizes[6:]) < 1.2 * max(sizes[:3])
    assert router.route(["INFO req ffff00001234 took 5 ms"]).domains == ["log"]


def tagged(count, seed=0):
    """A tag follows from the one before, and most words have only one."""
    rng = np.random.default_rng(seed)
    tags = (rng.integers(4, size=(count, 1)) + np.arange(8)) % 4
    words = np.where(rng.random(tags.shape) < 0.3, 99, 10 * tags + rng.integers(10, size=tags.shape))
    return np.char.mod("w%d", words), tags


def valued(count, seed=0):
    ids = np.random.default_rng(seed).integers(10, size=(count, 6))
    return ids, 1000.0 * ids.sum(1) + 0.5


def valued_steps(count, seed=0):
    ids = valued(count, seed)[0]
    return ids, 1e-6 * ids**2 + 0.5


def classified(count, seed=0):
    return [text for pair in zip(*(requests(topic, count, seed) for topic in (0, 1)), strict=True) for text in pair][
        :count
    ], np.arange(count) % 2


def shaped(count, seed=0):
    return np.stack([bumps(0, count, seed), bumps(1, count, seed)], axis=1).reshape(-1, 40, 1)[:count], np.arange(
        count
    ) % 2


@pytest.mark.parametrize("task", [tagged, valued, valued_steps, classified, shaped])
def test_targets_are_learned_one_row_at_a_time_after_a_tiny_first_domain(task, quick, tmp_path):
    (inputs, targets), (tests, truth) = task(80), task(200, seed=1)
    model = TDDI(width=8, training=quick).learn(inputs[:1], targets[:1], domain="tiny")
    for rows in np.split(np.arange(80), [*range(1, 13), 24, 48]):
        model.learn(inputs[rows[0] : rows[-1] + 1], targets[rows[0] : rows[-1] + 1], domain="a")
    predicted = model.predict(tests, domain="a")
    errors = np.square(predicted - truth) / truth.var() if truth.dtype == float else predicted != truth
    assert errors.mean() < 0.03
    model.learn(*task(50, seed=2), domain="b").forget("tiny").save(tmp_path)
    assert load(tmp_path).predict(tests, domain="a") == model.predict(tests, domain="a") == predicted


def test_the_head_on_the_action_model_answers_where_it_is_better(quick):
    points = 100 + np.random.default_rng(0).normal(size=(1000, 1, 2))
    exclusive_or = (points[:, 0] > 100).sum(1) % 2
    model = TDDI(width=16, training=quick).learn(points[:800], exclusive_or[:800], domain="a")
    assert np.mean(model.predict(points[800:]) == exclusive_or[800:]) > 0.9


@pytest.mark.parametrize("as_text", [False, True])
def test_repeats_count_where_they_are_what_tells_domains_apart(as_text, quick):
    def runs(domain, count, seed=0):
        switches = np.random.default_rng([seed, domain]).random((count, 100)) < (0.1, 0.25)[domain]
        return np.array(["up", "down"])[switches.cumsum(1) % 2] if as_text else switches.cumsum(1) % 2

    router = DomainRouter(training=quick).learn(runs(0, 50), domain="0").learn(runs(1, 50), domain="1")
    assert accuracy(router, runs, [0, 1]) > 0.9


@pytest.mark.parametrize("features", [100, 1000])
def test_five_wide_rows_hold_their_own(features):
    def rows(domain, count, seed=0):
        return np.random.default_rng([seed, domain]).normal(10 * domain / features**0.5, size=(count, 1, features))

    router = DomainRouter().learn(rows(0, 200), domain="0").learn(rows(1, 5), domain="1")
    assert accuracy(router, rows, [0, 1]) > 0.95
