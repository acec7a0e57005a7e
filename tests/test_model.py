import signal

import numpy as np
import pytest
import torch
from datasets import Dataset
from torch import nn

from tddi import TDDI, Training
from tddi.method.objective import Objective


def outputs(model, inputs, domain):
    states = np.stack(model.macro_states(inputs, domain=domain))
    return states.tobytes(), model.predict(inputs, domain=domain)


def test_routes_blind_by_word_order_and_predicts(each_preset, language):
    for domain in "abc":
        inputs, targets = language.sample(200, domain, seed=1)
        assert np.mean(np.array(each_preset.route(inputs).domains) == domain) > 0.97
        assert np.mean(np.array(each_preset.predict(inputs)) == targets) > 0.7


def test_discrepancy_is_close_to_the_true_negative_log_likelihood(model, language):
    inputs, _ = language.sample(300, "b", seed=1)
    entropy = np.log(40) + 11 * np.log(2)
    assert model.route(inputs, exact=True).discrepancy[:, 1].mean() == pytest.approx(entropy, rel=0.2)


def test_learning_and_forgetting_leave_other_contexts_bit_identical(each_preset, language):
    inputs, _ = language.sample(30, "a", seed=1)
    before = outputs(each_preset, inputs, "a")
    each_preset.learn(*language.sample(100, "d"), domain="d").learn(*language.sample(50, "b", 2), domain="b")
    assert each_preset.forget("c").contexts == ["a", "b", "d"]
    assert outputs(each_preset, inputs, "a") == before


def test_changing_a_token_leaves_its_own_prediction_unchanged(each_preset, language):
    inputs, _ = language.sample(40, "a", seed=1)
    before = np.array(each_preset.predict(inputs, domain="a"))
    for step in range(inputs.shape[1]):
        changed = inputs.copy()
        changed[:, step] = (changed[:, step] + 7) % 40
        after = np.array(each_preset.predict(changed, domain="a"))
        assert (after[:, step] == before[:, step]).all()
        assert (after != before).any()


def test_the_seed_decides_the_model(model, train_cloze, language):
    inputs, _ = language.sample(20, "a", seed=1)
    assert np.array_equal(train_cloze().route(inputs).discrepancy, model.route(inputs).discrepancy)
    assert outputs(train_cloze("a", seed=1), inputs, "a")[0] != outputs(model, inputs, "a")[0]


def test_more_data_for_a_context_equals_learning_the_union(model, language):
    inputs, targets = language.sample(90, "d")
    model.learn(inputs, targets, domain="at once")
    for part in np.split(np.arange(90), [1, 30]):
        model.learn(inputs[part], targets[part], domain="in parts")
    discrepancy = model.route(language.sample(20, "d", seed=1)[0]).discrepancy
    np.testing.assert_allclose(discrepancy[:, -1], discrepancy[:, -2], rtol=1e-4)


def test_a_later_context_brings_new_ids_and_new_labels(model, language):
    def renamed(seed):
        inputs, targets = language.sample(400, "d", seed)
        return inputs + 10**12, [["odd" if label % 2 else "even" for label in row] for row in targets]

    model.learn(*renamed(0), domain="d")
    inputs, targets = renamed(1)
    assert set(model.route(inputs).domains) == {"d"}
    assert np.mean(np.array(model.predict(inputs)) == targets) > 0.75


def test_a_head_is_kept_only_where_it_helps(language, quick):
    def parity(count, domain=None):
        inputs, targets = language.sample(count, domain)
        return inputs, targets % 2

    model = TDDI(width=8, training=quick).learn(*parity(2000), domain="same")
    inputs, targets = parity(300)
    model.learn(inputs, np.roll(targets, 1, axis=1), domain="delayed")
    assert np.mean(np.array(model.predict(inputs, domain="same")) == targets) > 0.99
    assert model._snapshot.contexts["delayed"].head is not None


