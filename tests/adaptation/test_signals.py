"""Adapting to a signal: the faults are made here, so the true map and the true targets are known."""

import copy
import itertools
import json
import re
from unittest.mock import patch

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from tddi import TDDI, Training
from tddi.adaptation.request import AdaptationError
from tddi.adaptation.signals import reference
from tddi.adaptation.signals.families import _descended
from tddi.adaptation.signals.mixtures import Density, Mixture

BRIEF = Training(pretrain_steps=20, center_units=16, action_units=32)
CENTRES = np.array([[2.0, 0.5, -1.0], [-1.0, 2.0, 0.0], [0.5, -1.0, 3.0]])
MIXES = np.random.default_rng(5).normal(0, 0.35, (3, 3, 3))
TURN = Rotation.from_rotvec([0, 72, 96], degrees=True).as_matrix()
MIX = np.array([[0.5, 1.0, -0.7], [1.0, -0.6, 0.4], [0.6, 0.5, 1.0]])
FAULTS = {
    "none": lambda x: x,
    "gains": lambda x: x * [1, 4, 1] + [6, 0, 0],
    "rewiring": lambda x: x[..., ::-1] * [1, -1, 0.2],
    "rotation": lambda x: x @ TURN.T,
    "linear": lambda x: x @ MIX.T + 1,
}


def activities(count, seed=0, length=24):
    """Each class has its own level, and its own mix of a slow, a middling and a fast autoregression."""
    rng, classes = np.random.default_rng(seed), np.arange(count) % 3
    noise = [lfilter([(1 - a**2) ** 0.5], [1, -a], rng.normal(size=(count, 20 + length))) for a in (0.95, 0.7, 0.0)]
    return np.stack(noise, 2)[:, 20:] @ MIXES[classes] + CENTRES[classes, None], np.array(list("abc"))[classes]


def said(model, name="new"):
    return next(own["adaptation"] for own in model.describe()["contexts"] if own["name"] == name)


def accuracy(model, fault, domain="new"):
    inputs, labels = activities(30, seed=9)
    return np.mean(model.predict(fault(inputs), domain=domain) == labels)


def route_only(model, inputs):
    with patch("tddi.adaptation.signals.contexts.adapted", side_effect=AdaptationError):
        return model._adapt(inputs, "new", None, or_headless=True)


@pytest.fixture(scope="module")
def known():
    return TDDI(training=BRIEF).learn(*activities(90), domain="known")


@pytest.fixture
def model(known):
    return copy.copy(known)


@pytest.fixture(scope="module")
def turned(known):
    return copy.copy(known).adapt(FAULTS["rotation"](activities(60, seed=1)[0]), domain="new")


@pytest.mark.parametrize(
    ("family", "words"),
    [
        ("none", "the channels are read as they come"),
        ("gains", r"channel 2 reads (3\.[6-9]|4(\.[1-4])?) times too high; channel 1 is offset by (5\.\d|6(\.\d)?)"),
        ("rewiring", r"channel 1 and channel 3 are swapped; channel 2 is inverted; channel 1 reads [45].* too low"),
        ("rotation", r"channels 1 to 3 are turned by 1(1[7-9]|2[0-3]) degrees about the axis \(0.0, 0.6, 0.8\)"),
        ("linear", "the channels are mixed; .*"),
    ],
)
def test_the_fault_is_found_named_and_undone(model, family, words):
    inputs, fault = activities(60, seed=1)[0], FAULTS[family]
    adaptation = said(model.adapt(fault(inputs), domain="new"))
    assert re.fullmatch(words, adaptation.pop("map"))
    assert adaptation == {"like": ["known"], "had_targets": False, "family": family, "unsettled": None}
    matrix = model._snapshot.context("new").input_map["matrix"]
    assert np.abs(fault(inputs) @ matrix[:3, :3].T + matrix[:3, 3] - inputs).mean() < 0.15
    assert accuracy(model, fault, domain=None) == 1


def test_it_routes_saves_and_outlives_its_source(turned, known, tmp_path):
    inputs = activities(30, seed=9)[0]
    assert turned.route([*inputs, *inputs @ TURN.T]).domains == ["known"] * 30 + ["new"] * 30
    assert turned.route(10 + inputs).unknown.all()
    assert turned._snapshot.context("known") is known._snapshot.context("known")
    copy.copy(turned).forget("known").save(tmp_path)
    loaded = TDDI.load(tmp_path)
    assert said(loaded) == json.loads(json.dumps(said(turned))) | {"like": [None]}
    assert accuracy(loaded.adapt(activities(45, seed=2)[0] @ TURN.T, domain="new"), FAULTS["rotation"]) == 1


