import copy
import json
import tracemalloc
from collections import Counter

import datasets
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import tddi
from tddi.cli import main
from tddi.evaluation import sources
from tddi.evaluation.confusions import Confusions
from tddi.evaluation.tally import Tally
from tddi.evaluation.task import TaskScore
from tddi.io.layout import Columns, Rows
from tddi.io.rows import stream_rows
from tests.samples import requests

NAMES = ["a", "b", "c"]
TINY = tddi.Training(pretrain_steps=5, learn_steps=5, center_units=8, action_units=8)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", 64)


@pytest.fixture(scope="module")
def router():
    router = tddi.DomainRouter(8, false_alarm_rate=0.05)
    for topic, name in enumerate(NAMES):
        router.learn(requests(topic, 40), domain=name)
    return router


@pytest.fixture(scope="module")
def table():
    """Texts that are cut short, so that some are misrouted; the last domain is unknown."""
    sizes = {"a": 70, "b": 50, "c": 20, "new": 40}
    texts = [text for topic, size in enumerate(sizes.values()) for text in requests(topic, size, seed=1)]
    domains = np.repeat(list(sizes), list(sizes.values()))
    return pd.DataFrame({"text": [" ".join(text.split()[:5]) for text in texts], "domain": domains})


@pytest.fixture(scope="module")
def results(router, table):
    return tddi.evaluate(router, table)


def rounded(results):
    """Without the places of examples, which each source counts its own way."""
    text = json.dumps(results, allow_nan=False)
    return json.loads(
        text,
        parse_float=lambda number: round(float(number), 4),
        object_hook=lambda own: {key: value for key, value in own.items() if key != "place"},
    )


def test_routing_figures_are_scikit_learns(router, table, results):
    known = table[table.domain != "new"]
    truth, routing = known.domain.to_numpy(str), router.route(known.text)
    precision, recall, f1, rows = metrics.precision_recall_fscore_support(truth, routing.domains)
    found = [[own[key] for own in results["domains"].values()] for key in ("precision", "error", "f1", "rows")]
    np.testing.assert_allclose(found, [precision, 1 - recall, f1, rows])
    assert results["macro_f1"] == pytest.approx(metrics.f1_score(truth, routing.domains, average="macro"))
    wrong = truth != routing.domains
    assert 0 < results["error"] == wrong.mean()
    assert results["error_interval"] == pytest.approx(binomtest(wrong.sum(), 140).proportion_ci(method="wilson"))
    pairs = {(pair["domain"], pair["context"]): pair["rows"] for pair in results["confusions"]}
    assert pairs == Counter(zip(truth[wrong], np.array(routing.domains)[wrong], strict=True))
    for pair in results["confusions"]:
        for example in pair["examples"]:
            row = int(example["place"].removeprefix("row ")) - 1
            assert (example["input"], pair["domain"], pair["context"]) == (*table.iloc[row], routing.domains[row])
    accuracy, confidence = calibration_curve(~wrong, routing.probabilities.max(1), n_bins=10)
    bins = pd.DataFrame(results["calibration"]["bins"])
    np.testing.assert_allclose([bins.accuracy, bins.confidence], [accuracy, confidence], atol=1e-5)
    gap = np.average(abs(accuracy - confidence), weights=bins.rows)
    assert results["calibration"]["error"] == pytest.approx(gap, abs=1e-5)


def test_each_rate_gives_what_a_router_with_that_rate_does(router, table, results):
    new, routing = (table.domain == "new").to_numpy(), router.route(table.text)
    assert results["unknown"]["auroc"] == pytest.approx(metrics.roc_auc_score(new, -routing.p_values), abs=1e-3)
    answers = np.where(routing.unknown, "new", routing.domains)
    assert results["open_set_error"] == pytest.approx(1 - metrics.accuracy_score(table.domain, answers))
    for row in [results["unknown"], *results["unknown"]["rates"]]:
        other = copy.copy(router)
        other.false_alarm_rate = row["rate"]
        alarms = other.route(table.text).unknown
        assert (row["false_alarms"], row["caught"]) == (alarms[~new].mean(), alarms[new].mean())
    assert tddi.evaluate(router, table, false_alarm_rate=0.2)["unknown"]["caught"] == alarms[new].mean()
    assert router.false_alarm_rate == 0.05


