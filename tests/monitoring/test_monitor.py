import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import tddi
from tddi import TDDI, DomainRouter, Training
from tddi.cli import main

TINY = Training(pretrain_steps=40, learn_steps=20, center_units=16, action_units=32)
HOSTILE = "=1+1 <b>$x^$\x1b[2J\N{CJK UNIFIED IDEOGRAPH-732B}"


def column(results, name):
    return [row[name] for row in results["rows"]]


def joined(*parts):
    return {"inputs": [row for part in parts for row in part[0]], "targets": [row for part in parts for row in part[1]]}


def levels(count, seed, high=0.5):
    """Short signals that sit near -1 or near 1, and which of the two."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < high).astype(int)
    return (2 * labels[:, None, None] - 1 + 0.3 * rng.normal(size=(count, 4, 2))).astype(np.float32), labels


def words(count, letters, seed):
    rng = np.random.default_rng(seed)
    return [" ".join(first + second for first, second in rng.choice(list(letters), (6, 2))) for _ in range(count)]


def genre(count, name, seed, own=0.25):
    """Sentences from one Zipf vocabulary. A share of their words is in the order of frequency of genre `name`."""
    rng = np.random.default_rng([seed, ord(name)])
    ranks = rng.zipf(1.3, (count, 10)) % 3000
    ids = np.where(rng.random(ranks.shape) < own, np.random.default_rng(ord(name)).permutation(3000)[ranks], ranks)
    return [" ".join(f"w{it}" for it in row) for row in ids]


@pytest.fixture(scope="module")
def classifier():
    return TDDI(width=8, training=TINY).learn(*levels(400, 0), domain="all")


@pytest.fixture(scope="module")
def regressor():
    inputs = levels(300, 0)[0]
    return TDDI(width=8, training=TINY).learn(inputs, inputs.mean((1, 2)).astype(float), domain="all")


@pytest.fixture(scope="module")
def router():
    router = DomainRouter(width=8, training=TINY).learn(words(200, "abcd", 0), domain="plain")
    return router.learn(words(200, "wxyz", 0), domain=HOSTILE)


def test_a_switch_of_word_order_alone_is_named_in_its_first_window(model, language):
    stream = joined(*(language.sample(50, domain, seed) for seed, domain in enumerate("aabaza", 1)))
    # The reference is the training data.
    results = tddi.monitor(model, stream, reference=joined(language.sample(200, "a")), window=50)
    assert column(results, "verdict") == ["stable", "stable", "recurring context", "stable", "new domain", "stable"]
    assert column(results, "context") == [None, None, "b", None, None, None]
    routing, row = model.route(stream["inputs"][200:250]), results["rows"][4]
    assert (row["start"], row["end"], row["drift"]) == (201, 250, True)
    assert row["unknown"] == routing.unknown.mean()
    assert row["share:c"] == routing.domains.count("c") / 50
    assert row["discrepancy"] == pytest.approx(routing.discrepancy.min(1).mean() / 12, rel=1e-4)
    assert row["accuracy"] == pytest.approx(
        np.mean(model.predict(stream["inputs"][200:250]) == np.array(stream["targets"][200:250]))
    )


def test_the_paper_preset_sees_a_switch_without_calling_anything_unknown(trained, language):
    stream = joined(*(language.sample(50, domain, seed) for seed, domain in enumerate("aabaz", 1)))
    results = tddi.monitor(trained["paper"], stream, reference=joined(language.sample(200, "a")), window=50)
    assert column(results, "drift") == [False, False, True, False, True]
    assert results["rows"][2]["context"] == "b"
    assert "discrepancy" in results["rows"][4]["alarms"]
    assert not any(column(results, "unknown"))


@pytest.mark.parametrize("reference", [words(200, "abcd", 0) + words(200, "wxyz", 0), None])
def test_a_file_of_one_window_with_an_eighth_unknown_is_a_new_domain(router, reference):
    assert not tddi.monitor(router, words(100, "abcd", 1), reference=reference)["drift"]
    results = tddi.monitor(router, words(87, "abcd", 1) + words(13, "klmn", 1), reference=reference)
    assert column(results, "verdict") == ["new domain"]


def test_close_genres_are_told_apart_against_a_small_sorted_training_file():
    router, learned = DomainRouter(width=8, training=TINY), {name: genre(200, name, 0, own=0.1) for name in "ab"}
    for name, texts in learned.items():
        router.learn(texts, domain=name)
    stream = [text for seed, name in enumerate("baab", 1) for text in genre(100, name, seed, own=0.1)]
    results = tddi.monitor(router, stream, reference=learned["a"])
    assert column(results, "context") == ["b", None, None, "b"]
    assert column(results, "drift") == [True, False, False, True]
    results = tddi.monitor(router, genre(100, "z", 5, own=0.7) + stream, reference=learned["a"] + learned["b"])
    assert column(results, "verdict") == ["new domain"] + ["stable"] * 4


def test_an_encoder_of_over_32_channels_runs_once_on_each_sequence():
    table, calls = np.random.default_rng(0).normal(size=(128, 40)).astype(np.float32), []

    def encoder(text):
        calls.append(text)
        return table[list(text.encode())] + np.random.default_rng(list(text.encode())).normal(size=(len(text), 40))

    router = DomainRouter(width=8, training=TINY, encoder=encoder).learn(words(100, "abcd", 0), domain="plain")
    calls.clear()
    stream = words(100, "abcd", 1) + words(50, "klmn", 1)
    results = tddi.monitor(router, stream, reference=words(100, "abcd", 0), window=50)
    assert column(results, "drift") == [False, False, True]
    assert "projection" in results["rows"][2]["most_moved"]
    assert len(calls) == 250


def test_a_genre_that_is_close_to_a_sorted_reference_is_caught_where_it_lasts():
    router, learned = DomainRouter(width=8, training=TINY), {name: genre(200, name, 0, own=0.1) for name in "abc"}
    for name, texts in learned.items():
        router.learn(texts, domain=name)
    # The new genre has only words that the model knows well. A few of them are commoner.
    close = [text.replace("w2 ", "w7 ").replace("w3 ", "w9 ") for text in genre(600, "a", 1, own=0)]
    mixed = [text for texts in zip(*(genre(200, name, 2, own=0.1) for name in "abc"), strict=True) for text in texts]
    reference = [text for texts in learned.values() for text in texts]
    results = tddi.monitor(router, genre(200, "b", 3, own=0.1) + close + mixed, reference=reference)
    assert ["vocabulary" in alarms for alarms in column(results, "alarms")] == [False] * 2 + [True] * 6 + [False] * 6


def set_points(count, seed, channels):
    """Noise, a constant, a switch of three settings, and the remains of a subtraction."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 4, channels))
    values[..., 1], values[..., 2] = 1 / 3, rng.choice([0.1, 2 / 3, 0.7], (count, 1), p=[0.2, 0.6, 0.2])
    values[..., 3] = values[..., 0] + 0.1 - values[..., 0] - 0.1
    return values