def test_small_updates_keep_the_map_and_foreign_ones_are_refused(turned):
    model, inputs = copy.copy(turned), activities(30, seed=2)[0]
    model.adapt(inputs[::3] @ TURN.T, domain="new").adapt(inputs[:1, :3] @ TURN.T, domain="new")
    assert np.array_equal(*(own._snapshot.context("new").input_map["matrix"] for own in (model, turned)))
    with pytest.raises(AdaptationError, match="neither the context's map nor its earlier data"):
        model.adapt(inputs, domain="new")


def test_more_data_improves_the_map(model):
    errors = []
    for count in (12, 150):
        model.adapt(FAULTS["gains"](activities(count, seed=count)[0]), domain="new")
        errors.append(np.abs(model._snapshot.context("new").input_map["matrix"][:3, :3] - np.diag([1, 0.25, 1])).max())
    assert errors[1] < min(errors[0], 0.05)


def test_later_targets_pass_through_the_map(turned):
    model, inputs = copy.copy(turned), activities(18, seed=3)[0]
    model.learn((inputs[::3] + 5) @ TURN.T, ["d"] * 6, domain="new")
    assert said(model) == said(turned) | {"had_targets": True}
    assert model.predict((activities(9, seed=4)[0][::3] + 5) @ TURN.T, domain="new") == ["d"] * 3
    assert accuracy(model, FAULTS["rotation"]) == 1


def test_a_like_that_is_adapted_is_what_the_map_is_relative_to(turned):
    def fault(inputs):
        return inputs @ TURN.T * [1, 1, -1]

    model = copy.copy(turned).adapt(fault(activities(60, seed=2)[0]), domain="newer", like="new")
    assert (said(model, "newer")["map"], said(model, "newer")["like"]) == ("channel 3 is inverted", ["new"])
    assert accuracy(model, fault, "newer") == 1


def test_sources_pool_their_own_labels_and_only_the_likeliest_count(monkeypatch):
    inputs, labels = activities(90)
    model = TDDI(training=BRIEF)
    for name in "abc":
        model.learn(inputs[labels == name], labels[labels == name], domain=name)
    model.learn(np.random.default_rng(0).normal(size=(6, 24, 3)), ["hiss"] * 6, domain="hiss")
    monkeypatch.setattr(reference, "_MOST_SOURCES", 3)
    model.adapt(activities(60, seed=1)[0] @ TURN.T, domain="new")
    assert said(model)["like"] == ["a", "b", "c"]
    assert accuracy(model, FAULTS["rotation"]) == 1


@pytest.mark.parametrize("kind", ["number a sequence", "number a frame", "class a frame"])
def test_every_kind_of_target_with_and_without_a_first_head(kind):
    def task(count, seed):
        inputs = activities(count, seed)[0]
        targets = inputs[..., 0] > 1 if kind == "class a frame" else 100 + inputs[..., 0]
        return inputs @ TURN.T, inputs, targets.mean(1) if kind == "number a sequence" else 1 * targets

    def error(model, inputs):
        return np.mean(np.square(np.subtract(model.predict(inputs), truth))) / truth.var()

    (faulty, clean, truth), (more, _, targets) = task(30, 9), task(60, 1)
    source = TDDI(training=BRIEF, skip_known=True).learn(*task(60, 0)[1:], domain="known")
    bar = 1.5 * error(source, clean) + 0.02
    assert error(source, faulty) > 2 * bar
    model = copy.copy(source).adapt(more, domain="new")
    assert error(model, faulty) < bar
    assert error(model.learn(more, targets, domain="new"), faulty) < bar
    model = route_only(source, more).learn(more, targets, domain="new")
    assert said(model) is None
    assert error(model, faulty) < 2 * bar


def test_a_headless_context_routes_and_can_be_adapted_later(model):
    inputs = activities(60, seed=1)[0] @ TURN.T
    route_only(route_only(model, inputs[:3]), inputs[3:30])
    assert said(model) == {"like": None, "had_targets": False, "family": None, "map": None, "unsettled": None}
    assert model.route(inputs[30:]).domains == ["new"] * 30
    assert said(model.adapt(inputs[30:], domain="new"))["family"] == "rotation"
    assert accuracy(model, FAULTS["rotation"]) == 1


