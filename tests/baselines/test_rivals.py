from dataclasses import replace

import numpy as np
import pytest

from tddi.baselines.features import NGrams, Signals
from tddi.baselines.tuning import search
from tddi.data.rows import Rows
from tddi.studies.natural.rivals import outcomes, rivals_for
from tddi.studies.split import Split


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
    split = Split("test", rows(40, 0), rows(15, 1))
    results = dict(outcomes(rivals_for(split, 0), split))
    assert set(results) == {"centroid", "lda", "neighbours", "prototypes", "autoencoder", "mixture", own}
    assert {name for name, outcome in results.items() if np.mean(outcome.choices != [0, 1] * 15) > 0.2} == set()


def test_test_rows_change_no_setting_and_no_other_choice():
    split = Split("test", signals(12, 0), signals(10, 1))
    other = replace(split, test=Rows([split.test.inputs[0], *(1e9 * row for row in split.test.inputs[1:])]))
    results = []
    for data in (split, other):
        rivals = {name: rival for name, rival in rivals_for(data, 0).items() if name != "autoencoder"}
        results.append([(o.setting, o.validation_error, o.choices[0]) for _, o in outcomes(rivals, data)])
    assert results[0] == results[1]
