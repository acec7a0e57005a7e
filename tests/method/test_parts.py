import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from tddi import TDDI, DomainRouter, Training, Windowed, load


class Recurrent(nn.Module):
    def __init__(self, inputs, outputs, batch_first=True, reach=(-2, -1), gain=1):
        super().__init__()
        self.reach, self.gru = reach, nn.GRU(inputs, outputs, batch_first=batch_first)
        self.gain = nn.Parameter(torch.tensor(float(gain)))

    def forward(self, windows):
        return self.gain * self.gru(windows)[0][:, -1]


def linear(*reach):
    return lambda inputs, outputs: Windowed(reach, nn.Linear(len(reach) * inputs, outputs))


def test_every_part_can_be_replaced_and_load_asks_for_it_again(train_cloze, language, tmp_path):
    parts = {
        "processor": linear(0),
        "center": linear(-1),
        "action_model": linear(-1, 1),
        "discrepancy": lambda prediction, states: 1 - torch.cosine_similarity(prediction[:, :-1], states),
    }
    model = train_cloze("ab", **parts)
    inputs, _ = language.sample(100, "b", seed=1)
    assert model.route(inputs).domains.count("b") > 95
    top_down, _ = model.terms(inputs)
    assert 0 <= top_down.min() < top_down.max() <= 2
    model.save(tmp_path)
    assert np.array_equal(TDDI.load(tmp_path, **parts).terms(inputs)[0], top_down)
    with pytest.raises(ValueError, match="pass the same parts again"):
        TDDI.load(tmp_path)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"processor": linear(-1, 0), "action_model": linear(-1, 1)}, "would leak the hidden token"),
        ({"action_model": linear(0, 1)}, "would leak the hidden token"),
        ({"center": linear(-1, 0)}, "earlier states only"),
        ({"center": nn.Linear}, "`reach`"),
        ({"center": lambda inputs, outputs: linear(-1)(inputs, 3)}, "center must map"),
        ({"center": partial(Recurrent, batch_first=False)}, "center mixes the rows.*batch_first=True"),
        ({"processor": partial(Recurrent, batch_first=False, reach=(0,))}, "processor mixes the rows"),
        ({"action_model": partial(Recurrent, batch_first=False)}, "action_model mixes the rows"),
        ({"center": partial(Recurrent, batch_first=False, gain=0), "training": Training(4)}, "center mixes the rows"),
    ],
)
def test_parts_that_would_cheat_or_do_not_fit_are_refused(train_cloze, parts, message):
    with pytest.raises((ValueError, TypeError), match=message):
        train_cloze(**parts)


def test_frozen_weights_and_their_running_statistics_stay_as_they_are(language, quick):
    frozen = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).requires_grad_(False)
    before, made = copy.deepcopy(frozen.state_dict()), []

    def processor(inputs, outputs):
        made.append(last := nn.Linear(8, outputs))
        made.append(last.weight.detach().clone())
        return Windowed((0,), frozen, last)

    model = TDDI(width=8, training=quick, processor=processor)
    for domain in "ab":
        inputs, targets = language.sample(100, domain)
        model.learn(inputs, [[f"{domain}{label % 3}" for label in row] for row in targets], domain=domain)
    assert not torch.equal(made[0].weight, made[1])
    for layers in (frozen, *(own.processor.network.module[0] for own in model._snapshot.contexts.values())):
        assert all(torch.equal(before[name], tensor.cpu()) for name, tensor in layers.state_dict().items())


@pytest.mark.parametrize("reach", [(-2, -1, 0), (-1, 0, 1)])
@pytest.mark.parametrize("mask_current", [False, True])
def test_center_judges_word_order_through_a_processor_with_memory(train_cloze, language, reach, mask_current):
    model = train_cloze(processor=linear(*reach), mask_current=mask_current, weights={"bottom_up": 0})
    for domain in "abc":
        assert model.route(language.sample(200, domain, seed=1)[0]).domains.count(domain) > 194


def test_a_router_has_no_action_model_and_its_states_of_vectors_are_innovations(quick, tmp_path):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(200, 30, 1))
    DomainRouter(training=quick).learn(noise.cumsum(1), domain="walk").save(tmp_path)
    assert b"action_model" not in next(tmp_path.glob("*.safetensors")).read_bytes()
    states = np.stack(load(tmp_path).macro_states(noise.cumsum(1), domain="walk"))
    assert np.corrcoef(states[:, 1:].ravel(), noise[:, 1:].ravel())[0, 1] > 0.85


@pytest.mark.parametrize("kind", ["cloze", "paper", "text", "vectors"])
def test_a_default_dtype_of_float64_changes_nothing(kind, language, quick, tmp_path):
    def task(domain, seed):
        ids, targets = language.sample(150, domain, seed)
        if kind == "vectors":
            return np.random.default_rng(seed).normal(3 * ord(domain), size=(*ids.shape, 2)), targets % 2
        return (np.char.mod(f"{domain}%d", ids) if kind == "text" else ids), targets

    options = {"cloze": {"mask_current": True}, "paper": {"preset": "paper"}}.get(kind, {})
    torch.set_default_dtype(torch.float64)
    try:
        model = TDDI(width=16, training=quick, **options)
        model.learn(*task("a", 0), domain="a").learn(*task("b", 0), domain="b").save(tmp_path)
        inputs, loaded = task("b", 1)[0], load(tmp_path)
        predictions, domains = loaded.predict(inputs), loaded.route(inputs).domains
    finally:
        torch.set_default_dtype(torch.float32)
    assert domains.count("b") > 140
    assert load(tmp_path).predict(inputs) == predictions


def test_a_center_that_no_term_reads_is_not_saved(tmp_path):
    DomainRouter().learn(["a b"], domain="a").learn(["c d"], domain="c").save(tmp_path)
    assert b"center" not in next(tmp_path.glob("*.safetensors")).read_bytes()
    assert load(tmp_path).route(["d"]).domains == ["c"]
