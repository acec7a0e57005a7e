import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tddi import TDDI, DomainRouter
from tddi.cli import main
from tests.samples import requests

SMALL = "--width 8 --training.pretrain_steps 10 --training.learn_steps 5 --training.center_units 16"
TEXTS = {
    "NA": ["the cat sleeps", "a dog runs", "the dog sleeps"],
    "007": ["le chat dort", "un chien court", "le chien"],
}
PETS = "Text;Domain;label\n" + "".join(f"{text};{name};{name}1\n" for name in TEXTS for text in TEXTS[name] * 4)


def run(arguments, capsys=None):
    main(arguments.split())
    return capsys and capsys.readouterr().out


def answers(arguments, capsys):
    capsys.readouterr()
    return [json.loads(line) for line in run(f"route {arguments}", capsys).splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    (folder / "pets.csv").write_text(PETS)
    (folder / "de.txt").write_text("die Katze schläft\nein Hund läuft\n")
    run(f"learn {folder}/router {folder}/pets.csv {SMALL}")
    run(f"learn {folder}/tagger {folder}/pets.csv --target LABEL {SMALL}")
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "copy"))


def test_routing_a_file_agrees_with_the_library(capsys):
    texts = ["le chat court", "12", "a cat runs"]
    Path("new.csv").write_text("n,at,text\n" + "".join(f"0{n},1/2/24,{text}\n" for n, text in enumerate(texts)))
    lines, routing = answers("router new.csv --id n --time at", capsys), DomainRouter.load("router").route(texts)
    assert routing.contexts == ["NA", "007"]
    assert [line.pop("probability") for line in lines] == pytest.approx(routing.probabilities.max(1), abs=1e-5)
    # Six different texts are too few to judge by.
    assert lines == [{"id": f"0{n}", "time": "1/2/24", "domain": routing.domains[n], "unknown": None} for n in range(3)]
    assert (lines[0]["domain"], lines[2]["domain"]) == ("007", "NA")


def test_the_false_alarm_rate_is_set_for_one_run_or_saved_and_a_validation_set_calibrates(capsys):
    def unknown(options=""):
        return sum(line["unknown"] for line in answers(f"topics new.csv {options}", capsys)) / 200

    for seed, name in enumerate(["train", "new", "valid"]):
        rows = [f"{text},t{topic}" for topic in range(2) for text in requests(topic, 100, seed)]
        Path(f"{name}.csv").write_text("\n".join(["text,domain", *rows]))
    Path("other.txt").write_text("\n".join(requests(5, 20)))
    run("learn topics train.csv")
    assert unknown() < 0.05 < 0.15 < unknown("--false_alarm_rate 0.3")
    run("calibrate topics --false_alarm_rate 0.3")
    assert unknown() > 0.15
    assert "from 200 trials" in run("calibrate topics valid.csv --unknown other.txt --false_alarm_rate 0.02", capsys)
    assert unknown() < 0.06


def test_a_target_makes_a_model_that_predicts_and_remembers_its_column(capsys):
    Path("more.csv").write_text("text,label\nein Hund,x\n")
    run("learn tagger more.csv --domain_name 1 --width 8 --training.learn_steps 5")
    assert TDDI.load("tagger").contexts == ["NA", "007", "1"]
    assert [line["prediction"] for line in answers("tagger pets.csv", capsys)] == ["NA1"] * 12 + ["0071"] * 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn router de.txt", "no domain column"),
        ("learn router pets.csv --domain_name de", "has a domain column"),
        ("learn router pets.csv --width 9", "has width 8"),
        ("learn router pets.csv --training.learn_steps 300", "has training.learn_steps 5"),
        ("learn router pets.csv --target label", "only routes"),
        ("learn tagger de.txt --domain_name de", "predicts a target"),
        ("learn router half.jsonl", "half.jsonl, domain 'ids'.*trained on text"),
        ("learn new tags.jsonl --domain_name x", "the input at line 3 has 2 tokens"),
        ("learn . pets.csv", "not a saved model"),
        ("learn de.txt pets.csv", "not a saved model"),
        ("learn new pets.csv --training.steps 3", "no field 'steps'; choose from pretrain_steps"),
        ("learn router de.txt --window 1h", "without --time, --window counts"),
        ("learn router ms.csv --time at", "line 2.*--time_format milliseconds"),
        ("learn router ms.csv --time at --time_format milliseconds --window 5", "with --time, --window must be a"),
        ("route router \x1b[2J.txt", r"\\x1b\[2J.txt: no such file"),
        ("calibrate router", "give a validation set"),
        ("calibrate router de.txt", "no domain column"),
        ("calibrate router pets.csv", "that the model has not learned"),
        ("route new de.txt", "not a saved model"),
        ("route router -", "needs --format"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(arguments, message):
    Path("half.jsonl").write_text('{"tokens": ["fine"], "domain": "de"}\n{"tokens": [4], "domain": "ids"}')
    Path("tags.jsonl").write_text('{"text": "a", "target": ["X"]}\n\n{"text": "a b", "target": ["X"]}')
    Path("ms.csv").write_text("text,at\na,1700000000000")
    before = [contents("router"), contents("tagger")]
    with pytest.raises(SystemExit, match=f"^tddi: error: .*{message}.*$"):
        run(arguments)
    assert [contents("router"), contents("tagger")] == before
    assert not Path("new").exists()


def test_windows_follow_the_times_and_can_stay_open():
    Path("log.csv").write_text("text,at\n" + "new words,14/01/2024\n" * 2 + "old ones,02/01/2024\n" * 3)
    run("learn router log.csv --time at --window 24h --keep_open")
    saved = json.loads(Path("router/tddi.json").read_text())["stream"]
    assert (saved["arrived"], saved["closed"]) == (5, 1)
    assert DomainRouter.load("router").pending >= 2
    run("learn router log.csv --time at")
    assert DomainRouter.load("router").pending == 0


def test_a_model_takes_only_the_encoder_that_made_it(monkeypatch, capsys):
    def letters(text):
        return [[len(word), "e" in word, ord(word[0]) / 9] for word in text.split()]

    monkeypatch.setattr("tddi.core.as_encoder", lambda *_: letters)
    run(f"learn encoded pets.csv --encoder first {SMALL}")
    expected = DomainRouter.load("encoded", encoder=letters).route(TEXTS["NA"] * 4 + TEXTS["007"] * 4).domains
    assert [line["domain"] for line in answers("encoded pets.csv --encoder first", capsys)] == expected
    for arguments in ("route encoded pets.csv --encoder second", "learn encoded pets.csv"):
        with pytest.raises(SystemExit, match="needs --encoder 'first'"):
            run(arguments)


def test_two_writers_lose_no_context():
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [f"learn router de.txt --domain_name {name}" for name in "ab"]))
    assert sorted(DomainRouter.load("router").contexts) == ["007", "NA", "a", "b"]


