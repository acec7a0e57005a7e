import copy
import dataclasses
import pickle

import numpy as np
import pytest

from tddi import TDDI
from tddi.routing.pruning import MARGIN
from tddi.studies.metrics import calibration_error


@pytest.mark.parametrize("seed", range(3))
def test_a_pruned_hypothesis_is_never_clearly_better_than_the_winner(model, language, seed):
    rng = np.random.default_rng(seed)
    texts = {domain: language.sample(200, domain, seed, length=30)[0] for domain in "abcd"}
    inputs = []
    for row in range(200):
        start, rest = rng.choice(list(texts), size=2)
        inputs.append([*texts[start][row, : rng.integers(12)], *texts[rest][row, : rng.integers(30)]])
    pruned, exact = model.route(inputs), model.route(inputs, exact=True)
    kept = np.isfinite(pruned.discrepancy)
    assert np.isfinite(exact.discrepancy).all()
    assert 0.3 < kept.mean() < 0.8
    np.testing.assert_allclose(pruned.discrepancy[kept], exact.discrepancy[kept], atol=1e-2)
    assert (pruned.discrepancy.min(1) - exact.discrepancy.min(1)).max() < MARGIN / 4
    assert np.mean(np.array(pruned.domains) == exact.domains) >= 0.99
    alone = [model.route([sequence]).discrepancy[0] for sequence in inputs[:100]]
    np.testing.assert_allclose(alone, pruned.discrepancy[:100], atol=1e-3)


def test_an_unseen_domain_is_unknown_and_the_paper_preset_has_no_unknown(trained, language):
    inputs, _ = language.sample(300, "unseen")
    assert trained["default"].route(inputs).unknown.mean() > 0.99
    assert not trained["paper"].route(inputs).unknown.any()


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_false_alarms_come_at_the_stated_rate_and_no_more_at_other_lengths(train_cloze, language, rate):
    model = train_cloze("", false_alarm_rate=rate).learn(*language.sample(10_000, "a"), domain="a")
    alarms = {n: model.route(language.sample(4000, "a", seed=1, length=n)[0]).unknown.mean() for n in (4, 12, 100)}
    assert rate / 2 <= alarms[12] <= 2 * rate
    assert max(alarms.values()) <= 2 * rate


@pytest.mark.parametrize("route_in", ["learn", "observe", "pretrain, then learn a part"])
def test_data_that_pretraining_saw_does_not_raise_false_alarms(quick, route_in):
    def sample(count, seed):
        return np.random.default_rng(seed).zipf(1.3, size=(count, 10)) % 500

    inputs, model = sample(3000, 0), TDDI(width=16, mask_current=True, training=quick)
    if route_in == "learn":
        model.learn(inputs, inputs, domain="a")
    elif route_in == "observe":
        model.observe(inputs, inputs, window=3000)
    else:
        model.pretrain(inputs, inputs).learn(inputs[::-2], inputs[::-2], domain="a")
    assert model.route(sample(3000, 1)).unknown.mean() < 0.05  # as few as 150 sequences set the limit
    assert model.route(499 - sample(300, 1)).unknown.mean() > 0.9


def test_probabilities_are_calibrated_where_words_come_in_bursts(quick):
    def sample(domain, count, seed):
        shares = np.linspace(1, 2, 20)[:: 1 if domain == "a" else -1]
        words = np.random.default_rng([seed, ord(domain)]).choice(20, size=(count, 5), p=shares / shares.sum())
        return np.tile(words, 5)  # each word counts five times, further apart than Center reads

    model = TDDI(width=8, training=quick)
    for domain in "ab":
        model.learn(inputs := sample(domain, 2000, 0), inputs, domain=domain)
    routing = model.route(np.concatenate([sample(domain, 2000, 1) for domain in "ab"]))
    correct = np.array(routing.domains) == np.repeat(["a", "b"], 2000)
    assert routing.temperature.min() > 2
    assert calibration_error(routing.probabilities.max(1), correct) < 0.07


@pytest.mark.parametrize("domain", ["b", "unseen"])
def test_a_stream_that_never_switches_agrees_with_route(model, language, domain):
    (tokens,), _ = language.sample(1, domain, seed=1)
    stream = model.stream(switch_probability=0)
    routing = model.route([tokens[:end] for end in range(1, 13)], exact=True)
    steps = [stream.step(token) for token in tokens]
    assert [step.domain for step in steps] == routing.domains
    assert [step.unknown for step in steps] == routing.unknown.tolist()
    np.testing.assert_allclose([step.probabilities for step in steps], routing.probabilities, atol=1e-4)


def test_a_stream_follows_switches_in_constant_memory(model, language):
    stream, sizes = model.stream(), set()
    for domain in ["a", "c", "unseen", "b"]:
        stream.end_sequence()
        steps = [stream.step(token) for token in language.sample(1, domain, seed=1, length=100)[0][0]]
        if domain == "unseen":
            assert np.mean([step.unknown for step in steps[10:]]) > 0.8
        else:
            assert {step.domain for step in steps[6:]} == {domain}
            assert np.mean([step.unknown for step in steps[20:]]) < 0.1
        sizes.add(len(pickle.dumps({k: v for k, v in vars(stream).items() if k not in ("_discrepancy", "_pack")})))
    assert len(sizes) == 1


def test_streams_refuse_what_they_cannot_do(trained):
    with pytest.raises(ValueError, match="cannot look ahead"):
        trained["paper"].stream()
    with pytest.raises(ValueError, match="switch_probability"):
        trained["default"].stream(switch_probability=1)
    with pytest.raises(TypeError, match="trained on ids"):
        trained["default"].stream().step("word")


def test_a_routing_holds_its_own_answers_however_late_they_are_read(model, language):
    inputs = [*language.sample(20, "a", seed=1)[0], *language.sample(20, "b", seed=1)[0]]
    alone, copied = copy.copy(model).forget("b").forget("c"), [row.copy() for row in inputs]
    routing, exact = alone.route(inputs), alone.route(copied, exact=True)
    for row in inputs:
        row[:] = 0
    alone.learn(*language.sample(50, "b"), domain="b").forget("a")
    for late in (pickle.loads(pickle.dumps(routing)), routing, dataclasses.replace(routing)):
        assert (late.domains, late.best.tolist()) == (["a"] * 40, [0] * 40)
        assert late.unknown.tolist() == exact.unknown.tolist()
        np.testing.assert_allclose(late.discrepancy, exact.discrepancy, atol=1e-3)
