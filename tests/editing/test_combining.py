import copy

import numpy as np
import pytest

from tddi import TDDI, DomainRouter, Tokenizer, Training
from tddi.data.sequences import Sequences
from tddi.routing.trials import hashes
from tddi.statistics.bigrams import drawn, tallied
from tddi.statistics.ngrams import LETTERS
from tests.samples import bumps, gaits, requests, table_rows

TINY = Training(pretrain_steps=5, learn_steps=5, center_units=8, action_units=8)


def router_of(data, **options):
    router = DomainRouter(**{"width": 8, "training": TINY, **options})
    for name, inputs in data.items():
        router.learn(inputs, domain=name)
    return router


def topics(numbers, count=40, seed=0):
    return {f"t{number}": requests(number, count, seed) for number in numbers}


def reloaded(model, folder):
    model.save(folder, overwrite=True)
    return type(model).load(folder)


def rivals(model, name):
    return set(model._snapshot.contexts[name].trials["rivals"].ravel().tolist()) - {0}


@pytest.fixture(scope="module")
def learned():
    return router_of(topics(range(4)))


@pytest.fixture
def router(learned):
    return copy.copy(learned)


def test_renaming_changes_nothing_but_the_name(router, learned):
    inputs = requests(0, 20, 1) + requests(9, 20, 1)
    before, after = learned.route(inputs), router.rename("t0", "first").route(inputs)
    assert after.contexts == ["first", "t1", "t2", "t3"]
    assert np.array_equal(before.probabilities, after.probabilities) and np.array_equal(before.novelty, after.novelty)
    # The trials against it have followed, so forgetting another context does not lose them.
    assert rivals(router.forget("t1"), "t3") == set(hashes(["first", "t2"]).tolist())


def test_a_merged_context_takes_the_inputs_of_its_parts_and_is_no_rival_to_itself(router):
    router.merge(["t3", "t0"], into="t2")
    assert router.contexts == ["t2", "t1"]
    assert router.describe()["contexts"][0]["steps"] == 3 * 40 * 8
    for topic, name in enumerate(["t2", "t1", "t2", "t2"]):
        assert router.route(requests(topic, 30, 1)).domains.count(name) >= 27
    assert (rivals(router, "t2"), rivals(router, "t1")) == tuple(set(hashes([name]).tolist()) for name in ("t1", "t2"))


@pytest.mark.parametrize("seed", range(3))
def test_any_sharding_gives_the_counts_of_joint_training(seed, learned):
    rng, combined = np.random.default_rng(seed), DomainRouter()
    shards = {name: rng.choice(3, 40, p=rng.dirichlet(np.ones(3))) for name in learned.contexts}
    for shard in range(3):
        data = {name: np.array(rows)[shards[name] == shard].tolist() for name, rows in topics(range(4)).items()}
        combined.extend(router_of({name: data[name] for name in rng.permutation(list(data)) if data[name]}))
    inputs = requests(1, 20, 1)
    columns = [combined.contexts.index(name) for name in learned.contexts]
    [found], [expected] = (own.terms(inputs, names=["bottom_up"]) for own in (combined, learned))
    assert np.allclose(found[:, columns], expected, atol=1e-3)
    assert combined.route(inputs).domains == learned.route(inputs).domains


def test_unknown_keeps_its_rate_after_extending_and_after_one_more_row():
    router = DomainRouter(false_alarm_rate=0.1)
    for seed in range(3):
        router.extend(router_of(topics(range(3), 60, seed)))
    known = [row for rows in topics(range(3), 200, 9).values() for row in rows]
    assert 0.04 < router.route(known).unknown.mean() < 0.18
    assert router.route(["qqq zzz www yyy xxx zwz"]).unknown.all()
    trials = router.describe()["unknown"]["trials"]
    assert router.learn(requests(0, 1, 8), domain="t0").describe()["unknown"]["trials"] >= trials


def test_left_out_costs_equal_those_of_models_without_each_gram():
    tally = LETTERS.merged(np.column_stack([np.random.default_rng(0).integers(3, size=(40, 5)), np.ones(40, int)]))
    costs = []
    for row in range(len(tally)):
        rest = tally.copy()
        rest[row, -1] -= 1
        table = dict(zip(*LETTERS.costs(rest[rest[:, -1] > 0]), strict=True))
        costs.append(sum(table.get(key, 0) for key in LETTERS.keys(tally[row, :-1])))
    assert LETTERS.left_out_cost(tally) == pytest.approx(np.average(costs, weights=tally[:, -1]))


def test_only_parts_about_the_same_things_pass_their_leads_on():
    def keeps_leads(words):
        rng = np.random.default_rng(0)
        data = {name: [" ".join(rng.choice(own.split(), 4)) for _ in range(30)] for name, own in words.items()}
        router = router_of(topics([0, 1]) | data).merge(list(words), into="both")
        return np.isfinite(router._snapshot.contexts["both"].trials["gaps"]).any()

    assert keeps_leads({"a": "red green blue pink grey", "b": "red green blue pink grey"})
    assert not keeps_leads({"a": "red green blue pink grey", "b": "cat dog owl hen fox"})


@pytest.mark.parametrize("sample", [bumps, table_rows])
def test_vectors_combine_by_rows_and_go_on_learning(sample, tmp_path):
    first = router_of({"a": sample(0, 30), "b": sample(1, 1)})
    first.extend(router_of({"b": sample(1, 30, 1), "a": sample(0, 10, 1)}, seed=1))
    frames = np.concatenate([*sample(0, 30), *sample(0, 10, 1)])
    assert np.allclose(first._snapshot.contexts["a"].processor.scale, [frames.mean(0), frames.std(0)], 0.05, 0.01)
    first = reloaded(first, tmp_path).learn(sample(1, 5, 2), domain="b")
    assert first.route(np.concatenate([sample(0, 10, 3), sample(1, 10, 3)])).domains == ["a"] * 10 + ["b"] * 10