def test_names_stay_text_and_lookalikes_get_a_warning(capsys):
    name = "\x1b[2Jred\nline"
    Path("odd.jsonl").write_text("\n".join(json.dumps({"text": "ein Hund", "domain": it}) for it in (name, "na")))
    run("learn router odd.jsonl")
    printed, warned = capsys.readouterr()
    assert "'NA' and 'na' look alike" in warned
    table = run("inspect router", capsys)
    assert "\x1b" not in printed + table + run("route router odd.jsonl", capsys)
    assert [line.split()[:2] for line in table.splitlines()[:4]] == [
        ["context", "steps"],
        ["NA", "36"],
        ["007", "32"],
        [repr(name), "2"],
    ]
    assert json.loads(run("inspect --json router", capsys)) == DomainRouter.load("router").describe() | {"columns": {}}


def test_odd_names_and_ids_come_out_as_valid_json(capsys):
    run("learn router de.txt --domain_name null")
    Path("odd.jsonl").write_text('{"text": "ein Hund läuft", "n": NaN}')
    assert [(line["id"], line["domain"]) for line in answers("router odd.jsonl --id n", capsys)] == [(None, "null")]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_to_a_full_disk_gets_one_line(monkeypatch):
    # Closing would fail, as Python's exit does, if anything were left to write.
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        with pytest.raises(SystemExit, match="No space left"):
            run("route router de.txt")


def test_a_live_pipe_is_answered_lightly_until_its_reader_leaves():
    command = [sys.executable, "-X", "importtime", "-m", "tddi", "route", "router", "-", "--format", "csv"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with Path("log").open("w") as log, subprocess.Popen(command, env=environment, stderr=log, **pipes) as process:
        for line, domain in ((b"text\nle chat\n", "007"), (b"the cat\n", "NA")):
            process.stdin.write(line)
            assert json.loads(process.stdout.readline())["domain"] == domain
        process.stdout.close()
        process.stdin.write(b"nobody listens\n")
        assert process.wait(60) == 0
    lines = Path("log").read_text().splitlines()
    assert all(line.startswith(("import time:", "tddi: note: router cannot tell what is unknown")) for line in lines)
    assert not {line.split("|")[-1].strip() for line in lines} & {"datasets", "lightning", "pandas"}


@pytest.mark.parametrize(("model", "renames"), [("new", 0), ("new", 1), ("new", 2), ("router", 1), ("router", 2)])
def test_a_crash_never_parts_a_model_from_its_options(model, renames, monkeypatch, capsys):
    def state():
        description = json.loads(run(f"inspect {model} --json", capsys))
        return len(description["contexts"]), description["columns"]

    def crash(source, target):
        if next(calls) == renames:
            raise KeyboardInterrupt
        return rename(source, target)

    rename, calls, old = Path.replace, iter(range(3)), 2 * (model == "router")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Path, "replace", crash)
        run(f"learn {model} pets.csv --domain label {SMALL}")
    assert state() == (2, {}) if old else not Path("new/tddi.json").exists()
    for options, contexts, columns in [("", 2, {}), ("--domain label", 4, {"domain": "label"})]:
        run(f"learn {model} pets.csv {options} {SMALL}", capsys)
        assert state() == (contexts, columns)
