"""What is unknown, from few examples, in calls of any size, and after `calibrate`."""

import base64
import copy

import numpy as np
import pytest
from sklearn.metrics import log_loss

from tddi import DomainRouter, load
from tddi.data.copies import NONE, fingerprints
from tddi.data.sequences import Sequences
from tddi.statistics.tail import Tail
from tddi.studies.metrics import auroc
from tests.samples import bumps, requests, table_rows


def embeddings(kind, count, seed=0):
    centre = np.random.default_rng(kind).normal(size=64)
    rows = centre + np.random.default_rng([seed, kind, 1]).normal(size=(count, 64))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True))[:, None]


def learned(make, domains, count, call=None):
    router = DomainRouter()
    for domain in range(domains):
        rows = make(domain, count)
        for start in range(0, count, call or count):
            router.learn(rows[start:][:call], domain=str(domain))
    return router


def fresh(make, domains, count=200):
    return [row for domain in range(domains) for row in make(domain, count, seed=1)]


@pytest.fixture(scope="module")
def intents():
    return learned(requests, 20, 20)


FOREIGN = [
    "Здравствуйте",
    "今天天气很好",
    "zzxqw vvrts wwyzq",
    "🙂 🚀 🎉 ✓ ♞ ☂",
    "QUJD" * 2500,
    base64.b64encode(bytes(range(90))).decode(),
]


@pytest.mark.parametrize("count", [4, 30, 1000])
def test_the_limit_holds_on_average_however_few_scores_there_are(count):
    rng = np.random.default_rng(0)
    tails = [Tail(rng.exponential(size=count)) for _ in range(2000)]
    assert np.mean([np.exp(-tail.limit(0.01)) for tail in tails]) == pytest.approx(0.01, rel=0.25)
    assert [tails[0].p_values(np.array(tails[0].limit(rate))) for rate in (0.001, 0.3)] == pytest.approx([0.001, 0.3])