ROUNDINGS = [
    lambda values: values.astype(np.float32),
    lambda values: np.char.mod("%g", values).astype(float),
    lambda values: values.round(12),
]


@pytest.mark.parametrize(("channels", "move"), [(4, 0.001), (33, 5)])
def test_rounding_is_not_drift_but_a_move_of_a_constant_is(channels, move):
    router = DomainRouter(width=8, training=TINY).learn(set_points(60, 0, channels), domain="pump")
    exact, fresh = set_points(120, 1, channels), set_points(100, 2, channels)
    stream = np.concatenate([rounded(fresh) for rounded in ROUNDINGS])
    assert not tddi.monitor(router, stream, reference=exact)["drift"]
    assert not tddi.monitor(router, fresh, reference=exact.astype(np.float32))["drift"]
    fresh[..., 1] += move
    assert tddi.monitor(router, fresh, reference=exact)["drift"]


def test_rounded_targets_are_not_drift(regressor):
    inputs = levels(200, 2)[0]
    # Targets of two values lie on the edges of the fifths. The model's own answers leave no error at all.
    for targets in (np.where(inputs.mean((1, 2)) > 0, 0.1, 2 / 3), np.array(regressor.predict(inputs), float)):
        stream, reference = joined(*((inputs, rounded(targets)) for rounded in ROUNDINGS)), joined((inputs, targets))
        assert not tddi.monitor(regressor, stream, reference=reference, fresh_reference=True, window=200)["drift"]


