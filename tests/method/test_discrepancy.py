import numpy as np
import pytest
import torch

from tddi.method import prediction
from tddi.method.terms import top_down


def ragged(seed):
    rng = np.random.default_rng(seed)
    return [rng.integers(45, size=length) for length in rng.integers(0, 20, size=30)]


@pytest.mark.parametrize("oracle", [None, "b"])
def test_top_down_matches_a_plain_loop(each_preset, oracle):
    shared, inputs = each_preset._snapshot.shared, ragged(0)
    past = len(shared.center.reach)
    states = {name: each_preset.macro_states(inputs, domain=name) for name in each_preset.contexts}
    expected = []
    for row, sequence in enumerate(inputs):
        for step in range(len(sequence)):
            history = {name: np.pad(own[row], ((past, 0), (0, 0)))[step : step + past] for name, own in states.items()}
            windows = [[*history[oracle or name], own[row][step]] for name, own in states.items()]
            abstains = sequence[step] >= 40 and each_preset.settings.preset == "default"
            windows = torch.tensor(np.array(windows), device=shared.device)
            score = shared.center.contradiction(windows)
            if memory := shared.center.memory:
                score = np.nanmean([score, memory.log_ratio(memory.codes(windows))], axis=0)
            expected.append(score * (not abstains))
    np.testing.assert_allclose(each_preset.terms(inputs, oracle=oracle)[0], expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_order_company_and_chunking_never_change_a_result(each_preset, seed, monkeypatch):
    inputs = ragged(seed)
    whole, predicted = each_preset.route(inputs, exact=True).discrepancy, each_preset.predict(inputs)
    alone = [each_preset.route([sequence], exact=True).discrepancy[0] for sequence in inputs]
    np.testing.assert_allclose(alone, whole, atol=1e-3)
    monkeypatch.setattr(each_preset._snapshot.discrepancy, "chunk_size", 7)
    monkeypatch.setattr(top_down, "_CENTER_BATCH", 5)
    monkeypatch.setattr(prediction, "_STEPS_AT_ONCE", 2)
    np.testing.assert_allclose(each_preset.route(inputs[::-1], exact=True).discrepancy[::-1], whole, atol=1e-3)
    assert each_preset.predict(inputs[::-1])[::-1] == predicted