def test_a_label_per_sequence_comes_back_as_given(quick):
    texts = ["a fine good film", "a dull bad film", "good and fine", "bad and dull"] * 3
    model = TDDI(width=8, training=quick).learn(texts, [True, False] * 6, domain="en")
    model.learn(["un bon film", "un mauvais film"] * 3, ["007", 7] * 3, domain="fr")
    predicted = model.predict(["a Good film", "un mauvais film", "bad film", "un bon film"])
    assert [(label, type(label)) for label in predicted] == [
        (True, bool),
        (7, int),
        (False, bool),
        ("007", str),
    ]
    assert len(model.predict([""])) == 1


def test_cloze_takes_texts_as_their_own_targets(quick):
    texts = ["preheat the oven", "stir the sauce well"] * 10
    model = TDDI(width=8, mask_current=True, training=quick).learn(texts, texts, domain="en")
    assert model.predict(["stir the sauce well"]) == [["stir", "the", "sauce", "well"]]


def test_every_container_gives_the_same_result(model, language):
    inputs, _ = language.sample(5, "b", seed=1)
    column = Dataset.from_dict({"ids": inputs.tolist()})["ids"]
    for same in (inputs.tolist(), list(inputs), torch.tensor(inputs), list(torch.tensor(inputs)), column):
        assert np.array_equal(model.route(same).discrepancy, model.route(inputs).discrepancy)


def test_empty_sequences_have_a_defined_result(each_preset, language):
    inputs, targets = (part.tolist() for part in language.sample(3, "b"))
    routing = each_preset.route([[], inputs[0], []])
    assert routing.domains == ["a", "b", "a"]
    np.testing.assert_allclose(routing.probabilities[0], 1 / 3)
    assert [len(row) for row in each_preset.predict([[], inputs[0], []])] == [0, 12, 0]
    assert each_preset.route([]).discrepancy.shape == (0, 3)
    assert each_preset.predict([]) == each_preset.predict([], domain="a") == []
    assert each_preset.macro_states([[]], domain="a")[0].shape == (0, 16)
    each_preset.learn([[], *inputs], [[], *targets], domain="gaps").learn([[1]], [[1]], domain="one token")
    assert np.isfinite(each_preset.route(inputs, exact=True).discrepancy).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn([[1, 2]], [[1]], domain="x"), r"inputs\[0\] has 2 tokens, but targets\[0\] has 1"),
        (lambda m: m.learn([[1], [2]], [[1]], domain="x"), "2 sequences, but targets has 1"),
        (lambda m: m.learn([[]], [[]], domain="x"), "no tokens"),
        (lambda m: m.learn([], [], domain="x"), "no tokens"),
        (lambda m: m.learn([[1]], [1], domain="x"), "label per token"),
        (lambda m: m.learn([[1]], [[1]], domain=3), "domain must be a string"),
        (lambda m: m.route(["words"]), "trained on ids, but inputs hold text"),
        (lambda m: m.predict([[1]], domain="x"), "no context is named 'x'"),
        (lambda m: m.forget("x"), "no context is named 'x'"),
        (lambda m: m.pretrain([[1]], [[1]]), "existing contexts"),
        (lambda m: TDDI().route([[1]]), "no context yet"),
        (lambda m: TDDI().save("nowhere"), "untrained"),
        (lambda m: TDDI(width=0), "width must be"),
        (lambda m: TDDI(preset="other"), "preset must be one of default, paper"),
        (lambda m: TDDI(device="gpu"), "device must be"),
        (lambda m: TDDI(center=nn.Linear(2, 2)), "center= takes a function or a class"),
        (lambda m: Training(learning_rate=0), "learning_rate must be"),
    ],
)
def test_bad_calls_name_their_cause_and_change_nothing(model, call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call(model)
    assert model.contexts == ["a", "b", "c"]


def test_an_interrupted_learn_leaves_the_model_as_it_was(model, language, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    inputs, targets = language.sample(200, "a", seed=1)
    before = model.route(inputs).discrepancy
    handler = signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(Objective, "forward", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.learn(inputs, targets, domain="a")
    assert signal.getsignal(signal.SIGINT) is handler
    assert np.array_equal(model.route(inputs).discrepancy, before)