def test_copies_are_not_drift_but_a_flood_of_one_sequence_is(router):
    rng, once, fresh = np.random.default_rng(0), words(60, "abcd", 1), words(400, "abcd", 2)
    for reference in (rng.permutation(once * 20).tolist(), once + ["aa aa"] * 40):
        assert not tddi.monitor(router, fresh, reference=reference, window=200)["drift"]
    reference = words(300, "abcd", 3)
    assert not tddi.monitor(router, np.repeat(fresh[:80], 5).tolist(), reference=reference)["drift"]
    assert tddi.monitor(router, fresh[:50] + ["aa aa"] * 50, reference=reference)["drift"]


def test_a_sequence_that_is_common_everywhere_is_no_copy(router):
    usual, stream = ([it for text in words(200, "abcd", seed) for it in (text, "aa aa")] for seed in (1, 2))
    assert not tddi.monitor(router, stream, reference=usual)["drift"]


def test_each_kind_of_drift_gets_its_verdict(classifier):
    inputs, labels = levels(100, 5)
    quiet = inputs.mean(1, keepdims=True) + 0.5 * (inputs - inputs.mean(1, keepdims=True)), labels
    stream = joined(levels(100, 2), levels(100, 3, high=0.97), (inputs, 1 - labels), (inputs, 0 * labels), quiet)
    results = tddi.monitor(classifier, stream, reference=joined(levels(600, 1)))
    assert column(results, "verdict") == ["stable", "label shift", "concept drift", "concept drift", "input drift"]
    assert results["rows"][4]["most_moved"].startswith(("spread", "change"))
    zeros = np.mean(labels == 0)
    assert [results["rows"][3][name] for name in ("accuracy", "f1")] == pytest.approx([zeros, zeros / (1 + zeros)])


def test_text_whose_words_moved_with_its_labels_is_label_shift():
    def topics(count, seed, share):
        labels = (np.random.default_rng(seed).random(count) < share).astype(int)
        return np.where(labels, words(count, "abc", seed), words(count, "xyz", seed)).tolist(), labels

    model = TDDI(width=8, training=TINY).learn(*topics(100, 0, 0.5), domain="all")
    results = tddi.monitor(model, joined(topics(300, 2, 1)), reference=joined(topics(600, 1, 0.5)), window=300)
    assert "vocabulary" in results["rows"][0]["alarms"]
    assert column(results, "verdict") == ["label shift"]


def test_a_memorised_reference_raises_no_alarm_unless_it_is_called_fresh(classifier):
    inputs, labels = levels(400, 2)
    stream = joined((inputs, labels ^ (np.random.default_rng(0).random(400) < 0.2)))
    options = {"reference": joined(levels(400, 0)), "window": 200}
    allowed = tddi.monitor(classifier, stream, **options)
    assert not allowed["drift"]
    assert "--fresh_reference" in allowed["notes"][0]
    assert set(column(tddi.monitor(classifier, stream, **options, fresh_reference=True), "verdict")) == {
        "concept drift"
    }
    assert tddi.monitor(classifier, inputs[:200], targets=1 - labels[:200], **options)["drift"]


def test_a_golden_set_with_times_scores_its_windows_by_real_targets(regressor):
    inputs, seconds = levels(900, 1)[0], np.arange(900.0)
    amounts = inputs.mean((1, 2)).astype(float)
    amounts[800:] += 3
    golden = {"inputs": inputs[::4], "targets": amounts[::4], "times": seconds[::4]}
    results = tddi.monitor(regressor, inputs[::-1], times=seconds[::-1], golden=golden, window=timedelta(seconds=100))
    assert column(results, "verdict") == ["reference"] * 3 + ["stable"] * 5 + ["concept drift"]
    assert (results["rows"][8]["start"], results["rows"][8]["end"]) == (800, 900)
    errors = regressor.predict(inputs[800::4]) - amounts[800::4]
    assert results["rows"][8]["mae"] == pytest.approx(np.abs(errors).mean())


