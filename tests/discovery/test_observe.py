import copy
import json
from itertools import pairwise

import numpy as np
import pytest
from safetensors.numpy import load_file

from tddi import TDDI
from tddi.training.job import Runtime


@pytest.fixture(scope="module")
def pretrained(train_cloze):
    return {merge: train_cloze("", merge=merge) for merge in (True, False)}


@pytest.fixture
def blank(pretrained):
    return copy.copy(pretrained[True])


@pytest.fixture(scope="module")
def stream(language):
    def make(*runs):
        """Inputs, targets and true domains, from runs such as ("a", 100)."""
        parts = [language.sample(count, domain, seed) for seed, (domain, count) in enumerate(runs)]
        inputs, targets = (np.concatenate(side) for side in zip(*parts, strict=True))
        return inputs, targets, np.repeat(*zip(*runs, strict=True))

    return make


def learned(model, inputs, targets, domains, window):
    """The true domains that each context took, after checking that every sequence went to just one."""
    placements = []
    model.observe(inputs, targets, window=window, on_placed=placements.append).flush(on_placed=placements.append)
    assert sorted(np.concatenate([placement.arrivals for placement in placements])) == list(range(len(inputs)))
    assert model.pending == 0
    held = {}
    for placement in placements:
        held.setdefault(placement.context, set()).update(domains[placement.arrivals])
    return {name: "".join(sorted(own)) for name, own in held.items()}


@pytest.mark.parametrize("boundary", [100, 103, 150, 199])
def test_a_recurring_domain_keeps_its_context_wherever_the_boundaries_fall(blank, stream, boundary):
    data = stream(("a", boundary), ("b", 140), ("c", 110), ("a", 60), ("b", 5))
    assert learned(blank, *data, 100) == {"context-1": "a", "context-2": "b", "context-3": "c"}


def test_interleaved_domains_are_pulled_apart(blank, stream):
    data = stream(("a", 200), ("b", 150), ("c", 50))
    order = np.random.default_rng(0).permutation(400)
    assert sorted(learned(blank, *(part[order] for part in data), 200).values()) == ["a", "b", "c"]


def test_windows_strengthen_named_contexts_which_never_merge(model, stream, language):
    model.learn(*language.sample(200, "a", seed=7), domain="context-1")
    held = learned(model, *stream(("b", 100), ("d", 100)), 100)
    assert held == {"b": "b", "context-2": "d"}
    assert model.contexts == ["a", "b", "c", "context-1", "context-2"]


def test_the_same_inputs_with_other_targets_do_not_pollute_a_context(model, language):
    inputs, targets = language.sample(100, "a", seed=3)
    assert model.observe(inputs, (targets + 1) % 40, window=100).contexts == ["a", "b", "c", "context-1"]


def test_classes_of_one_domain_stay_together(language, quick):
    inputs, _ = language.sample(300, "a")
    model = TDDI(width=8, training=quick).observe(inputs, inputs[:, 0] % 2, window=100)
    assert model.contexts == ["context-1"]


def test_close_domains_are_cut_where_one_gives_way(quick):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 201) / np.sum(1 / np.arange(1, 201))
    inputs = rng.choice(200, size=(1200, 12), p=shares)
    # A third of the words are spelled otherwise from row 700 on.
    inputs[700:] += 1000 * (inputs[700:] % 3 == 1)
    placements = []
    TDDI(width=8, training=quick).observe(inputs, inputs % 5, window=1200, on_placed=placements.append)
    assert [placement.context for placement in placements] == ["context-1", "context-2"]
    assert placements[1].arrivals[0] == pytest.approx(700, abs=3)


def test_without_merging_each_window_is_a_context(pretrained, stream):
    held = learned(copy.copy(pretrained[False]), *stream(("a", 150), ("b", 100)), 100)
    assert list(held.values()) == ["a", "ab", "b"]


def test_small_windows_wait_and_nothing_is_dropped(blank, stream):
    inputs, targets, domains = stream(("a", 41), ("b", 1))
    assert copy.copy(blank).observe(inputs[:15], targets[:15], window=5).pending == 15
    assert learned(blank, inputs, targets, domains, 5) == {"context-1": "a", "context-2": "b"}


