"""Each method's own idea, on a case with a known answer."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from torch.nn import functional

from tddi import Training
from tddi.baselines.learners import backbone
from tddi.baselines.learners.catalogue import find
from tddi.baselines.learners.decks import Batch, Deck, encoded
from tddi.baselines.learners.features import Features
from tddi.baselines.learners.fecam import Gaussian
from tddi.baselines.learners.finetuning import pretrained_weights
from tddi.baselines.learners.gem import project
from tddi.baselines.learners.generators import FrameChain, TokenChain
from tddi.baselines.learners.method import Lesson
from tddi.baselines.learners.prompts import PromptPool
from tddi.baselines.learners.ranpac import RandomRidge
from tddi.baselines.learners.sparse import Winners
from tddi.data.sequences import Sequences


@pytest.fixture(autouse=True)
def exact_and_seeded(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(backbone, "gains_from_bfloat16", lambda device: False)


def deck_of(toy, method, stage):
    return Deck.of(toy.lesson(stage, method.setup.kind), stage, method.setup)


def plain_gradient(method, batch):
    return method.differentiate(functional.cross_entropy(method.network(batch), batch.labels)).clone()


def test_the_embedding_gets_the_gradient_that_torch_would_give():
    tokens, rows, slopes = backbone.Tokens(6, 3), torch.tensor([[1, 1], [4, 0], [1, 4]]).short(), torch.randn(3, 3)
    _, gradient = backbone.flattened(tokens)
    (tokens(rows) * slopes).sum().backward()
    table = tokens.table.detach().clone().requires_grad_()
    (table[rows.long()].sum(1) * slopes).sum().backward()
    torch.testing.assert_close(gradient, table.grad.flatten())


@pytest.mark.parametrize("name", ["finetune", "joint", "replay", "derpp", "generative", "gem", "lda", "fecam"])
def test_old_classes_are_lost_unless_something_keeps_them(name, toy):
    method = toy.taught(find(name)(toy.setup("signals", steps=40, training=Training(action_units=128))))
    assert toy.accuracy(method, 1) > 0.9
    assert toy.accuracy(method, 0) < 0.6 if name == "finetune" else toy.accuracy(method, 0) > 0.9


def test_a_window_owes_nothing_to_what_has_left_it(toy):
    method = toy.taught(find("window")(toy.setup(stages=3), window=2), 3)
    fresh = backbone.Backbone(method.setup)
    moved = (method.network.input[0].table != fresh.input[0].table).any(1)
    assert moved[1:].tolist() == [False] * 8 + [True] * 16


def test_the_fisher_is_that_computed_an_example_at_a_time(toy):
    method = toy.taught(find("ewc")(toy.setup(batch_size=6, steps=5)), 1)
    deck = Deck.of(Lesson(Sequences(np.arange(6), np.array([6])), np.zeros(6, int)), 0, method.setup)
    exact = torch.zeros_like(method.weights)
    for window in method.draw([deck]).windows:
        for label in range(4):
            example = Batch(window[None], torch.tensor([label]), [(0, 1)])
            exact += method.network(example).softmax(1)[0, label].item() * plain_gradient(method, example) ** 2 / 6
    method.fisher_batches = 250
    assert (method.fisher(deck) - exact).norm() < 0.15 * exact.norm()


def test_ewc_has_a_penalty_for_each_earlier_stage(toy):
    method, kept = find("ewc")(toy.setup(stages=3), strength=7.0), []
    for stage in (1, 2):
        before = method.stiffness.clone()
        toy.taught(method, stage)
        kept.append((method.stiffness - before, method.weights.clone()))
    method.weights += 0.1
    batch = method.draw([deck_of(toy, method, 2)])
    plain, penalty = plain_gradient(method, batch), sum(7 * fisher * (method.weights - old) for fisher, old in kept)
    method.backward(batch)
    assert penalty.norm() > 0.01 * plain.norm()
    torch.testing.assert_close(method.gradient, plain + penalty)


def test_si_credits_each_weight_with_the_fall_in_loss_along_its_path(toy):
    method, path = find("si")(toy.setup(), strength=3.0), []
    backward = method.backward
    method.backward = lambda batch: (
        path.append((method.weights.clone(), plain_gradient(method, batch))),
        backward(batch),
    )
    toy.taught(method, 1)
    places = [place for place, _ in path] + [method.weights.clone()]
    fall = sum(-slope * (after - place) for (place, slope), after in zip(path, places[1:], strict=True))
    importance = (fall / ((places[-1] - places[0]) ** 2 + 0.1)).clamp(min=0)
    torch.testing.assert_close(method.importance, importance)
    path.clear()
    toy.taught(method, 2)
    place, slope = path[-1]
    torch.testing.assert_close(method.gradient, slope + 2 * 3 * importance * (place - places[-1]))


@pytest.mark.parametrize("name", ["ewc", "si", "lwf", "ewc+replay"])
def test_a_regulariser_holds_old_answers_and_at_no_strength_does_not(name, toy):
    def drift(method):
        batch = toy.taught(method, 1).draw([deck_of(toy, method, 0)])
        before = method.network(batch).softmax(1)
        return (toy.taught(method, 2).network(batch).softmax(1) - before).abs().mean().item()

    setup = toy.setup(steps=15)
    assert drift(find(name)(setup, strength=1000.0)) < 0.7 * drift(find(name)(setup, strength=0.0))


def test_lwf_distils_among_the_old_labels(toy):
    method = toy.taught(find("lwf")(toy.setup("signals"), strength=3.0), 1)
    method.teacher = deepcopy(method.network)
    method.weights *= 0.7
    batch = method.draw([deck_of(toy, method, 1)])
    now, before = method.network(batch), method.teacher(batch)
    distilled = -((before[:, :2] / 2).softmax(1) * (now[:, :2] / 2).log_softmax(1)).sum(1).mean()
    torch.testing.assert_close(method.loss(batch), functional.cross_entropy(now, batch.labels) + 3 * distilled)


def test_a_reservoir_follows_the_sizes_of_the_stages_and_an_episodic_memory_does_not(toy):
    held = {}
    for name in ("replay", "agem"):
        method = find(name)(toy.setup(steps=1, memory=200))
        for stage, count in enumerate((1500, 500)):
            method.learn(toy.lesson(stage, count=count))
        held[name] = [len(deck.lesson.inputs) for deck in method.memory]
    assert held["agem"] == [100, 100]
    assert sum(held["replay"]) == 200
    assert 130 < held["replay"][0] < 170


def test_generators_recover_the_chains_that_made_their_data():
    rng = np.random.default_rng(0)
    tokens = TokenChain(Sequences(np.array([5, 6, 7] * 3 + [5, 8])[:, None], np.array([3, 3, 3, 2]))).sample(3000, rng)
    drawn = [tuple(sequence[:, 0]) for sequence in tokens]
    assert set(drawn) == {(5, 6, 7), (5, 8)}
    assert drawn.count((5, 8)) / len(drawn) == pytest.approx(0.25, abs=0.05)
    frames = rng.normal(size=(100, 50))
    for step in range(1, 50):
        frames[:, step] = 0.8 * frames[:, step - 1] + 0.6 * frames[:, step]
    dreamt = FrameChain(Sequences(3 + frames.reshape(-1, 1), np.full(100, 50))).sample(5000, rng).values.reshape(-1, 50)
    memory = np.corrcoef(dreamt[:, 1:].ravel(), dreamt[:, :-1].ravel())[0, 1]
    assert (dreamt.mean(), dreamt.std(), memory) == pytest.approx((3, 1, 0.8), abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_gem_finds_the_nearest_gradient_that_harms_no_memory(seed):
    rng = np.random.default_rng(seed)
    references, wanted = rng.normal(size=(4, 9)), rng.normal(size=9)
    rule = {"type": "ineq", "fun": lambda gradient: references @ gradient}
    nearest = minimize(lambda gradient: np.square(gradient - wanted).sum(), wanted, constraints=rule).x
    gradient, rows = torch.tensor(wanted), torch.tensor(references)
    project(gradient, rows, rows @ rows.T, margin=0)
    np.testing.assert_allclose(gradient, nearest, atol=5e-3)


def test_gem_adds_at_least_its_margin():
    gradient = torch.tensor([-1.0, 1.0, 1.0])
    project(gradient, torch.eye(3)[:2], torch.eye(2), margin=0.5)
    assert gradient.tolist() == pytest.approx([0, 1.5, 1], abs=1e-3)


def test_agem_removes_the_opposing_part_and_no_more(toy):
    method = toy.taught(find("agem")(toy.setup()), 1)
    remembered = method.draw(method.memory)
    method.draw = lambda decks: remembered
    opposed = Batch(remembered.windows, (remembered.labels + 1) % 4, remembered.runs)
    reference, wanted = plain_gradient(method, remembered), plain_gradient(method, opposed)
    assert reference @ wanted < 0
    method.backward(opposed)
    torch.testing.assert_close(method.gradient, wanted - reference * (reference @ wanted) / (reference @ reference))
    method.backward(remembered)
    torch.testing.assert_close(method.gradient, reference)


def test_a_later_stage_leaves_an_earlier_head_alone(toy):
    method = toy.taught(find("multihead")(toy.setup()), 1)
    first, second = (head.weight.clone() for head in method.network.heads)
    toy.taught(method, 2)
    assert torch.equal(method.network.heads[0].weight, first)
    assert not torch.equal(method.network.heads[1].weight, second)


def test_a_column_never_changes_and_the_next_reads_it(toy):
    method = toy.taught(find("progressive")(toy.setup()), 1)
    inputs = encoded(toy.lesson(0).inputs, method.setup)
    before = method.networks[0].read(inputs)
    first, second = toy.taught(method, 2).networks
    assert np.array_equal(first.read(inputs), before)
    informed = second.read(inputs)
    first.input[0].table.data.neg_()
    assert not np.allclose(second.read(inputs), informed)


def test_only_the_strongest_units_pass_until_a_boost_lifts_another():
    winners, activity = Winners(4, 0.5, boost=1.0).eval(), torch.tensor([[4.0, 1.0, 3.0, 2.5]])
    assert winners(activity).tolist() == [[4, 0, 3, 0]]
    assert any(winners.train()(activity).tolist() == [[4, 0, 0, 2.5]] for _ in range(10))


@pytest.mark.parametrize(("name", "body_learns"), [("cwr", False), ("cwr_plus", False), ("ar1", True)])
def test_new_classes_leave_the_rows_of_old_ones_alone(name, body_learns, toy):
    method = toy.taught(find(name)(toy.setup("signals")), 1)
    head, body = method.network.heads[0].weight, method.network.action[0].weight
    rows, before = head[:2].clone(), body.clone()
    toy.taught(method, 2)
    assert torch.equal(head[:2], rows)
    assert torch.equal(body, before) != body_learns
    assert (abs(head[2:].mean()) < 1e-6) == (name != "cwr")
    if body_learns:
        assert 0 < method.importance.max() <= method.ceiling


def test_cwr_averages_the_scaled_rows_of_a_class_that_returns(toy):
    method, values = find("cwr")(toy.setup(), scale=2.0), iter([1.0, 4.0])
    method.fit = lambda *_: method.head[0].fill_(next(values))
    assert toy.taught(method).head[0].unique().tolist() == [(1 + 2 * 4) / 2]


def test_a_centroid_with_decay_follows_a_change_of_labels(toy):
    lesson, kept = toy.lesson(0, "signals", count=60), {}
    for decay in (1.0, 0.5):
        method = find("centroid")(toy.setup("signals"), decay=decay)
        method.learn(lesson)
        method.learn(Lesson(lesson.inputs, 1 - lesson.labels, True).select(np.arange(20)))
        kept[decay] = toy.accuracy(method, 0)
    assert kept == {1.0: 1, 0.5: 0}


def test_a_query_takes_the_prompts_of_its_nearest_keys_and_pulls_only_those():
    pool = PromptPool(prompts=3, length=2, chosen=1, size=3)
    pool.keys.data = torch.eye(3)
    prompts, distance = pool(torch.tensor([[0.0, 0.6, 0.8]]))
    distance.backward()
    assert torch.equal(prompts[0], pool.prompts[2])
    assert distance.item() == pytest.approx(0.2)
    assert pool.keys.grad.any(1).tolist() == [False, False, True]


def test_prompts_learn_labels_of_sequences_and_the_transformer_does_not(toy, transformer):
    method = find("l2p")(
        replace(toy.setup("text", batch_size=200, steps=None), per_sequence=True),
        model=transformer,
        rate=0.01,
        most_steps=30,
    )
    frozen, prompts = deepcopy(method.encoder.state_dict()), method.pool.prompts.clone()
    inputs = Sequences.join([toy.lesson(stage, "text").inputs for stage in (0, 1)])
    method.learn(Lesson(inputs, np.repeat([0, 1], 40), True))
    assert np.mean(method.predict(inputs, None) == np.repeat([0, 1], 40)) > 0.8
    assert all(torch.equal(weights, frozen[name]) for name, weights in method.encoder.state_dict().items())
    assert not torch.equal(method.pool.prompts, prompts)


def test_derpp_keeps_the_logits_of_random_steps_and_is_drawn_back_to_them(toy):
    method, path = find("derpp")(toy.setup("signals", steps=5), alpha=0.3, beta=0.7), []
    backward = method.backward
    method.backward = lambda batch: (
        path.append(method.network.scores(method.candidates.lesson.inputs, 0)),
        backward(batch),
    )
    (method.candidates,) = toy.taught(method, 1).memory
    matches = np.isclose(path, method.candidates.logits, atol=1e-5).all(2)
    assert matches.any(0).all()
    assert len(set(matches.argmax(0))) > 2
    stored, new = method.draw(method.memory), method.draw([deck_of(toy, method, 1)])
    method.weights *= 0.8
    drift = (method.network(stored) - stored.logits).square().mean()
    wanted = method.differentiate(method.loss(new) + 0.3 * drift + 0.7 * method.loss(stored)).clone()
    method.draw = lambda *_: stored
    method.backward(new)
    torch.testing.assert_close(method.gradient, wanted)


def test_ranpac_in_batches_is_one_ridge_regression_on_the_labels_it_has_met():
    rng = np.random.default_rng(0)
    features, projection, labels = rng.normal(size=(90, 5)), rng.normal(size=(5, 20)), rng.choice([0, 2, 3], 90)
    ridge, hidden = RandomRidge(projection, 5, 0.1), np.maximum(features @ projection, 0)
    for rows in (labels == 0, labels > 0):
        ridge.learn(features[rows], labels[rows])
        answers = ridge.predict(features)
    exact = Ridge(0.1 * np.square(hidden).sum(0).mean(), fit_intercept=False).fit(hidden, labels[:, None] == [0, 2, 3])
    np.testing.assert_allclose(ridge.weights, exact.coef_.T, atol=1e-5)
    assert answers.tolist() == np.array([0, 2, 3])[exact.predict(hidden).argmax(1)].tolist()


@pytest.mark.parametrize("count", [4, 50])
def test_fecam_measures_under_the_shrunk_correlation_matrix(count):
    rng, gaussian = np.random.default_rng(count), Gaussian(9, rank=9)
    vectors, others = 2 + rng.normal(size=(count, 9)) @ rng.normal(size=(9, 9)), rng.normal(size=(5, 9))
    for part in (vectors[:1], vectors[1:]):
        gaussian.add(part)
    shrunk = np.cov(vectors.T) + 0.5 * vectors.var(0, ddof=1).mean() * np.eye(9)
    correlation, shifts = shrunk / np.sqrt(np.outer(shrunk.diagonal(), shrunk.diagonal())), others - vectors.mean(0)
    exact = (shifts @ np.linalg.inv(correlation) * shifts).sum(1)
    np.testing.assert_allclose(gaussian.distances(others, 0.5), exact, rtol=1e-4)


def test_frozen_features_hold_a_signal_itself_at_any_length(toy):
    setup, values = toy.setup("signals"), np.arange(24, dtype=np.float32).reshape(6, 4)
    first = Sequences(values, np.array([3, 3]))
    features = Features(backbone.Backbone(setup), setup, first, per_sequence=True, raw=1.0)
    slow = Sequences(values.repeat(2, axis=0), np.array([6, 6]))
    for inputs in (first, slow):
        np.testing.assert_allclose(features(inputs)[:, -12:], values.reshape(2, 12) / np.sqrt(4324 / 2), rtol=1e-5)


def test_the_gate_tells_apart_stages_whose_labels_disagree(toy):
    method, lessons = find("expert_gate")(toy.setup(), units=4), [toy.lesson(stage) for stage in (0, 1)]
    method.learn(lessons[0])
    method.learn(replace(lessons[1], labels=3 - lessons[1].labels))
    mixed = Sequences.join([lessons[1].inputs, lessons[0].inputs])
    assert np.mean(method.predict(mixed, None) == np.append(3 - lessons[1].labels, lessons[0].labels)) > 0.95


@pytest.mark.parametrize("name", ["lookup", "closed_form"])
def test_what_pretraining_taught_is_read_through_a_new_permutation_without_the_hidden_word(name, toy):
    words = (np.arange(160)[:, None] + np.arange(6)).ravel() % 8
    pretraining = Lesson(Sequences(words, np.full(160, 6)), words)
    training = Training(pretrain_steps=1, action_units=32)
    setup = replace(toy.setup(steps=1), labels=8, pretraining=pretraining, training=training)
    method = find(name)(replace(setup, start=pretrained_weights(setup, pretraining)))
    ids = 8 + np.random.default_rng(0).permutation(8)
    # Each word alone, so that the stage teaches nothing of their order.
    method.learn(Lesson(Sequences(ids, np.ones(8, int)), np.arange(8)))
    inputs = pretraining.inputs.holding(ids[words])
    answers = method.predict(inputs, 0)
    assert np.mean(answers == words) > 0.9
    inputs.values[2::6] = ids[0]
    assert method.predict(inputs, 0)[2::6].tolist() == answers[2::6].tolist()


def test_a_missing_value_reads_as_the_mean_of_its_channel(toy):
    setup = replace(toy.setup("signals"), scale=np.array([[5.0, 1.0], [2.0, 1.0]]))
    assert encoded(Sequences(np.array([[np.nan, 3.0]]), np.array([1])), setup).values.tolist() == [[0, 2]]
