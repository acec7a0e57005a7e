from dataclasses import replace

import numpy as np
import pytest
import torch

from tddi.baselines.features import NGrams, Signals
from tddi.baselines.joint import MiniRocket
from tddi.baselines.tuning import search
from tddi.io.layout import Rows
from tddi.studies.benchmark import Benchmark
from tddi.studies.natural.rivals import joint_rivals_for, outcomes, rivals_for


def test_ngram_counts_on_a_worked_example():
    counts = NGrams(["To be, to be", ["To", "be", ",", "to", "be"]])
    rows = np.arange(2)
    assert sorted(counts(rows, "words 1-1")[[0]].data) == [1, 1, 1, 2]
    assert sorted(counts(rows, "uncased words 1-2")[[0]].data) == [1, 1, 1, 2, 2, 2]
    assert counts(rows, "characters 2-3").sum(1).tolist() == [14 + 13] * 2
    assert np.array_equal(*counts.dense(rows, "characters 1-3"))


def test_frames_are_stacked_within_a_sequence_and_scaled_by_the_first_domain():
    signals = Signals([[[0.0], [2.0]], [[4.0], [5.0], [6.0], [7.0]]], first=np.array([0]))
    stacked = signals(np.arange(2), "frames 3")
    assert stacked.lengths.tolist() == [1, 2]
    assert stacked.values.tolist() == [[-1, -1, 1], [3, 4, 5], [4, 5, 6]]


def test_the_search_revisits_a_value_and_tries_each_setting_once():
    errors, tried = {(0, 0): 5, (1, 0): 6, (0, 1): 4, (1, 1): 3}, []

    def error(setting):
        tried.append((setting["x"], setting["y"]))
        return errors[tried[-1]]

    assert search({"x": (0, 1), "y": (0, 1)}, error) == ({"x": 1, "y": 1}, 3)
    assert sorted(tried) == sorted(errors)


def signals(count, seed):
    """Domains that differ in loudness, at a tiny scale, in sequences of 1 to 20 frames."""
    rng = np.random.default_rng(seed)
    lengths = [1, *rng.integers(10, 21, 2 * count - 1)]
    inputs = [1e-6 * rng.normal(size=(length, 2)) * (1, 8)[row % 2] for row, length in enumerate(lengths)]
    return Rows(inputs, domains=["quiet", "loud"] * count)


def ids(count, seed):
    rng = np.random.default_rng(seed)
    return Rows(
        [(rng.integers(8, size=12) + 249_990 * (row % 2)).tolist() for row in range(2 * count)],
        None,
        ["a", "b"] * count,
    )


@pytest.mark.parametrize(("rows", "own"), [(signals, "frame_mixture"), (ids, "word_bayes")])
def test_every_rival_routes_easy_domains(rows, own):
    split = Benchmark("test", rows(40, 0), rows(15, 1))
    results = dict(outcomes(rivals_for(split, 0), split))
    assert set(results) == {"centroid", "lda", "neighbours", "prototypes", "autoencoder", "mixture", own}
    assert {name for name, outcome in results.items() if np.mean(outcome.choices != [0, 1] * 15) > 0.2} == set()


def test_test_rows_change_no_setting_and_no_other_choice():
    split = Benchmark("test", signals(12, 0), signals(10, 1))
    other = replace(split, test=Rows([split.test.inputs[0], *(1e9 * row for row in split.test.inputs[1:])]))
    results = []
    for data in (split, other):
        rivals = {name: rival for name, rival in rivals_for(data, 0).items() if name != "autoencoder"}
        results.append([(o.setting, o.validation_error, o.choices[0]) for _, o in outcomes(rivals, data)])
    assert results[0] == results[1]


@pytest.mark.parametrize("rows", [signals, ids])
@pytest.mark.parametrize("count", [1, 5])
def test_rivals_are_tuned_on_five_rows_and_take_their_first_setting_on_one(rows, count):
    # No label occurs twice, so no label has an end to hold out.
    split = Benchmark("test", replace(rows(count, 0), targets=list(range(2 * count))), rows(3, 1))
    rivals = rivals_for(split, 0) | (joint_rivals_for(split, 0) if rows is ids else {})
    for name, outcome in outcomes(rivals, split):
        assert len(outcome.choices) == 6
        assert (outcome.validation_error is None) == (count == 1)
        assert count > 1 or outcome.setting == {key: values[0] for key, values in rivals[name].grid.items()}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (["walking home", "a red table"], ["tables", "walked"]),  # no word in common
        ([[1, 2, 3], [3, 2, 1]], [[2, 1], [2, 3]]),  # the same ids in another order
        ([[1111, 5], [2, 6]], [[111, 11111, 2], [22, 222, 1111]]),  # digits that mislead
    ],
)
def test_the_joint_svm_reads_characters_of_text_and_pairs_of_ids(train, test):
    split = Benchmark("test", Rows(train, None, ["a", "b"]), Rows(test))
    ((name, outcome),) = outcomes(joint_rivals_for(split, 0), split)
    assert (name, outcome.joint, outcome.choices.tolist()) == ("joint_svm", True, [1, 0])


def waves(lengths, seed):
    """Domains that differ in pitch, at a tiny scale, beside a constant channel."""
    rng, inputs = np.random.default_rng(seed), []
    for row, length in enumerate(lengths):
        wave = 1e-9 * np.sin((0.5, 2.5)[row % 2] * np.arange(length) + rng.uniform(0, 7))
        inputs.append(np.stack([wave, np.full(length, 1000.0)], axis=1))
    return Rows(inputs, domains=["low", "high"] * (len(lengths) // 2))


@pytest.mark.parametrize(("train", "test"), [(range(20, 40), [15, 15, 30, 30, 60, 60]), ([6] * 20, [6] * 6)])
def test_minirocket_reads_unequal_and_short_sequences(train, test):
    pytest.importorskip("aeon")
    split, threads = Benchmark("test", waves(train, 0), waves(test, 1)), torch.get_num_threads()
    outcome = dict(outcomes(joint_rivals_for(split, 0), split))["joint_minirocket"]
    assert outcome.choices.tolist() == [0, 1] * 3
    assert torch.get_num_threads() == threads


def test_minirocket_pads_with_the_mean_or_stretches():
    pytest.importorskip("aeon")
    for lengths, wanted in {"padded": [-1, 1, *[0] * 7], "stretched": np.linspace(-1, 1, 9)}.items():
        rocket = MiniRocket(lengths)
        rocket.learn([[[1.0, 0], [5.0, 0]], [[5.0, 0], [1.0, 0]]], np.arange(2))
        assert rocket._collection([[[1.0, 0], [5.0, 0]]])[0, 0] == pytest.approx(wanted)
