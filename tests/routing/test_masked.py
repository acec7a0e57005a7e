import numpy as np
import pytest

from tddi import TDDI


@pytest.mark.parametrize("length", [1, 2, 4, 12])
def test_a_routed_prediction_never_depends_on_its_hidden_token(each_preset, language, length):
    inputs = language.sample(150, "b", seed=1, length=length)[0]
    before = np.array(each_preset.predict(inputs))
    for step in range(length):
        changed = inputs.copy()
        changed[:, step] = np.random.default_rng(step).integers(45, size=len(inputs))
        after = np.array(each_preset.predict(changed, routing=each_preset.route(changed)))
        assert (after[:, step] == before[:, step]).all()


def test_each_step_gets_the_context_of_its_masked_sequence(model, language):
    inputs = language.sample(100, "b", seed=1, length=5)[0]
    masked = np.where(np.eye(5, dtype=bool), 99, inputs[:, None]).reshape(-1, 5)
    terms = np.add(*model.terms(masked)).reshape(100, 5, 5, 3)
    winners = (terms * ~np.eye(5, dtype=bool)[..., None]).sum(2).argmin(2)
    by_context = np.array([model.predict(inputs, domain=name) for name in model.contexts])
    assert np.mean(model.predict(inputs) == np.take_along_axis(by_context, winners[None], 0)[0]) > 0.99


def test_a_hidden_frame_does_not_choose_its_own_context(quick):
    frames, model = np.random.default_rng(0).normal(size=(60, 4, 1)), TDDI(width=4, training=quick, mask_current=True)
    for name, level in (("low", 0), ("high", 3)):
        model.learn(frames + level, np.full((60, 4), name), domain=name)
    frames[:, 2] = 30
    assert np.add(*model.terms(frames)).reshape(60, 4, 2).sum(1).argmin(1).mean() > 0.5
    assert np.mean(np.array(model.predict(frames))[:, 2] == "low") > 0.9
