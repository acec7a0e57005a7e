import csv
import json
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from distributed import LocalCluster

import tddi
from tddi.baselines.learners import catalogue, tuning
from tddi.cli import main
from tddi.data.synthetic import synthetic_recipes
from tddi.studies import metrics
from tddi.studies.compare import rows as table

SMALL = {
    "width": 8,
    "steps": 20,
    "tune": False,
    "buckets": 1024,
    "batch_size": 64,
    "training": {"pretrain_steps": 8, "learn_steps": 4, "action_units": 32},
}
MATRIX = np.array([[0.6, 0.3, 0.1], [0.8, 0.9, 0.4], [0.5, 0.7, 0.9]])


def test_metrics_on_a_worked_example():
    assert metrics.average_accuracy(MATRIX) == pytest.approx((0.6 + 0.85 + 0.7) / 3)
    assert metrics.forgetting(MATRIX) == pytest.approx((0.3 + 0.2) / 2)
    assert metrics.backward_transfer(MATRIX) == pytest.approx((-0.1 - 0.2) / 2)
    assert metrics.forward_transfer(MATRIX, np.array([0.0, 0.1, 0.1])) == pytest.approx((0.2 + 0.3) / 2)


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    """Three domains with words of their own. The first word of a sentence says which file it is from."""
    folder, rng = tmp_path_factory.mktemp("tagged"), np.random.default_rng(0)
    for part, count in (("train", 30), ("test", 10)):
        rows = [
            {
                "tokens": [part, *(f"{domain}{n}" for n in ids)],
                "tags": ["x", *map("xy".__getitem__, ids % 2)],
                "domain": domain,
            }
            for domain in "abc"
            for ids in rng.integers(4, size=(count, 3))
        ]
        (folder / f"{part}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {"data": folder, "shift": "natural", **SMALL}


@pytest.fixture(scope="module")
def signals(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("signals") / "signals.jsonl", np.random.default_rng(0)
    frames = [(label, np.eye(4)[label] + 0.1 * rng.normal(size=(6, 4))) for label in [3, 1, 0, 2] * 30]
    rows = (
        {"features": x.tolist(), "label": label, "domain": "ab"[row // 60]} for row, (label, x) in enumerate(frames)
    )
    path.write_text("\n".join(map(json.dumps, rows)))
    return {"data": path, "shift": "natural", **SMALL}


def by_method(results):
    assert results["failures"] == {}
    return {row["method"]: row for row in results["rows"]}


def test_a_method_sees_no_test_label_and_no_stage_of_a_test(tagged, here, monkeypatch):
    lessons, questions = [], []

    @dataclass
    class Spy(tddi.Method):
        answer: int = 1
        grid: ClassVar = {"answer": (1, 0, 2)}

        def learn(self, lesson):
            lessons.append(set(lesson.inputs.words.values()))

        def predict(self, inputs, task):
            questions.append((task, [inputs.spell(keys) for keys in inputs]))
            return np.full(inputs.size, self.answer)

    monkeypatch.setitem(catalogue.BUILT_IN, "spy", Spy)
    results = tddi.compare(methods="spy", **tagged | {"tune": True})
    assert [{word[0] for word in words - {"train"}} for words in lessons] == [{"a"}, {"b"}, {"c"}] * 4
    assert [(task, {text[0] for text in texts}) for task, texts in questions] == [(None, {"train"})] * 3 + [
        (None, {"test"})
    ] * 3
    stages = [text[1][0] for text in questions[-1][1]]
    assert sum(map(str.__ne__, stages, stages[1:])) > 10
    assert results["method_settings"] == {"spy": {"answer": 0}}
    tags = [json.loads(line)["tags"] for line in (tagged["data"] / "test.jsonl").read_text().splitlines()]
    assert by_method(results)["spy"]["accuracy"] == pytest.approx(np.mean(np.array(tags) == "x"))


def test_the_command_writes_its_files_and_resumes(tmp_path, here, capsys):
    (tmp_path / "mine.txt").write_text("\n".join(text.replace("\n", " ") for text in synthetic_recipes(60)))
    options = {"data": tmp_path / "mine.txt", "out": tmp_path, "domains": 2, "test_sentences": 30, **SMALL}
    arguments = ["compare", *(f"--{name}={value}" for name, value in options.items())]
    main([*arguments, "--methods=tddi,joint,multihead,progressive", "--center=tddi.baselines.controls:StaticCenter"])
    rows = {row["method"]: row for row in csv.DictReader((tmp_path / "results.csv").read_text().splitlines())}
    assert len(rows) == 7
    assert (rows["tddi"]["blind"], rows["tddi (oracle)"]["blind"]) == ("True", "False")
    assert json.loads((tmp_path / "results.json").read_text())["method_settings"]["tddi"]["center"].endswith("Center")
    assert (rows["progressive (oracle)"]["forgetting"], rows["joint"]["forgetting"]) == ("0.0", "")
    assert [rows[f"multihead ({mode})"]["blind"] for mode in ("oracle", "routed")] == ["False", "True"]
    assert int(rows["multihead (routed)"]["parameters"]) > int(rows["multihead (oracle)"]["parameters"])
    assert here.count("router_task") == 1
    assert (tmp_path / "report.html").read_text().count("<svg") == 2
    here.clear()
    main([*arguments, "--methods=multihead,si", "--tune=true", "--method_settings={multihead: {rate: 0.005}}"])
    assert (set(here[:-1]), here[-1]) == ({"validation_task"}, "method_task")
    here.clear()
    main([*arguments, "--methods=si", f"--config={tmp_path / 'tuned.yaml'}"])
    assert here == []
    assert "multihead (routed)" in capsys.readouterr().out


def test_classes_come_in_groups_and_a_task_can_be_given(signals, here):
    results = tddi.compare(methods="finetune,tddi,ewc+replay", scenario="class", **signals)
    rows = by_method(results)
    assert results["data"]["stages"] == ["0, 1", "2, 3"]
    assert results["matrices"]["finetune"][0] == [1, 0]
    assert min(rows["tddi"]["accuracy"], rows["ewc+replay"]["accuracy"]) > 0.9
    told = by_method(tddi.compare(methods="finetune", scenario="task", classes_per_stage=2, **signals))
    assert told["finetune (oracle)"]["accuracy"] > 0.7


def test_one_failure_loses_no_other_method_and_a_broken_study_resumes_also_on_dask(tagged, here, tmp_path, monkeypatch):
    (tmp_path / "own_methods.py").write_text(
        "import tddi\n"
        "class Zero(tddi.Method):\n"
        "    def learn(self, lesson): pass\n"
        "    def predict(self, inputs, task): return [0] * inputs.size\n"
        "class Terse(Zero):\n"
        "    def predict(self, inputs, task): return [0]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    options = {"methods": "own_methods:Terse,own_methods:Zero,si+agem", "seeds": 2, "out": tmp_path, **tagged}
    local = tddi.compare(**options)
    assert "predict gave the shape [1]" in local["failures"]["own_methods:Terse"]
    rows = {row["method"]: row for row in local["rows"]}
    assert (rows["own_methods:Zero"]["parameters"], rows["si+agem"]["seeds"], local["quick"]) == (None, 2, True)
    each = [row["accuracy"] for own in local["rows_by_seed"].values() for row in own if row["method"] == "si+agem"]
    assert rows["si+agem"]["accuracy"] == pytest.approx(sum(each) / 2)

    def resumed(**running):
        # What a kill leaves: some cells of each phase.
        for method in ("si", "start"):
            min(tmp_path.glob(f"cells/{method}*")).unlink()
        return [row | untimed for row in tddi.compare(**running, **options)["rows"]]

    untimed = {"seconds": 0, "test_seconds": 0}
    assert resumed() == [row | untimed for row in local["rows"]]
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        dashboard_address="127.0.0.1:0",
        host="127.0.0.1",
        protocol="tcp",
    ) as cluster:
        assert resumed(scheduler=cluster.scheduler_address) == [row | untimed for row in local["rows"]]


@pytest.fixture
def listener(monkeypatch):
    """A method that lists the seed and the labels of each lesson."""
    heard = []

    class Listener(tddi.Method):
        def learn(self, lesson):
            heard.append((self.setup.seed, len(lesson.labels)))

        def predict(self, inputs, task):
            return np.zeros(len(inputs), int)

    monkeypatch.setitem(catalogue.BUILT_IN, "listener", Listener)
    return heard


def test_later_seeds_reorder_the_stages_of_a_named_benchmark(here, listener):
    results = tddi.compare("split-digits", methods="listener", seeds=2, width=4)
    first, second = ([size for seed, size in listener if seed == wanted] for wanted in (0, 1))
    assert first != second and sorted(first) == sorted(second)
    assert sum(first) + results["rows"][0]["test_labels"] == 1797
    assert (results["settings"]["scenario"], results["quick"]) == ("class", False)


@pytest.mark.parametrize("options", [{}, {"domain": "label"}, {"domain": "site"}])
def test_numbered_classes_come_in_numeric_order_with_any_domains(options, here, listener, tmp_path):
    (tmp_path / "a.csv").write_text("text,label,site\n" + "".join(f"w{n},{n},x\n" for n in [10, 9, 2, 11] * 10))
    results = tddi.compare(tmp_path / "a.csv", shift="natural", scenario="class", methods="listener", **SMALL | options)
    assert results["data"]["stages"] == ["2, 9", "10, 11"]


@pytest.mark.parametrize(
    ("name", "score", "grown"),
    [
        ("si", lambda strength: -abs(np.log(strength / 40_000)), [33333.3, 1111110.0]),
        ("neighbours", lambda k: -k, []),
        ("neighbours", lambda k: min(k, 40), [45, 135]),
        ("kwinners", lambda share: share, [0.9]),
        ("gem", lambda margin: -margin, []),
        ("ewc", lambda strength: 0.5, []),
    ],
)
def test_a_grid_grows_while_its_edge_is_best(name, score, grown):
    first = tuning.first_points([name], {})
    tried = tuning.tune(first, lambda points: [{"accuracy": score(**point)} for _, point in points])[name]
    assert [value for own in tried[len(first) :] for value in own["settings"].values()] == pytest.approx(
        grown, rel=1e-4
    )


def test_intervals_match_tables():
    # Student's t for 2 degrees of freedom is 4.303.
    assert table.interval([0.5, 0.6, 0.7], np.array([900])) == pytest.approx((0.3516, 0.8484), abs=1e-4)
    assert table.interval([0.1] * 3, np.array([100])) == pytest.approx((0.0552, 0.1744), abs=1e-4)
    assert table.interval([0.1], np.array([50, 50])) == pytest.approx((0.0552, 0.1744), abs=1e-4)
    assert table.interval([0.1], np.array([30, 150])) == table.interval([0.1], np.array([50, 50]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "ecw"}, "'ecw' is none of tddi, finetune"),
        ({"methods": "cwr+"}, "is cwr_plus"),
        ({"methods": "os:getcwd"}, "not a subclass of tddi.Method"),
        ({"methods": "cwr", "scenario": "task"}, "cwr does not apply"),
        ({"method_settings": {"ewc": {"power": 1}}}, "no setting 'power'; it has rate, strength"),
        ({"method_settings": {"lda": {"shrinkage": 2}}}, "positive number up to 1"),
        ({"scenario": "class"}, "need a label per sequence"),
        ({"classes_per_stage": 2}, "needs --scenario class or task"),
        ({"target": ""}, "needs a column to predict"),
        ({"orders": 3}, "is for tddi experiment"),
    ],
)
def test_mistakes_are_named(options, message, tagged):
    with pytest.raises((TypeError, ValueError), match=message):
        tddi.compare(**tagged, **options)


def test_real_targets_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("text,target,domain\n" + "one two,0.5,a\nun deux,1.5,b\n" * 4)
    with pytest.raises(ValueError, match="the targets are real numbers"):
        tddi.compare(tmp_path / "a.csv", shift="natural")