def test_every_source_gives_the_same_results(router, table, results, tmp_path):
    router.save(tmp_path / "model")
    table.to_csv(tmp_path / "test.csv", index=False)
    found = [
        tddi.evaluate(tmp_path / "model", tmp_path / "test.csv"),
        tddi.evaluate(router, table.text, domains=table.domain),
        tddi.evaluate(router, [[{"role": "user", "content": text}] for text in table.text], domains=table.domain),
        tddi.evaluate(router, table.set_axis(["Question", "Intent"], axis=1), domain="intent"),
        tddi.evaluate(router, datasets.Dataset.from_pandas(table).class_encode_column("domain").with_format("numpy")),
    ]
    assert list(map(rounded, found)) == [rounded(results)] * len(found)


def test_the_command_prints_json_or_a_summary_and_users_text_stays_text(router, table, tmp_path, capsys):
    markup = "<script>alert(1)</script>\x1b[2J\ud800"
    copy.copy(router).learn(["zzz"], domain="<b>z</b>").save(tmp_path / "model")
    rows = [{"text": f"{markup} {requests(0, 1)[0]}", "domain": name} for name in ("<b>z</b>", "<i>\x1b")]
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, rows + table.to_dict("records"))))
    command = ["evaluate", str(tmp_path / "model"), str(tmp_path / "test.jsonl"), "--out", str(tmp_path)]
    main([*command, "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "results.json").read_text())
    main(command)
    text, report = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    assert f"{printed['error']:.1%}" in text and "<script>" in text and "\x1b" not in text
    assert "&lt;script&gt;" in report and report.count("<svg") == 2
    assert [tag for tag in ("<script>", "<b>", "<i>", "\x1b") if tag in report] == []


def test_data_of_one_kind_and_a_model_that_cannot_judge(router, tmp_path):
    only_new = tddi.evaluate(router, ["Сколько стоит билет?"], domains=["ru"], out=tmp_path)
    assert (only_new["error"], only_new["calibration"], only_new["unknown"]["caught"]) == (None, None, 1)
    small = tddi.DomainRouter(8).learn(["the cat"], domain="1")
    found = tddi.evaluate(small, ["the cat", ""], domains=np.array([1, 2]))
    assert (found["error"], found["unknown"], found["open_set_error"]) == (0, None, 0.5)


def test_accuracy_is_over_steps_and_needs_no_domains(model, language, tmp_path):
    inputs, targets = language.sample(100, "b", seed=5)
    expected = metrics.accuracy_score(targets.ravel(), np.ravel(model.predict(inputs)))
    pd.DataFrame({"tokens": inputs.tolist(), "target": targets.tolist()}).to_csv(tmp_path / "test.csv", index=False)
    found = tddi.evaluate(model, tmp_path / "test.csv", out=tmp_path)
    assert (found["task"]["accuracy"], found["task"]["targets"], found["error"]) == (expected, 1200, None)
    assert tddi.evaluate(model, inputs, targets=targets, domains=["b"] * 100)["domains"]["b"]["accuracy"] == expected


def test_labels_match_whether_they_are_numbers_text_or_class_labels(tmp_path):
    texts, labels = requests(0, 20) + requests(1, 20), [0] * 20 + [1] * 20
    model = tddi.TDDI(8, training=TINY).learn(texts, labels, domain="all")
    table = pd.DataFrame({"text": texts, "target": [1] * 5 + labels[5:]})
    table.to_csv(tmp_path / "test.csv", index=False)
    named = datasets.Dataset.from_pandas(table).cast_column("target", datasets.ClassLabel(names=["no", "yes"]))
    hits = int((table.target == model.predict(texts)).sum())
    for data in (table, table.astype({"target": float}), tmp_path / "test.csv", named):
        task = tddi.evaluate(model, data)["task"]
        assert task["accuracy"] == hits / 40 > 0.5
        assert task["accuracy_interval"] == pytest.approx(binomtest(hits, 40).proportion_ci(method="wilson"))


def test_regression_figures_are_scikit_learns():
    inputs = np.random.default_rng(0).normal(size=(200, 4, 2))
    targets = 1e6 + inputs[..., 0].mean(1)
    model = tddi.TDDI(8, training=TINY).learn(inputs[:50], targets[:50], domain="all")
    task, answers = tddi.evaluate(model, inputs, targets=targets)["task"], model.predict(inputs)
    scorers = metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score
    assert [task["mae"], task["rmse"], task["r2"]] == pytest.approx([it(targets, answers) for it in scorers], rel=1e-3)


def test_the_interval_of_accuracy_covers_where_steps_fail_together():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        answers = rng.random((40, 10)) < rng.beta(1.6, 0.4, (40, 1))
        score = TaskScore(regression=False)
        score.add(np.ones(400, object), answers.ravel().astype(int).astype(object), np.arange(40).repeat(10))
        low, high = score.results()["accuracy_interval"]
        covered += low < 0.8 < high
    assert 180 <= covered < 200


def test_what_is_kept_does_not_grow_with_the_rows(router):
    tally, texts, held = Tally(router), requests(0, 500), []
    tracemalloc.start()
    for batch in range(8):
        tally.add(Rows(texts, domains=[f"row {batch} {row}" for row in range(500)]))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[3] < 100_000
    assert (tally.results()["unknown_rows"], len(tally.results()["unknown_domains"])) == (4000, 1001)


def test_a_common_confusion_keeps_its_examples_among_many_rare_ones():
    confusions, rows = Confusions(), Rows(["x" * 1000])
    for pair in [*range(3000), "late", "late", *range(3000, 9000)]:
        confusions.add(str(pair), "b", rows, 0)
    first = confusions.commonest()[0]
    assert (first["domain"], [len(example["input"]) for example in first["examples"]]) == ("late", [200, 200])


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (["a"], {}, "pass the true domains="),
        (["a"], {"domains": ["a", "b"]}, "1 inputs, but 2 domains"),
        ([], {"domains": []}, "no rows"),
        (["a"] * 70 + [None], {"domains": ["a"] * 71}, "input at index 70 is None"),
        (["a", "b"], {"domains": ["a", np.nan]}, "domain at index 1 is missing"),
        (["a"], {"targets": ["a"]}, "only routes"),
        (["a"], {"domain": "a"}, "no columns to name"),
        (np.zeros((2, 3)), {"domains": ["a", "a"]}, "ambiguous"),
        (pd.DataFrame({"text": ["a"], "intent": ["a"]}), {}, "no domains to score against"),
        (pd.DataFrame({"text": ["a"]}), {"domain": "intent"}, "no column 'intent'"),
        (pd.DataFrame({"text": ["a"]}), {"domains": ["a"]}, "name a column with domain="),
        (datasets.DatasetDict(), {}, "pass one of them"),
    ],
)
def test_bad_input_names_its_cause(router, data, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        tddi.evaluate(router, data, **options)


def test_targets_stream_with_their_rows_and_a_missing_domain_is_refused(router, tmp_path):
    path = tmp_path / "steps.csv"
    pd.DataFrame({"id": np.arange(300) // 7, "x": np.arange(300), "target": np.arange(300) // 7 / 2}).to_csv(path)
    options = {"size": 200, "labelled": True, "task": "regression", "per_step": False}
    parts = list(stream_rows(path, Columns(id="id", channels="x"), **options))
    assert len(parts) > 5
    assert [target for rows in parts for target in rows.targets] == [row / 2 for row in range(43)]
    (tmp_path / "gap.jsonl").write_text('{"text": "a", "domain": "a"}\n{"text": "b", "domain": null}')
    with pytest.raises(ValueError, match=r"line 2.*missing"):
        tddi.evaluate(router, tmp_path / "gap.jsonl")