@pytest.mark.parametrize("timed", [False, True])
def test_calls_and_saves_can_cut_the_stream_anywhere(blank, stream, timed, tmp_path):
    inputs, targets, _ = stream(("a", 110), ("b", 75), ("a", 45))
    rng = np.random.default_rng(0)
    times = np.arange(230) + rng.integers(-5, 5, size=230)

    def observe(model, rows):
        window = {"times": times[rows], "window": "1min"} if timed else {"window": 60}
        return model.observe(inputs[rows], targets[rows], **window)

    whole, cut = observe(copy.copy(blank), slice(None)).flush(), blank
    for start, end in pairwise([0, 1, 1, 60, *sorted(rng.integers(60, 230, size=6)), 230]):
        observe(cut, slice(start, end)).save(tmp_path)
        cut = TDDI.load(tmp_path)
    assert cut.pending > 0
    assert cut.flush().contexts == whole.contexts == ["context-1", "context-2"]
    assert np.array_equal(cut.route(inputs, exact=True).discrepancy, whole.route(inputs, exact=True).discrepancy)
    cut.save(tmp_path)
    assert json.loads((tmp_path / "tddi.json").read_text())["pending"] is None
    assert not [name for name in load_file(next(tmp_path.glob("*.safetensors"))) if name.startswith("pending")]


def test_an_untrained_model_saves_its_open_window_and_pretrains_on_it(quick, tmp_path):
    TDDI(width=8, training=quick).observe(["good film", "", "bad film"], ["+", "+", "-"], times=[0, 1, 2]).save(
        tmp_path
    )
    model = TDDI.load(tmp_path)
    with pytest.raises(RuntimeError, match="flush"):
        model.predict(["good film"])
    with pytest.raises(TypeError, match="text"):
        model.observe([[1]], ["+"], times=[3])
    assert model.flush().predict(["good film", "bad film"]) == ["+", "-"]


def test_a_failed_call_takes_in_nothing(blank, stream, monkeypatch):
    inputs, targets, _ = stream(("a", 250))
    blank.observe(inputs[:50], targets[:50], window=100)
    calls = iter([1])
    monkeypatch.setattr(Runtime, "train", lambda *_: next(calls, None) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        blank.observe(inputs[50:], targets[50:])
    assert (blank.contexts, blank.pending) == ([], 50)


def test_known_sequences_skip_gradient_steps_but_still_count(language, quick, monkeypatch):
    inputs, targets = language.sample(900, "a")
    targets %= 3
    targets[[700, 701, 702], 0] += 1
    model = TDDI(width=8, training=quick, skip_known=True).learn(inputs[:600], targets[:600], domain="a")
    trained_on = []
    monkeypatch.setattr("tddi.method.refine._LEAST_BATCH", 1)  # so few steps would be left to the direct head
    monkeypatch.setattr(Runtime, "train", lambda _, job: trained_on.append(len(job.batches.examples)) or 0)
    model.observe(inputs[600:], targets[600:], window=300)
    assert 1 <= trained_on[0] <= 3
    assert model._snapshot.contexts["a"].processor.counts.tokens.tolist() == np.bincount(inputs.ravel()).tolist()


def test_known_real_targets_skip_gradient_steps(quick, monkeypatch):
    ids = np.random.default_rng(0).integers(5, size=(900, 4))
    targets = ids / 2
    targets[[700, 701, 702], 0] += 5
    model = TDDI(width=8, training=quick, skip_known=True).learn(ids[:600], targets[:600], domain="a")
    trained_on = []
    monkeypatch.setattr("tddi.method.refine._LEAST_BATCH", 1)  # so few steps would be left to the direct head
    monkeypatch.setattr(Runtime, "train", lambda _, job: trained_on.append(len(job.batches.examples)) or 0)
    monkeypatch.setattr("tddi.method.refine._LEAST_RATE", 0)
    model.learn(ids[600:], targets[600:], domain="a")
    assert 1 <= trained_on[0] <= 10


def test_known_vectors_bring_no_regimes_but_still_count(quick, monkeypatch):
    signs = np.random.default_rng(0).choice([-1, 1], size=400)
    frames = np.random.default_rng(1).normal(3 * signs[:, None, None], size=(400, 20, 2))
    model = TDDI(width=8, training=quick, skip_known=True).learn(frames[:200], signs[:200], domain="a")
    monkeypatch.setattr("tddi.method.vectors.grown", lambda *_: pytest.fail("the regimes were fitted again"))
    model.learn(frames[200:], signs[200:], domain="a")
    assert model.describe()["contexts"][0]["steps"] == 400 * 20
