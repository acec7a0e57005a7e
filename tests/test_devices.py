"""An accelerator gives the CPU's decisions. Without a GPU, these tests run on a pretend one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tddi import TDDI, Training
from tddi.devices import choose_device

ON_CPU = choose_device("auto").type == "cpu"
BRIEF = Training(pretrain_steps=8, learn_steps=4, center_units=16, action_units=16)


def task(kind, language, domain, seed):
    ids, targets = language.sample(60, domain, seed, length=40 if kind == "vectors" else 12)
    if kind == "vectors":
        return np.random.default_rng(seed).normal(ord(domain), size=(*ids.shape, 9)), targets[:, 0] % 2
    return (np.char.mod(f"{domain}%d", ids), targets % 5) if kind == "text" else (ids + 50 * ord(domain), targets)


@pytest.mark.skipif(ON_CPU, reason="needs a GPU")
@pytest.mark.parametrize("kind", ["text", "ids", "cloze", "paper", "vectors"])
def test_decisions_are_those_of_the_cpu(kind, language, tmp_path):
    options = {"cloze": {"mask_current": True}, "paper": {"preset": "paper"}}.get(kind, {})
    model = TDDI(width=8, training=BRIEF, **options)
    for domain, seed in (("a", 0), ("c", 0), ("a", 1)):
        model.learn(*task(kind, language, domain, seed), domain=domain)
    model.observe(*task(kind, language, "e", 0)).flush().save(tmp_path)
    inputs, on_cpu = task(kind, language, "c", 2)[0], TDDI.load(tmp_path, device="cpu")
    expected = on_cpu.route(inputs)
    for one in (model, TDDI.load(tmp_path)):
        routing = one.route(inputs)
        assert one.device.type != "cpu"
        assert (routing.domains, routing.unknown.tolist()) == (expected.domains, expected.unknown.tolist())
        assert np.mean(np.equal(one.predict(inputs), on_cpu.predict(inputs))) > 0.99
    if kind != "paper":
        assert expected.domains == ["c"] * 60
        assert model.stream().step(inputs[0][0]).domain == on_cpu.stream().step(inputs[0][0]).domain


@pytest.mark.skipif(not ON_CPU, reason="there is a device already")
def test_tensors_stay_on_their_device():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.pretend_gpu", "-p", "no:cacheprovider", __file__]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert "5 passed" in result.stdout, result.stdout