def test_the_trials_of_merged_signals_lie_as_far_off_as_those_of_joint_training():
    def usual_distance(router):
        return router._snapshot.contexts["a"].trials["distance"].mean()

    inputs = gaits(60)[0][:, :8]
    parts = [router_of({"a": rows}) for rows in np.split(inputs, 3)]
    combined, joint = copy.copy(parts[0]).extend(parts[1]).extend(parts[2]), router_of({"a": inputs})
    assert (
        abs(usual_distance(combined) - usual_distance(joint)) < (usual_distance(parts[0]) - usual_distance(joint)) / 2
    )


def test_ids_that_differ_only_in_order_combine_across_pretrainings(language, tmp_path):
    first = router_of({"a": language.sample(60, "a")[0]})
    first.extend(router_of({name: language.sample(60, name, 1)[0] for name in "ba"}, width=12))
    first = reloaded(first, tmp_path)
    for name in "ab":
        assert first.route(language.sample(20, name, 2)[0]).domains == [name] * 20


def test_drawn_sequences_hold_the_pairs_of_their_tally():
    rng = np.random.default_rng(0)
    tally = tallied(Sequences(rng.integers(30, size=600), np.full(200, 3)))
    again = drawn(tally, rng)
    assert np.array_equal(np.bincount(again.values), np.bincount(tally[:, 1], tally[:, 2]))
    inner = {pair for row in again for pair in zip(row[:-1].tolist(), row[1:].tolist(), strict=True)}
    assert inner <= set(map(tuple, tally[:, :2].tolist())) and len(inner) > 250


def test_classifiers_of_signals_combine_across_pretrainings(tmp_path):
    inputs, labels = gaits(40)
    first = TDDI(training=TINY).learn(inputs[:2], ["x", "flat"], domain="a")
    other = TDDI(training=TINY).learn(inputs, labels, domain="b").learn(inputs, labels, domain="a")
    first, (inputs, labels) = reloaded(first.extend(other), tmp_path), gaits(20, 1)
    assert first.predict(inputs, domain="b") == other.predict(inputs, domain="b") == labels
    assert first.predict(inputs, domain="a") == labels


@pytest.mark.parametrize("per_token", [False, True])
@pytest.mark.parametrize("targets", [["x", "y", "z"], [0.5, 5.5, 10.5]])
def test_direct_heads_of_text_merge_with_their_labels(targets, per_token, tmp_path):
    texts = ["red red", "green green", "blue blue"]
    targets = [[target] * 2 for target in targets] if per_token else targets
    model = TDDI(width=8, training=TINY).learn(texts[:1] * 9, targets[:1] * 9, domain="a")
    other = copy.copy(model).learn(texts[2:] * 8, targets[2:] * 8, domain="c")
    model.learn(texts[1:2] * 7, targets[1:2] * 7, domain="b")
    found = reloaded(model.extend(other).merge(["a", "b", "c"], into="all"), tmp_path).predict(texts)
    assert found == targets if np.array(targets).dtype.kind == "U" else np.allclose(found, targets, atol=1)


def test_heads_move_between_copies_of_one_pretraining_but_do_not_merge(model, language, tmp_path):
    inputs = language.sample(20, "c", 1)[0]
    other = reloaded(model, tmp_path).forget("a").forget("b")
    assert copy.copy(model).forget("c").extend(other).predict(inputs) == model.predict(inputs)
    with pytest.raises(ValueError, match="cannot be merged: its head"):
        model.extend(other)


def test_heads_of_another_pretraining_are_refused():
    first, second = (TDDI(8, seed, training=TINY).learn(["a b"], ["x"], domain=str(seed)) for seed in range(2))
    with pytest.raises(ValueError, match="pretraining or its labels differ"):
        first.extend(second)
    assert first.contexts == ["0"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda own: own.rename("t0", "t1"), "named 't1' already"),
        (lambda own: own.rename("t9", "x"), "no context is named 't9'"),
        (lambda own: own.rename("t0", ""), "not empty"),
        (lambda own: own.merge("t0", into="x"), "one string"),
        (lambda own: own.merge([], into="x"), "nothing to merge"),
        (lambda own: own.merge(["t0", "t9"], into="x"), "no context is named 't9'"),
        (lambda own: own.extend(own), "itself"),
        (lambda own: own.extend("folder"), "tddi.load"),
        (lambda own: own.extend(DomainRouter()), "no context"),
        (lambda own: own.extend(router_of({"x": ["a"]}).observe(["b"])), "pending"),
        (lambda own: own.extend(router_of({"x": ["a"]}, tokenizer=Tokenizer())), "tokenizer"),
        (lambda own: own.extend(router_of({"x": ["a"]}, weights={"size": 0})), "weights"),
        (lambda own: own.extend(router_of({"x": bumps(0, 2)})), "inputs: this one has text"),
        (lambda own: own.extend(router_of({"x": ["a"]}, encoder=lambda text: [1.0, len(text)])), "encoder"),
    ],
)
def test_a_refused_edit_changes_nothing(router, learned, edit, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        edit(router)
    assert router._snapshot is learned._snapshot


def test_encoders_are_compared_by_their_vectors():
    def made(factor):
        return router_of({f"by {factor}": ["a", "bb"]}, encoder=lambda text: [1.0, factor * len(text)])

    assert made(1).extend(made(1).rename("by 1", "same")).contexts == ["by 1", "same"]
    with pytest.raises(ValueError, match="different encoders"):
        made(1).extend(made(2))
