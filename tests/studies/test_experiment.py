import json
import re
from dataclasses import asdict

import numpy as np
import pytest

import tddi
from tddi.data.sequences import Sequences
from tddi.studies.metrics import auroc, calibration_error, choices_by_tokens_seen, forgetting
from tddi.studies.reading import make_benchmark
from tddi.studies.recipes.corpus import Corpus
from tddi.studies.settings import ExperimentSettings

SMALL = {"width": 16, "domains": 3, "test_sentences": 200, "shift": "frequency-matched"}


@pytest.fixture(scope="module")
def run(tmp_path_factory, quick):
    out = tmp_path_factory.mktemp("run")
    return tddi.experiment(out=out, training=quick, target_free=True, **SMALL), out


def test_word_order_decides_and_nothing_is_forgotten(run):
    results, out = run
    metrics = results["metrics"]
    assert json.loads((out / "results.json").read_text()) == results
    assert max(metrics["error_sequence"], metrics["error_sequence_top_down"]) < 0.02
    assert metrics["error_sequence_unigram"] > 0.2
    assert metrics["error_sequence_target_free"] < metrics["error_sequence_unigram"]
    assert metrics["accuracy_routed"] > 0.5
    assert metrics["contexts_changed"] == 0
    assert metrics["error_sequence"] == pytest.approx(1 - np.trace(results["confusion"]) / 600)
    assert np.allclose(results["error_by_stage"], np.triu(np.ones((3, 3)), 1), atol=0.05)
    stages = np.array(results["accuracy_by_stage"])
    assert stages[np.triu_indices(3, 1)].max() < 0.3 < stages[np.tril_indices(3)].min()


def test_it_writes_a_model_curves_and_a_self_contained_report(run):
    results, out = run
    assert tddi.TDDI.load(out / "model").contexts == results["domains"]
    assert list((out / "tensorboard").glob("events.out.tfevents.*"))
    report = (out / "report.html").read_text()
    assert report.count("<svg") == 3
    assert "The corpus is synthetic" in report
    assert not re.search(r'(src|href)="(?!#|data:)', report)


def test_a_stream_without_names_ends_in_a_context_a_domain(quick, tmp_path):
    results = tddi.experiment(out=tmp_path, training=quick, contexts=18, **SMALL)
    metrics, timeline = results["metrics"], results["timeline"]
    assert metrics["contexts_left"] == 3
    assert metrics["least_purity"] > 0.99
    assert metrics["error_sequence"] < 0.02
    assert metrics["unknown_auroc"] > 0.95
    assert len(timeline["domains"]) == 18
    assert 4 <= np.sum(np.count_nonzero(timeline["domains"], axis=1) > 1) <= 5
    assert np.array_equal(np.sum(timeline["domains"], axis=1), np.sum(timeline["contexts"], axis=1))
    assert "Timeline" in (tmp_path / "report.html").read_text()


def test_auroc_and_calibration_error_on_worked_examples():
    assert auroc(np.array([1, 2, 3, 4]), np.array([3, 5])) == (2.5 + 4) / 8
    confidence, correct = np.array([0.95, 0.95, 0.6, 0.6]), np.array([1, 1, 1, 0])
    assert calibration_error(confidence, correct) == pytest.approx((0.05 + 0.1) / 2)


def test_the_same_seed_gives_the_same_result(run, quick):
    others = {name: value for name, value in run[0]["metrics"].items() if "target_free" not in name}
    assert tddi.experiment(training=asdict(quick), **SMALL)["metrics"] == others


def test_no_recipe_is_in_two_parts():
    recipes = np.repeat(np.arange(200), 3)
    corpus = Corpus("test", True, Sequences(np.repeat(recipes + 1, 6), np.full(600, 6)), recipes)
    benchmark = make_benchmark(corpus, ExperimentSettings(domains=5))
    parts = [set(part.targets.values) for part in (benchmark.pretraining, *benchmark.trains, benchmark.tests[0])]
    assert [len(part) for part in parts] == [110, 14, 14, 14, 14, 14, 20]
    assert len(set().union(*parts)) == 200
    for train, test in zip(benchmark.trains, benchmark.tests, strict=True):
        assert set(test.targets.values) == parts[-1]
        assert np.mean(train.inputs.values == train.targets.values) < 0.2
    limited = make_benchmark(corpus, ExperimentSettings(context_tokens=20))
    assert {part.inputs.size for part in limited.trains} == {20}


def test_choices_follow_the_running_sum():
    costs = np.array([[0, 1], [3, 0], [0, 9], [2, 1]])
    choices = choices_by_tokens_seen(costs, Sequences(np.zeros(4), np.array([3, 1])))
    assert choices[[0, 1, 2, -1]].tolist() == [[0, 1], [1, 1], [0, 1], [0, 1]]


def test_forgetting_ignores_luck_before_a_domain_is_learned():
    accuracy = np.array([[0.8, 0.99, 0.0], [0.9, 0.6, 0.0], [0.5, 0.7, 0.3]])
    assert forgetting(accuracy) == pytest.approx((0.4 - 0.1) / 2)
