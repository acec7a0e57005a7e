import copy

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from tddi import TDDI, DomainRouter, load
from tddi.method import vector_processor
from tddi.statistics.moments import Moments

MEMORY = {"slow": 0.9, "white": 0.0, "jumpy": -0.8}


def signals(domain, count, seed=0, length=32):
    """Two autoregressive channels of unit variance: only the order of frames tells domains apart."""
    rng, memory = np.random.default_rng([seed, *domain.encode()]), MEMORY[domain]
    frames = rng.normal(size=(count, length, 2))
    for step in range(1, length):
        frames[:, step] = memory * frames[:, step - 1] + (1 - memory**2) ** 0.5 * frames[:, step]
    return frames


@pytest.fixture(scope="module")
def pretrained(quick):
    return DomainRouter(width=8, training=quick).pretrain(signals("white", 100, seed=9))


@pytest.fixture(scope="module")
def learned(pretrained):
    router = copy.copy(pretrained)
    return router.learn(signals("slow", 400), domain="slow").learn(signals("white", 400), domain="white")


@pytest.fixture
def router(learned):
    return copy.copy(learned)


def test_order_alone_routes_and_an_unseen_signal_is_unknown(router):
    for domain in ("slow", "white"):
        routing = router.route(signals(domain, 200, seed=1))
        assert routing.domains == [domain] * 200
        assert routing.unknown.mean() < 0.04
    for unseen in (3 * signals("white", 50), 0.05 * signals("white", 50), 9 + signals("slow", 50)):
        assert router.route(unseen).unknown.mean() > 0.9


def test_the_top_down_term_is_close_to_the_true_negative_log_likelihood(router):
    inputs = signals("slow", 100, seed=1)
    lags = np.abs(np.arange(32)[:, None] - np.arange(32))
    truth = -multivariate_normal(cov=0.9**lags).logpdf(inputs.transpose(0, 2, 1)).sum() / (100 * 32)
    assert router.terms(inputs)[0][:, 0].mean() == pytest.approx(truth, abs=0.1)


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_a_later_domain_can_have_any_scale(router, factor, offset):
    for domain in ("slow", "white"):
        router.learn(offset + factor * signals(domain, 60), domain=f"scaled {domain}")
    for domain in ("slow", "white"):
        inputs = signals(domain, 30, seed=1)
        assert router.route([*inputs, *(offset + factor * inputs)]).domains == [domain] * 30 + [f"scaled {domain}"] * 30


def test_constant_channels_and_tiny_contexts_stay_finite(router):
    router.learn([np.full((5, 2), 7)], domain="stuck").learn([[[-9.0, 9.0]]], domain="one frame")
    routing = router.route([np.full((40, 2), 7.0), [[-9.0, 9.1]], [], 1e30 * signals("slow", 1)[0]], exact=True)
    assert routing.domains[:3] == ["stuck", "one frame", "slow"]
    assert np.isfinite(routing.discrepancy).all()
    assert routing.unknown[3]


def test_order_company_chunking_and_containers_never_change_a_result(router, monkeypatch):
    inputs = [row[:length] for row, length in zip(signals("slow", 12, seed=2), [0, 1, 2, 3, 16, 32] * 2, strict=True)]
    whole = router.route(inputs).discrepancy
    np.testing.assert_allclose([router.route([row]).discrepancy[0] for row in inputs], whole, atol=1e-3)
    monkeypatch.setattr(router._snapshot.discrepancy, "chunk_size", 7)
    monkeypatch.setattr(vector_processor, "LEAST_BATCH_STEPS", 5)
    monkeypatch.setattr(vector_processor, "_BATCH", 5)
    for same in ([row.tolist() for row in inputs], [torch.tensor(row, requires_grad=True) for row in inputs]):
        np.testing.assert_allclose(router.route(same[::-1]).discrepancy[::-1], whole, atol=1e-3)


