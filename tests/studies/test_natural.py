import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import tddi
from tddi.baselines.controls import StaticCenter
from tddi.cli import main
from tddi.encoders import SentenceEncoder
from tddi.io.layout import Columns, Rows
from tddi.studies.benchmark import Benchmark, held_out_ends
from tddi.studies.natural.experiment import domain_orders, measured_stages
from tddi.studies.reading import read_benchmark
from tddi.studies.reporting import summary_text

TINY = {
    "shift": "natural",
    "width": 8,
    "training": {"pretrain_steps": 10, "learn_steps": 5, "center_units": 16, "action_units": 16},
}
SIZES = {"north": 60, "<b>south\x1b": 30, "east": 45}


def records(seed, share=1):
    """Each domain has words of its own. Sentences labelled `plain` have none of them, so most go astray."""
    rng, rows = np.random.default_rng(seed), []
    for letter, (domain, count) in zip("xyz", SIZES.items(), strict=True):
        for row in range(int(share * count)):
            label, stem = ("plain", "w") if row % 5 == 0 else ("marked", letter)
            rows.append({"tokens": [f"{stem}{n}" for n in rng.integers(6, size=12)], "label": label, "domain": domain})
    return rows


def write(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write(folder / "train.jsonl", records(0))
    write(folder / "test.jsonl", records(1, share=1 / 3))
    return folder


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return tddi.experiment(folder, out=out, orders=2, subset="marked", **TINY), out


def test_the_metrics_are_those_of_the_saved_model(run):
    results, out = run
    model, metrics, rows = tddi.load(out / "model"), results["metrics"], records(1, share=1 / 3)
    inputs, labels, domains = (np.array([row[key] for row in rows]) for key in ("tokens", "label", "domain"))
    wrong = np.array(model.route(inputs, exact=True).domains) != domains
    assert json.loads((out / "results.json").read_text()) == results
    assert metrics["error_sequence"] == wrong.mean() > 0
    assert metrics["error_first_10"] == np.mean(np.array(model.route(inputs[:, :10], exact=True).domains) != domains)
    assert results["routers"]["tddi"]["error_by_label"] == {"marked": 0, "plain": wrong[labels == "plain"].mean()}
    assert metrics["accuracy_routed"] == np.mean(model.predict(inputs) == labels)
    given = [model.predict([row["tokens"]], domain=row["domain"])[0] for row in rows]
    assert metrics["accuracy_oracle"] == np.mean(given == labels)
    assert np.sum(results["confusion"], axis=1).tolist() == [20, 10, 15]


def test_rivals_controls_and_orders_are_measured(run):
    results, metrics = run[0], run[0]["metrics"]
    for name in ("bottom_up", "static_center", "target_free", *results["rivals"]):
        assert metrics[f"error_subset_{name}"] == 0 < metrics[f"error_sequence_{name}"]
    replay_free = [name for name, rival in results["rivals"].items() if not rival["joint"]]
    assert (len(replay_free), results["rivals"].keys() - replay_free) == (8, {"joint_svm"})
    assert metrics["error_sequence_best_rival"] == min(metrics[f"error_sequence_{name}"] for name in replay_free)
    assert metrics["error_sequence_best_joint"] == metrics["error_sequence_joint_svm"]
    assert [[SIZES[name] for name in order["order"]] for order in results["orders"]] == [[60, 30, 45], [30, 45, 60]]
    assert metrics["accuracy_gap_worst"] == max(o["accuracy_oracle"] - o["accuracy_routed"] for o in results["orders"])


def test_it_writes_curves_and_a_report_in_which_names_stay_text(run):
    report = (run[1] / "report.html").read_text()
    assert report.count("<svg") == 3
    assert "&lt;b&gt;south" in report
    assert "<b>" not in report
    assert list((run[1] / "tensorboard").glob("events.out.tfevents.*"))


def test_the_command_routes_an_unlabelled_stream_without_targets(tmp_path, capsys):
    rows = [
        {"body": " ".join(row["tokens"]), "site": row["domain"]} for row in records(0, 3) if row["label"] == "marked"
    ]
    options = "--input body --domain site --contexts 3 --rivals false --width 8"
    options += "".join(f" --training.{name} {value}" for name, value in TINY["training"].items())
    main(
        [
            "experiment",
            "--shift=natural",
            f"--data={write(tmp_path / 'a.jsonl', rows)}",
            f"--out={tmp_path}",
            *options.split(),
        ]
    )
    printed, metrics = capsys.readouterr().out, json.loads((tmp_path / "results.json").read_text())["metrics"]
    assert "a.jsonl: 3 natural domains in 3 windows, DomainRouter" in printed
    assert (metrics["error_sequence"], metrics["error_sequence_named"]) == (0, 0)
    assert "accuracy_routed" not in metrics
    assert all(name.startswith("context-") for name in tddi.load(tmp_path / "model").contexts)
    assert "Timeline" in (tmp_path / "report.html").read_text()


def test_the_end_of_each_domain_and_label_is_held_out():
    rows = Rows(["x"] * 13, list("aaaaabbbbbaab"), list("1111111111222"))
    assert np.flatnonzero(held_out_ends(rows, 0.4)).tolist() == [3, 4, 8, 9, 11]
    assert np.flatnonzero(held_out_ends(Rows(rows.inputs, None, rows.domains), 0.2)).tolist() == [8, 9, 12]


def test_one_file_is_split_with_no_row_lost_but_empty_ones(tmp_path):
    rows = [{"text": f"row {number}", "domain": "ab"[number % 2]} for number in range(20)]
    split = read_benchmark(write(tmp_path / "a.jsonl", [*rows, {"text": " ", "domain": "a"}]), Columns())
    assert split.train.inputs + split.test.inputs == [row["text"] for row in rows]
    assert split.test.domains == ["a", "b"]


@pytest.mark.parametrize("name", ["target", "Tags", "label"])
@pytest.mark.parametrize("role", ["input", "domain", "id"])
def test_a_column_with_another_role_is_never_the_target_by_default(role, name, tmp_path):
    rows = [{"text": "mix well", "domain": domain, name: f"{domain} side"} for domain in "aabb"]
    benchmark = read_benchmark(write(tmp_path / "a.jsonl", rows), Columns(**{role: name.lower()}))
    assert benchmark.train.targets is benchmark.test.targets is None


def test_shots_are_drawn_by_the_seed_and_keep_the_order_of_domains():
    rows = Rows([f"{domain}{row}" for row, domain in enumerate("bac" + "ab" * 20)], None, list("bac" + "ab" * 20))
    draws = [Benchmark("test", rows, rows).with_shots(3, seed) for seed in (0, 0, 1)]
    assert draws[0].train.inputs == draws[1].train.inputs != draws[2].train.inputs
    for split in draws:
        assert split.train.domains == [text[0] for text in split.train.inputs] == list("bbbaaac")
        assert (len(set(split.train.inputs)), split.test) == (7, rows)


def test_the_command_takes_shots_from_a_file_and_marks_the_joint_rivals(folder, tmp_path, capsys):
    (tmp_path / "few.yaml").write_text(json.dumps(TINY | {"shots": 1, "controls": False}))
    main(["experiment", f"--config={tmp_path / 'few.yaml'}", f"--data={folder}", f"--out={tmp_path}", "--rivals=joint"])
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["data"]["train_sequences"], results["data"]["test_sequences"]) == ([1, 1, 1], [20, 10, 15])
    assert list(results["rivals"]) == ["joint_svm"]
    assert "error_sequence_best_rival" not in results["metrics"]
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert all(part in text for part in ("(1-shot)", "TF-IDF and SVM (trained jointly)", "not tuned"))


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        (tddi.experiment, {"shots": 2.5}, "shots must be a whole number"),
        (tddi.experiment, {"shots": True}, "shots must be a whole number"),
        (tddi.experiment, {"rivals": "svm"}, "rivals must be true, false or joint"),
        (tddi.compare, {"shots": 5}, "--shots is for tddi experiment"),
    ],
)
def test_shots_and_rivals_are_checked(run, options, message, folder):
    with pytest.raises(ValueError, match=message):
        run(folder, shift="natural", **options)