@pytest.mark.parametrize("make", [requests, bumps, embeddings])
@pytest.mark.parametrize(("domains", "call"), [(1, None), (2, 7)])
def test_a_hundred_examples_keep_the_stated_rate_and_catch_the_foreign(make, domains, call):
    router = learned(make, domains, 100 // domains, call)
    router.false_alarm_rate = 0.05
    assert router.route(fresh(make, domains)).unknown.mean() <= 0.1
    assert router.route(FOREIGN if make is requests else -make(0, 20, seed=1)).unknown.all()


def test_new_topics_stand_out_among_small_contexts(intents):
    known, outside = intents.route(fresh(requests, 20, 30)), intents.route(requests(22, 100) + requests(23, 100))
    assert auroc(known.novelty, outside.novelty) > 0.95
    assert outside.unknown.mean() > 0.2 > 0.02 > known.unknown.mean()
    assert known.unknown.tolist() == (known.p_values < 0.01).tolist()


def test_typing_is_no_novelty_but_other_scripts_and_blobs_are(intents):
    assert intents.route([f"{text.capitalize()}?" for text in fresh(requests, 20, 30)]).unknown.mean() < 0.02
    assert intents.route(FOREIGN).unknown.all()
    assert not intents.route(["", "?"]).unknown.any()
    assert not DomainRouter().learn(list("?!.,;:()[]{}-/"), domain="marks").route(["?"]).judged.any()


@pytest.mark.parametrize("rows", [1, 10])
def test_a_small_context_does_not_switch_unknown_off(rows):
    router = learned(requests, 2, 300).learn(requests(5, rows), domain="small")
    assert router.route(FOREIGN).unknown.all()
    assert router.route(requests(5, 200, seed=1)).unknown.mean() < (0.1 if rows > 1 else 1)


@pytest.mark.parametrize("call", [None, 100])
@pytest.mark.parametrize("make", [requests, embeddings])
def test_copies_and_near_copies_count_once(make, call):
    rng, rows = np.random.default_rng(0), make(0, 100)
    if make is requests:
        rows = [text + ending for ending in ("", "!", " ok", "", " thanks") for text in rows]
    else:
        rows = np.concatenate([rows + 1e-4 * rng.normal(size=rows.shape) for _ in range(5)])
    router = learned(lambda *_: rows, 1, 500, call)
    assert 50 < router.describe()["unknown"]["trials"] < 150
    assert router.route(make(0, 500, seed=1)).unknown.mean() < 0.03


@pytest.mark.parametrize("alphabet", [2, 4, 1000])
def test_distinct_sequences_are_no_copies_over_any_alphabet(alphabet):
    ids = np.random.default_rng(0).integers(alphabet, size=(50, 60))
    prints = fingerprints(Sequences(np.concatenate([*ids, ids[7]]), np.full(51, 60)))
    assert prints.originals().tolist() == [*range(50), 7]
    assert prints.among(prints.select(np.arange(10)).added_to(NONE)).tolist() == [True] * 10 + [False] * 40 + [True]


def test_broken_signals_and_faint_embeddings_are_unknown_but_a_central_table_row_is_not():
    signals, rows = bumps(0, 20, seed=1), embeddings(0, 20, seed=1)
    router = learned(bumps, 2, 40)
    for broken in (10 * signals, signals / 100, 0 * signals + 0.1):
        assert router.route(broken).unknown.all()
    assert learned(embeddings, 3, 30).route(rows / 10).unknown.all()
    assert not learned(table_rows, 2, 50).route(np.zeros((1, 1, 6))).unknown.any()


def test_long_strings_without_spaces_are_read_whole():
    def dna(kind, count, seed=0):
        shares = np.roll([0.3, 0.3, 0.2, 0.2], 2 * kind)
        return list(map("".join, np.random.default_rng([seed, kind]).choice(list("GCAT"), (count, 300), p=shares)))

    routing = learned(dna, 2, 50).route(fresh(dna, 2, 50))
    assert np.mean(np.array(routing.domains) == np.repeat(["0", "1"], 50)) > 0.95
    assert routing.unknown.mean() < 0.06


def test_a_model_says_when_it_has_too_little_to_judge():
    router = learned(requests, 1, 4)
    routing = router.route(FOREIGN)
    assert not routing.judged.any() and not routing.unknown.any()
    assert router.describe()["unknown"] == {"can_judge": False, "trials": 4}
    assert router.learn(requests(1, 30), domain="1").route(FOREIGN).judged.all()


def test_the_rate_can_change_at_any_time_and_is_saved(intents, tmp_path):
    router, inputs = copy.copy(intents), fresh(requests, 20, 50)
    router.false_alarm_rate = 0.2
    router.save(tmp_path)
    assert 0.05 < load(tmp_path).route(inputs).unknown.mean() < 0.3
    assert intents.route(inputs).unknown.mean() < 0.02
    with pytest.raises(ValueError, match="false_alarm_rate must be"):
        router.false_alarm_rate = 1


def test_forgetting_far_rivals_raises_no_false_alarms():
    router = DomainRouter()
    for name, letters in zip("xyz", ["абвгдежзийклмноп", "αβγδεζηθικλμνξοπ", "աբգդեզէըթժիլխծկհ"], strict=True):
        router.learn(
            [text.translate(str.maketrans("abcdefghijklmnop", letters)) for text in requests(0, 50)], domain=name
        )
    for domain in range(3):
        router.learn(requests(domain, 100), domain=str(domain))
    assert router.forget("x").forget("y").forget("z").route(fresh(requests, 3)).unknown.mean() < 0.03


def noisy(count, seed):
    """Requests with words that the router has never met, and a fifth of them under the wrong domain."""
    rng, domains = np.random.default_rng(seed), np.arange(20).repeat(count)
    texts = [text for domain in range(20) for text in requests(domain, count, seed)]
    inputs = [f"{text} {''.join(rng.choice(list('qrstuvwxyz'), 9))}" for text in texts]
    return inputs, [str(own) for own in np.where(rng.random(len(domains)) < 0.2, (domains + 1) % 20, domains)]


def test_calibrate_sets_the_limit_and_the_temperature_and_learns_nothing(intents, tmp_path):
    inputs, domains = noisy(30, seed=2)
    copy.copy(intents).calibrate(*noisy(20, seed=3)).save(tmp_path)
    before, after = intents.route(inputs), load(tmp_path).route(inputs)
    assert before.unknown.mean() > 0.2 > 0.025 > after.unknown.mean()
    np.testing.assert_allclose(after.discrepancy, before.discrepancy, rtol=1e-6)
    losses = [log_loss(list(map(int, domains)), own.probabilities) for own in (before, after)]
    assert losses[1] < 0.8 * losses[0]


def test_unknown_examples_choose_the_signs_that_find_them(intents):
    def garbled(seed):
        return [f"{text} qz" for domain in range(20) for text in requests(domain, 5, seed)]

    validation, known = (fresh(requests, 20, 15), np.arange(20).repeat(15).astype(str)), fresh(requests, 20, 40)[::-2]
    plain, told = (copy.copy(intents).calibrate(*validation, unknown=own) for own in (None, garbled(2)))
    plain, told = (auroc(own.route(known).novelty, own.route(garbled(3)).novelty) for own in (plain, told))
    assert told > plain + 0.03


@pytest.mark.parametrize(
    ("inputs", "domains", "message"),
    [
        (requests(0, 20), ["0"] * 20, "has not learned, but only 0 of the 20"),
        (requests(0, 20, seed=1), ["0"] * 19, "20 inputs, but 19 domains"),
        (requests(0, 20, seed=1), ["nobody"] * 20, "no context is named 'nobody'"),
        ([], [], "inputs holds no tokens"),
    ],
)
def test_calibrate_names_what_is_wrong(intents, inputs, domains, message):
    with pytest.raises(ValueError, match=message):
        copy.copy(intents).calibrate(inputs, domains)
