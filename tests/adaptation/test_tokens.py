"""Adapting ids and text. The true renumbering and the true targets are known, and the model is shown neither."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest

from tddi import TDDI, DomainRouter, Training
from tddi.adaptation.request import AdaptationError

SIZE = 60
QUICK = Training(pretrain_steps=100, learn_steps=40, center_units=48, action_units=48)
TAGS = np.random.default_rng(1).integers(4, size=SIZE)

pytestmark = pytest.mark.filterwarnings("ignore:context '")


def sample(count, seed, language=0):
    """A Markov chain in which each token has three successors, and some tokens are much commoner than others."""
    grammar, rng = np.random.default_rng(language), np.random.default_rng([seed, 1])
    shares = 1 / np.arange(5, SIZE + 5)
    successors = np.array([grammar.choice(SIZE, 3, False, shares / shares.sum()) for _ in range(SIZE)])
    steps = [rng.integers(SIZE, size=count)]
    while len(steps) < 10:
        steps.append(successors[steps[-1], rng.choice(3, count, p=[0.7, 0.2, 0.1])])
    return np.stack(steps, axis=1)


def renumbered(rows, seed=0):
    return np.random.default_rng(seed).permutation(SIZE)[rows]


def spelled(rows, prefix):
    return [[f"{prefix}{chr(97 + token // 26)}{chr(97 + token % 26)}" for token in row] for row in rows]


def accuracy(model, inputs, targets, domain=None):
    return np.mean(np.array(model.predict(inputs, domain=domain)) == np.array(targets))


def adaptation(model, name):
    return model._snapshot.contexts[name].adaptation


TRAIN, NEW, TEST = sample(1000, 0), sample(600, 1), sample(200, 2)
NOISE = np.random.default_rng(3).integers(SIZE, size=(600, 10))


@pytest.fixture(scope="module")
def pretrained():
    return TDDI(width=16, mask_current=True, training=QUICK).pretrain(TRAIN, TRAIN)


@pytest.fixture(scope="module")
def trained_cloze(pretrained):
    return copy.copy(pretrained).learn(TRAIN, TRAIN, domain="known")


@pytest.fixture
def cloze(trained_cloze):
    return copy.copy(trained_cloze)


@pytest.fixture(scope="module")
def trained_tagger():
    return TDDI(width=8, training=QUICK).learn(spelled(TRAIN, "a"), TAGS[TRAIN], domain="known")


@pytest.fixture
def tagger(trained_tagger):
    return copy.copy(trained_tagger)


def test_a_renumbered_domain_is_routed_and_answered_as_well_as_its_source(cloze):
    before = cloze.predict(TEST, domain="known")
    cloze.adapt(renumbered(NEW), domain="new")
    assert accuracy(cloze, renumbered(TEST), before, "new") > 0.98
    assert cloze.predict(TEST, domain="known") == before
    assert set(cloze.route(renumbered(TEST)).domains) == {"new"}
    assert set(cloze.route(TEST).domains) == {"known"}
    assert cloze.route(renumbered(TEST)).unknown.mean() < 0.05
    assert cloze.route(renumbered(TEST, seed=5)).unknown.mean() > 0.9
    found = json.loads(json.dumps(adaptation(cloze, "new")))
    assert (found["like"], found["family"], found["unsettled"]) == (["known"], "renumbering", None)


def test_pretraining_alone_is_a_source_even_after_loading(pretrained, trained_cloze, tmp_path):
    pretrained.save(tmp_path / "model")
    model = TDDI.load(tmp_path / "model").adapt(renumbered(NEW), domain="new")
    assert adaptation(model, "new")["like"] == []
    assert accuracy(model, renumbered(TEST), TEST) > accuracy(trained_cloze, TEST, TEST) - 0.03


def test_a_saved_context_answers_and_goes_on_adapting_alike(cloze, tmp_path):
    cloze.adapt(renumbered(NEW[:400]), domain="new").save(tmp_path / "model")
    models = [model.adapt(renumbered(NEW[400:]), domain="new") for model in (cloze, TDDI.load(tmp_path / "model"))]
    assert models[0].predict(renumbered(TEST)) == models[1].predict(renumbered(TEST))


def test_an_early_wrong_guess_does_not_stick(cloze):
    """The first rows have two common tokens the other way round."""
    first, second = np.argsort(-np.bincount(TRAIN.ravel()))[[2, 3]]
    swap = np.arange(SIZE)
    swap[[first, second]] = second, first
    cloze.adapt(renumbered(swap[NEW[:200]]), domain="new")
    early = accuracy(cloze, renumbered(TEST), cloze.predict(TEST, domain="known"), "new")
    for rows in np.array_split(sample(1200, 4), 6):
        cloze.adapt(renumbered(rows), domain="new")
    assert early < 0.95 < accuracy(cloze, renumbered(TEST), cloze.predict(TEST, domain="known"), "new")


def test_one_more_row_is_taken_in(cloze):
    cloze.adapt(renumbered(NEW), domain="new").adapt(renumbered(TEST[:1]), domain="new")
    assert cloze._snapshot.contexts["new"].steps == NEW.size + 10


@pytest.mark.parametrize(
    "inputs",
    [NOISE, np.random.default_rng(0).permuted(NEW, axis=1), sample(600, 1, language=1), np.full((600, 10), 99)],
    ids=["noise", "shuffled", "language", "constant"],
)
def test_data_of_another_kind_is_refused_with_figures(cloze, inputs):
    with pytest.raises(AdaptationError, match=r"nats a token on [\d,]+ held-out tokens"):
        cloze.adapt(inputs, domain="new")
    assert cloze.contexts == ["known"]


def test_an_adapted_context_refuses_data_of_another_kind(cloze):
    with pytest.raises(AdaptationError):
        cloze.adapt(renumbered(NEW), domain="new").adapt(NOISE[:100], domain="new")


def test_too_little_data_is_named_as_the_cause(cloze):
    with pytest.raises(AdaptationError, match="50 tokens in 5 sequences are too few"):
        cloze.adapt(renumbered(NEW[:5]), domain="new")


def test_a_symmetric_language_is_called_unsettled():
    counting = (np.arange(600)[:, None] + np.arange(10)) % 12
    model = TDDI(width=8, mask_current=True, training=QUICK).pretrain(counting, counting)
    assert "Another map" in adaptation(model.adapt(counting + 100, domain="new"), "new")["unsettled"]


def test_the_same_vocabulary_gets_the_answers_of_its_source(tagger, tmp_path):
    inputs = [[*row, "unheard"] for row in spelled(TEST, "a")]
    tagger.adapt(spelled(NEW[:20], "a"), domain="new")
    assert adaptation(tagger, "new")["family"] == "none"
    tagger.save(tmp_path / "model")
    assert TDDI.load(tmp_path / "model").predict(inputs, domain="new") == tagger.predict(inputs, domain="known")


def test_two_swapped_tokens_are_found(tagger):
    order = np.argsort(-np.bincount(TRAIN.ravel()))
    pair = [order[0], next(token for token in order if TAGS[token] != TAGS[order[0]])]
    swap = np.arange(SIZE)
    swap[pair] = pair[::-1]
    tagger.adapt(spelled(swap[NEW], "a"), domain="new")
    assert accuracy(tagger, spelled(swap[TEST], "a"), TAGS[TEST], "new") > 0.99
    assert "2 of them to another name" in adaptation(tagger, "new")["map"]


def test_the_source_of_the_same_language_is_chosen_unless_another_is_named(tagger):
    other = sample(1000, 0, language=1)
    tagger.learn(spelled(other, "b"), TAGS[other], domain="other")
    inputs = spelled(renumbered(sample(600, 1, language=1)), "c")
    with pytest.raises(AdaptationError):
        tagger.adapt(inputs, domain="new", like="known")
    assert adaptation(tagger.adapt(inputs, domain="new"), "new")["like"] == ["other"]
    assert accuracy(tagger, inputs, TAGS[sample(600, 1, language=1)]) > 0.97


@pytest.mark.parametrize(
    "targets",
    [
        lambda rows: 1 * (TAGS[rows].mean(1) > 1.5),
        lambda rows: 50.5 + TAGS[rows],
        lambda rows: 50.5 + TAGS[rows].mean(1),
    ],
    ids=["class", "number at each token", "number"],
)
def test_other_tasks_are_answered_about_as_well_as_in_the_source(targets):
    def error(model, inputs, domain):
        return np.mean(np.square(model.predict(inputs, domain=domain) - targets(TEST))) / targets(TEST).var()

    pretrained = TDDI(width=8, training=QUICK).pretrain(TRAIN, targets(TRAIN).tolist())
    source = copy.copy(pretrained).learn(TRAIN, targets(TRAIN).tolist(), domain="known")
    for model, allowed in ((source, 1.5 * error(source, TEST, "known") + 0.1), (pretrained, 0.9)):
        assert error(model.adapt(renumbered(NEW), domain="new"), renumbered(TEST), "new") < allowed
        model.learn(renumbered(NEW[:5]), targets(NEW[:5]).tolist(), domain="new")
        assert error(model, renumbered(TEST), "new") < allowed + 0.1


def test_later_targets_overrule_the_guesses_that_they_contradict(tagger):
    tagger.adapt(spelled(NEW, "b"), domain="new")
    tags = TAGS.copy()
    for token in np.argsort(-np.bincount(TRAIN.ravel()))[[0, 9]]:
        tags[token] = (tags[token] + 1) % 4
    for rows in np.array_split(NEW[:24], 12):
        tagger.learn(spelled(rows, "b"), tags[rows], domain="new")
    assert accuracy(tagger, spelled(TEST, "b"), tags[TEST], "new") > 0.97
    assert adaptation(tagger, "new")["had_targets"]
    assert adaptation(tagger.adapt(spelled(NEW, "c"), domain="next", like="new"), "next")["like"] == ["new"]


def test_later_targets_of_another_meaning_replace_all_guesses(tagger):
    tagger.adapt(spelled(NEW, "b"), domain="new").learn(spelled(NEW[:100], "b"), 7 + TAGS[NEW[:100]], domain="new")
    assert accuracy(tagger, spelled(TEST, "b"), 7 + TAGS[TEST]) > 0.97


def test_a_window_that_cannot_be_adapted_routes_until_targets_give_it_a_head(cloze):
    foreign, test = (100 + sample(count, count, language=1) for count in (600, 200))
    cloze.observe(foreign, None, window=300).flush()
    (name,) = set(cloze.contexts) - {"known"}
    assert adaptation(cloze, name) == dict.fromkeys(("like", "family", "map", "unsettled")) | {"had_targets": False}
    assert set(cloze.route(test).domains) == {name}
    assert set(cloze.route(TEST).domains) == {"known"}
    assert cloze.route(test).unknown.mean() < 0.05 < 0.9 < cloze.route(test + 500).unknown.mean()
    cloze.learn(foreign, foreign, domain=name)
    assert accuracy(cloze, test, test) > 0.3


def test_the_paper_preset_adapts():
    model = TDDI(width=16, preset="paper", training=QUICK).pretrain(TRAIN, TRAIN).adapt(NEW, domain="same")
    model.adapt(renumbered(NEW), domain="new")
    assert accuracy(model, renumbered(TEST), model.predict(TEST, domain="same"), "new") > 0.98


def test_a_router_gives_a_renumbered_domain_the_states_that_center_knows():
    router = DomainRouter(width=16, training=QUICK).learn(sample(1300, 0), domain="known")
    router.learn(renumbered(NEW), domain="new")
    known, new = router.macro_states(TEST, domain="known"), router.macro_states(renumbered(TEST), domain="new")
    assert np.mean(np.equal(known, new)) > 0.97


@pytest.mark.parametrize("name", ["format_1", "format_1/tagger", "format_2/text", "format_3/cloze"])
def test_an_older_model_adapts_or_says_why_it_cannot(name):
    folder = Path(__file__).parent.parent / name
    inputs = json.loads((folder / "expected.json").read_bytes())["inputs"]
    with pytest.raises(AdaptationError, match=r"train it again|too few"):
        TDDI.load(folder).adapt(inputs, domain="new")