def test_a_symmetric_channel_is_reported():
    def symmetric(seed):
        inputs, labels = activities(90, seed)
        inputs[..., 1] = lfilter([1], [1, -0.6], np.random.default_rng(seed + 50).normal(size=inputs.shape[:2]))
        return inputs, labels

    model = TDDI(training=BRIEF).learn(*symmetric(0), domain="known")
    model.adapt(symmetric(1)[0][..., ::-1], domain="new")
    assert said(model)["unsettled"].startswith("the data does not settle channel 2:")


def test_what_cannot_be_adapted_is_refused_with_its_cause(model):
    rng, inputs = np.random.default_rng(0), activities(45, seed=1)[0]
    noise = rng.normal(size=inputs.shape)
    for refused, cause in [
        (noise, r"earlier frames tell 0\.0\d nats"),
        (rng.permutation(inputs.reshape(-1, 3)).reshape(inputs.shape), "shuffled frames"),
        (lfilter([1], [1, -0.9], noise, axis=1), "their own linear autoregression"),
        (inputs * [1, 0, 1], "never vary: channel 2"),
        (inputs[:2], "too few frames"),
        (inputs[:, :1], "single vectors"),
    ]:
        with pytest.raises(AdaptationError, match=cause):
            model.adapt(refused, domain="new")
    assert model.contexts == ["known"]
    with pytest.raises(AdaptationError, match="nothing to adapt to"):
        model.forget("known").adapt(inputs, domain="new")


def test_a_wide_signal_with_a_constant_channel_gets_its_gains():
    def wide(seed):
        inputs, labels = activities(45, seed)
        inputs = inputs @ np.random.default_rng(0).normal(size=(3, 40))
        return (inputs + np.random.default_rng(seed).normal(0, 0.2, inputs.shape)) * (np.arange(40) > 0), labels

    model = TDDI(training=BRIEF).learn(*wide(1), domain="known")
    model.adapt(wide(2)[0] * np.where(np.arange(40) == 7, 10, 1), domain="new")
    assert re.fullmatch(r"channel 8 reads (9\.\d|10|11) times too high", said(model)["map"])


def test_the_cost_is_the_surprise_at_the_mapped_windows_and_the_gradient_is_its_slope():
    rng = np.random.default_rng(0)
    windows, matrix = rng.normal(size=(50, 2, 2)), np.array([[1.0, 0.4, 2.0], [-0.3, 0.7, -1.0], [0, 0, 1]])
    covariance = np.cov(rng.normal(size=(4, 9)))
    scatter = np.cov(windows.reshape(50, 4).T, bias=True).reshape(1, 2, 2, 2, 2)
    inputs = Mixture(np.array([50.0]), windows.mean(0)[None], scatter)
    density = Density(Mixture(np.ones(1), np.ones((1, 2, 2)), covariance.reshape(1, 2, 2, 2, 2)))
    mapped = (windows @ matrix[:2, :2].T + matrix[:2, 2]).reshape(50, 4)
    surprise = -multivariate_normal(np.ones(4), covariance).logpdf(mapped).mean() - 2 * np.log(0.82)
    cost, gradient = density.with_gradient(inputs, matrix)
    assert cost == pytest.approx(surprise / 4)
    step = 1e-7 * rng.normal(size=(3, 3)) * [[1], [1], [0]]
    assert density.cost(inputs, matrix + step) - cost == pytest.approx(np.sum(gradient * step), rel=1e-4)


def test_no_flip_or_swap_improves_on_a_descent():
    root = np.random.default_rng(0).normal(size=(25, 25))
    quadratic = (root @ root.T).reshape(5, 5, 5, 5).swapaxes(1, 2)
    order, signs = _descended(quadratic, np.arange(5), np.ones(5))
    wiring = np.eye(5)[order] * signs[:, None]
    for (i, j), flips in itertools.product(itertools.combinations(range(4), 2), itertools.product((1, -1), repeat=2)):
        other = wiring.copy()
        other[[i, j]] = wiring[[j, i]] * np.array(flips)[:, None]
        assert np.square(other.ravel() @ root).sum() >= np.square(wiring.ravel() @ root).sum()