def test_a_stream_sums_the_terms_of_steps_and_follows_a_switch(router):
    slow, white = signals("slow", 1, seed=3)[0], signals("white", 1, seed=3)[0]
    steady, switching = router.stream(0), router.stream()
    steps = [steady.step(frame) for frame in white[:3]]
    of_steps = np.sum(router.terms([white[:3]], names=["top_down", "bottom_up", "size"]), (0, 1))
    np.testing.assert_allclose(np.diff(np.log(steps[-1].probabilities)), -np.diff(of_steps), rtol=1e-4)
    followed = [switching.step(frame).domain for frame in [*slow, *white]]
    assert (followed[31], followed[-1]) == ("slow", "white")


def test_updates_keep_what_earlier_ones_taught(router):
    for seed in range(10):
        router.learn(signals("jumpy", 40, seed) + 20 * (seed < 5), domain="both")
    inputs = signals("jumpy", 50, seed=11)
    routing = router.route([*inputs, *(inputs + 20)])
    assert routing.domains.count("both") > 95
    assert routing.unknown.mean() < 0.1


@pytest.mark.parametrize("interleaved", [False, True])
def test_an_unlabelled_stream_gives_a_context_to_each_domain(pretrained, interleaved, tmp_path):
    runs = [("slow", 130, 0), ("jumpy", 150, 8), ("slow", 90, 0), ("jumpy", 30, 8)]
    inputs = np.concatenate([signals(name, count, seed) + shift for seed, (name, count, shift) in enumerate(runs)])
    truth = np.repeat([name for name, *_ in runs], [count for _, count, _ in runs])
    order = np.random.default_rng(0).permutation(400) if interleaved else np.arange(400)
    copy.copy(pretrained).observe(inputs[order[:250]], times=range(250), window="100s").save(tmp_path)
    router = load(tmp_path).observe(inputs[order[250:]], times=range(250, 400)).flush()
    assert router.contexts == ["context-1", "context-2"]
    assert len(set(zip(router.route(inputs).domains, truth, strict=True))) == 2


def test_a_change_of_dynamics_alone_is_cut_within_a_window(pretrained):
    placements = []
    inputs = [*signals("slow", 70), *signals("white", 50)]
    copy.copy(pretrained).observe(inputs, window=120, on_placed=placements.append)
    assert [placement.arrivals[0] for placement in placements] == [0, pytest.approx(70, abs=1)]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([np.ones((3, 2)), np.ones((3, 5))], r"inputs\[1\] has 5 features a step, but the model takes 2"),
        ([np.ones((3, 2)), [[np.nan, np.nan]]], r"inputs\[1\] has only missing values"),
        ([[[1, np.inf]]], r"inputs\[0\] holds inf"),
        ([np.ones((3, 2)), [[1, 2], [3]]], r"inputs\[1\] has steps with different numbers"),
        ([np.ones((3, 2)), "text"], r"inputs\[1\] holds text"),
        ([[], "text"], r"trained on vectors, but inputs hold text, from inputs\[1\]"),
        ([np.ones(3)], r"inputs\[0\] is flat.*x\[:, None\]"),
        (np.ones((3, 2)), r"2-D float array.*\[x\] for one sequence"),
        ([np.ones((1, 5000))], "1 to 4,096 fit"),
    ],
)
def test_bad_vectors_name_the_row_and_change_nothing(router, inputs, message):
    for call in (router.route, router.observe, lambda inputs: router.learn(inputs, domain="x")):
        with pytest.raises((TypeError, ValueError), match=message):
            call(inputs)
    assert (router.contexts, router.pending) == (["slow", "white"], 0)


def test_one_step_sequences_with_new_classes_and_a_save(quick, tmp_path):
    rng, model = np.random.default_rng(0), TDDI(width=8, training=quick)
    points = rng.normal(size=(600, 1, 4))
    for name, shift, labels in (("near", 0, ["down", "up"]), ("far", 8, [1, 0])):
        model.learn(points[:500] + shift, [labels[int(point > 0)] for point in points[:500, 0, 0]], domain=name)
    model.save(tmp_path)
    inputs, up = [*points[500:], *(points[500:] + 8)], points[500:, 0, 0] > 0
    expected = [*np.where(up, "up", "down").tolist(), *np.where(up, 0, 1).tolist()]
    assert np.mean([got == want for got, want in zip(model.predict(inputs), expected, strict=True)]) > 0.92
    assert TDDI.load(tmp_path).predict(inputs) == model.predict(inputs)
    assert np.array_equal(TDDI.load(tmp_path).route(inputs).discrepancy, model.route(inputs).discrepancy)
    assert model.macro_states(inputs[:1], domain="far")[0].shape == (1, 8)
    with pytest.raises(ValueError, match="holds a TDDI"):
        DomainRouter.load(tmp_path)