def test_without_aeon_the_run_says_what_it_left_out(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "aeon", None)
    rows = [{"features": [[row + step / 9] for step in range(9)], "domain": "ab"[row % 2]} for row in range(8)]
    data = write(tmp_path / "a.jsonl", rows)
    results = tddi.experiment(data, out=tmp_path, rivals="joint", controls=False, **TINY)
    assert (results["rivals"], list(results["rivals_left_out"])) == ({}, ["joint_minirocket"])
    assert "was left out, as it needs aeon: pip install 'tddi[aeon]'" in summary_text("experiment", results)


def test_many_domains_are_measured_at_a_few_stages_and_their_mistakes_are_listed(tmp_path):
    # The last domain's test row is the first one's text, and is the only mistake.
    rows = [{"text": f"w{number} x{number}", "domain": f"d{number}"} for number in range(36)]
    write(tmp_path / "train.jsonl", rows * 2)
    write(tmp_path / "test.jsonl", [*rows[:-1], rows[0] | {"domain": "d35"}])
    results = tddi.experiment(tmp_path, out=tmp_path / "run", rivals=False, controls=False, **TINY)
    assert results["stages"] == [6, 12, 18, 24, 30, 36]
    assert np.sum(results["accuracy_by_stage"], axis=1).tolist() == [6, 12, 18, 24, 30, 35]
    assert r"d35 & d0 & 1 \\" in (tmp_path / "run/tables/confusion-matrix.tex").read_text()
    assert "commonest mistakes" in (tmp_path / "run" / "report.html").read_text()
    assert measured_stages(30) == list(range(1, 31))