def test_a_golden_set_without_times_is_weighted_by_the_contexts(model, language):
    right, (inputs, targets) = language.sample(40, "a", 1), language.sample(40, "b", 1)
    stream = joined(language.sample(20, "a", 2), language.sample(20, "b", 2))["inputs"]
    results = tddi.monitor(model, stream, golden=joined(right, (inputs, targets + 100)), window=20)
    accuracy = np.mean(model.predict(right[0]) == right[1])
    assert column(results, "golden_accuracy") == pytest.approx([accuracy, 0])
    assert results["golden"]["accuracy"] == pytest.approx(accuracy / 2)
    assert column(results, "verdict") == ["no reference"] * 2


def test_a_stream_that_is_new_from_its_start_is_not_its_own_excuse(router):
    assert set(column(tddi.monitor(router, words(120, "klmn", 1), window=30), "verdict")) == {"new domain"}


def test_tiny_windows_are_described_but_not_judged(router):
    days = [datetime(2024, 1, day, 12, tzinfo=UTC) for day in [1] * 3 + [2] * 20 + [5]]
    stream = words(3, "klmn", 1) + words(20, "abcd", 1) + [""]
    results = tddi.monitor(router, stream, times=days, reference=words(60, "abcd", 2))
    assert column(results, "verdict") == ["too small", "stable", "too small"]
    assert column(results, "start") == [f"2024-01-0{day}T00:00:00Z" for day in (1, 2, 5)]
    assert (results["drift"], results["rows"][0]["unknown"], results["rows"][0]["p_value"]) == (False, 1, None)


def test_each_sequence_is_routed_once(classifier, monkeypatch):
    snapshot, routed = type(classifier._snapshot), []
    route = snapshot.route
    monkeypatch.setattr(
        snapshot, "route", lambda self, rows, *rest: routed.append(len(rows)) or route(self, rows, *rest)
    )
    tddi.monitor(classifier, joined(levels(90, 1)), window=30)
    assert routed == [90]


def test_the_command_exits_with_3_and_names_stay_text(router, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    router.save("model")
    texts = [text for seed, letters in enumerate(("abcd", "wxyz", "abcd"), 1) for text in words(30, letters, seed)]
    Path("new.csv").write_text("when,text\n" + "".join(f"2024-03-0{1 + n // 30},{it}\n" for n, it in enumerate(texts)))
    Path("old.txt").write_text("\n".join(words(60, "abcd", 9)))
    command = ["monitor", "model", "new.csv", "--reference", "old.txt", "--time", "when", "--out", "out"]
    with pytest.raises(SystemExit) as status:
        main(command)
    assert status.value.code == 3
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert [row["drift"] for row in rows] == ["false", "true", "false"]
    assert rows[1]["context"].startswith("'")
    shown, page = capsys.readouterr().out, Path("out/report.html").read_text()
    assert "recurring context '=1+1 <b>" in shown
    assert "&lt;b&gt;$x^$" in page[page.index("<svg") : page.index("</svg>")]
    assert "<b>" not in page
    assert "\x1b" not in shown + page + Path("out/results.csv").read_text()
    assert not tddi.monitor("model", "new.csv", reference="old.txt", time="when", last=1)["drift"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "1h"}, "needs times"),
        ({"window": 3}, "window must be a whole number of at least 10"),
        ({"false_alarm_rate": 5}, "false_alarm_rate must be"),
        ({"reference": levels(5, 0)[0]}, "reference: a reference needs at least 30"),
        ({"reference": {"x": []}}, "reference must have 'inputs'"),
        ({"reference": ["a word"] * 40}, "reference: the model was trained on vectors"),
        ({"golden": levels(5, 0)[0]}, "golden: a golden set needs targets"),
        ({"targets": [0, 1]}, "data: inputs has 40 sequences, but targets has 2"),
    ],
)
def test_mistakes_name_their_cause(classifier, options, message):
    with pytest.raises(ValueError, match=message):
        tddi.monitor(classifier, levels(40, 1)[0], **options)