@pytest.mark.parametrize("per_step", [False, True])
def test_real_targets_of_any_scale(quick, per_step):
    def task(domain, count, seed):
        inputs = signals(domain, count, seed)
        targets = inputs[..., 0] if domain == "slow" else 1e6 - 500 * inputs[..., 1]
        return inputs, targets if per_step else targets.mean(1)

    model = TDDI(width=8, training=quick)
    for domain in ("slow", "jumpy"):
        model.learn(*task(domain, 200, 0), domain=domain)
    for domain in ("slow", "jumpy"):
        inputs, targets = task(domain, 50, 1)
        assert np.mean((np.array(model.predict(inputs)) - targets) ** 2) < 0.15 * targets.var()


def test_an_encoder_turns_any_input_into_vectors_and_load_asks_for_it(quick, tmp_path):
    def code_points(text):
        return [[float(ord(letter))] for letter in text]

    router = DomainRouter(width=4, training=quick, encoder=code_points)
    router.learn(["quiet words", "lower case"], domain="low").learn(["LOUD WORDS", "UPPER CASE"], domain="up")
    router.save(tmp_path)
    assert load(tmp_path, encoder=code_points).route(["other text", "OTHER TEXT"]).domains == ["low", "up"]
    with pytest.raises(ValueError, match="encoder"):
        load(tmp_path)


def test_moments_add_up_to_those_of_the_union():
    vectors = torch.tensor(np.random.default_rng(0).normal(3, 2, size=(50, 3)))
    total = Moments.of(vectors[:1]) + Moments.of(vectors[:0]) + Moments.of(vectors[1:])
    np.testing.assert_allclose(total.scatter[0] / 49, np.cov(vectors.T.numpy()))
    np.testing.assert_allclose(total.mean[0], vectors.numpy().mean(0))


@pytest.mark.parametrize("seed", range(3))
def test_a_pruned_signal_is_never_clearly_better_than_the_winner(router, seed):
    rng, inputs = np.random.default_rng(seed), []
    router.learn(3 * signals("jumpy", 100), domain="loud")
    for frames in zip(*(signals(domain, 100, seed, length=200) for domain in MEMORY), strict=True):
        start, rest = (frames[which][: rng.integers(200)] * rng.choice([1, 3]) for which in rng.integers(3, size=2))
        inputs.append(np.concatenate([start, rest]))
        inputs[-1][rng.integers(len(inputs[-1]))] += rng.choice([0, 0, 30])  # a spike, which a sample would miss
    pruned, exact = router.route(inputs), router.route(inputs, exact=True)
    kept = np.isfinite(pruned.discrepancy)
    assert kept.mean() < 0.7
    np.testing.assert_allclose(pruned.discrepancy[kept], exact.discrepancy[kept], rtol=1e-4, atol=1e-2)
    assert pruned.domains == exact.domains
    np.testing.assert_allclose(pruned.probabilities, exact.probabilities, atol=0.01)


def test_wide_rows_do_not_favour_the_context_with_more_data(quick):
    rng = np.random.default_rng(0)
    mixing, gap = rng.normal(size=(256, 256)) / 16, 0.5 * rng.choice([-1, 1], 256)

    def rows(count, mean):
        return (mean + rng.normal(size=(count, 256)) @ mixing)[:, None]

    router = DomainRouter(training=quick).learn(rows(1000, 0), domain="many").learn(rows(30, gap), domain="few")
    for domain, mean in (("many", 0), ("few", gap)):
        assert np.mean(np.array(router.route(rows(300, mean)).domains) == domain) > 0.85
    assert router.forget("few").route(np.concatenate([rows(1, 0), rows(1, 9 * gap)])).unknown.tolist() == [False, True]