def test_orders_differ_and_run_out():
    rows = Rows(["x"] * 6, None, list("aaabcc"))
    orders = domain_orders(Benchmark("test", rows, rows), 9, seed=0)
    assert orders[:2] == [(0, 1, 2), (1, 2, 0)]
    assert len(orders) == len(set(orders)) == 6


def test_the_static_center_ignores_the_past():
    center = StaticCenter(4, 5)
    assert torch.equal(*center(torch.arange(8.0).view(2, 1, 4)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("experiment --shift natural", "needs --data"),
        ("experiment --orders 2", "--orders needs --shift natural"),
        ("experiment --shift natural --data ab.jsonl --domains 3", "--domains is for recipes"),
        ("experiment --shift natural --data ab.jsonl --contexts 9 --orders 2", "set --orders 1"),
        ("experiment --shift natural --data ab.jsonl --subset jogging", "no test sequence .* 'jogging'"),
        ("experiment --shift natural --data a.jsonl", "at least 2 domains"),
        ("experiment --shift natural --data ab.jsonl --test a.jsonl", "a.jsonl: domain 'b' has no row"),
        ("experiment --shift natural --data ab.jsonl --test abc.jsonl", "'c' is not in the training data"),
        ("experiment --shift natural --data abc.jsonl", "'c' has no row to test on, or too few rows"),
        ("experiment --shift natural --data none.jsonl", "--domain"),
        ("experiment --shots 5", "--shots needs --shift natural"),
        ("experiment --rivals joint", "--rivals needs --shift natural"),
        ("experiment --shift natural --data ab.jsonl --shots 0", "shots must be a whole number of at least 1"),
        ("sweep --shifts permuted,natural --data ab.jsonl", "sweep them apart"),
        ("experiment --shift natural --data ab.jsonl --target Text", "is also the input"),
        ("experiment --shift natural --data ab.jsonl --target domain --contexts 2", "a stream must hide"),
        ("experiment --shift shuffled", "shift must be one of"),
        ("experiment --shift no.such:thing --data ab.jsonl", "--shift: cannot import"),
        ("experiment --shift operator:is_ --data ab.jsonl", "must return a benchmark"),
        ("experiment --data split-digits --target label", "--target is for files"),
    ],
)
def test_mistakes_get_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, domains in {"a": "aa", "ab": "aabb", "abc": "aabbc"}.items():
        write(f"{name}.jsonl", [{"text": "mix well", "domain": domain} for domain in domains])
    write("none.jsonl", [{"text": "mix well"}])
    with pytest.raises(SystemExit, match=f"^tddi: error: .*{message}.*$"):
        main(arguments.split())
    assert not Path("runs").exists()


def test_a_sensor_file_with_real_targets(tmp_path):
    rng, levels = np.random.default_rng(0), {"calm": 0, "rough": 20}
    steps = [(name, level + rng.normal(size=2), level + 0.5) for name, level in levels.items() for _ in range(320)]
    lines = [f"{name},{x},{y},{target}" for name, (x, y), target in steps]
    (tmp_path / "sea.csv").write_text("\n".join(["domain,x,y,target", *lines]))
    results = tddi.experiment(
        tmp_path / "sea.csv", out=tmp_path, channels="x,y", run_length=16, **TINY | {"rivals": False}
    )
    metrics, test = results["metrics"], np.float32([frame for _, frame, _ in steps]).reshape(2, 20, 16, 2)[:, -2:]
    predicted = np.reshape(tddi.load(tmp_path / "model").predict(test.reshape(4, 16, 2)), (2, 2))
    assert results["data"]["test_sequences"] == [2, 2]
    assert metrics["error_sequence"] == metrics["error_sequence_static_center"] == 0
    assert metrics["mae_routed"] == pytest.approx(np.abs(predicted - [[0.5], [20.5]]).mean(), abs=1e-4)
    assert metrics["mae_gap_worst"] == pytest.approx(0, abs=1e-4)
    assert "Mean absolute error" in (tmp_path / "report.html").read_text()


def test_an_encoder_reads_each_text_once_for_the_model_and_the_rivals(folder, monkeypatch):
    seen = []

    def embed(self, texts):
        seen.extend(texts)
        return [
            np.mean([[*(word[0] == stem for stem in "wxyz"), int(word[1]) / 5] for word in words], 0) for words in texts
        ]

    monkeypatch.setattr(SentenceEncoder, "__init__", lambda self, name, device: vars(self).update(features=5))
    monkeypatch.setattr(SentenceEncoder, "embed", embed)
    results = tddi.experiment(
        folder, encoder="stems", rival_encoder="stems", subset=["marked"], **TINY | {"controls": False}
    )
    assert len(seen) == len(set(seen)) >= 135 + 45
    assert results["metrics"]["error_subset"] == results["metrics"]["error_subset_embedding_lda"] == 0
    assert results["metrics"]["error_subset_joint_logistic"] == 0
    assert results["rivals"]["centroid"]["setting"]["features"] in ("normalised", "standardised")
