import json
import subprocess
import sys
from pathlib import Path

import pytest

from tddi.cli import main, parser
from tddi.data.synthetic import synthetic_recipes

CONFIGS = sorted((Path(__file__).parents[1] / "experiments").glob("*.yaml"))


def test_a_config_names_a_part_and_a_flag_overrides_it(tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("\n".join(text.replace("\n", " ") for text in synthetic_recipes(100)))
    (tmp_path / "run.yaml").write_text(
        "{width: 99, domains: 2, discrepancy: 'tddi.method.center:log_ratio', training: {pretrain_steps: 10}}"
    )
    options = {"config": tmp_path / "run.yaml", "data": tmp_path / "mine.txt", "width": 8, "out": tmp_path}
    main(["experiment", *(f"--{name}={value}" for name, value in options.items())])
    assert "mine.txt: 2 permuted domains, TDDI, default preset, width 8" in capsys.readouterr().out
    assert json.loads((tmp_path / "results.json").read_text())["settings"]["training"]["pretrain_steps"] == 10
    assert json.loads((tmp_path / "model/tddi.json").read_text())["own_parts"] == ["discrepancy"]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.name)
def test_every_shipped_config_loads(config):
    command = next((name for name in ("sweep", "compare") if name in config.name), "experiment")
    root = parser()
    assert root.instantiate(root.parse_args([command, "--config", str(config)]))[command].config


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--data missing.json", "no such file"),
        ("--data empty.json", "the file is empty"),
        ("--data one.jsonl", "1 recipes are too few"),
        ("--data one.jsonl --column steps", "no column 'steps'"),
        ("--width 0", "width must be"),
        ("--training.pretrain_steps 0", "pretrain_steps must be"),
        ("--center no.such:thing", "--center: cannot import"),
        ("--out one.jsonl", "one.jsonl"),
        ("--shortest 999", "lower --shortest"),
    ],
)
def test_mistakes_get_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty.json").touch()
    Path("one.jsonl").write_text('{"text": "Mix well."}')
    with pytest.raises(SystemExit, match=f"^tddi: error: .*{message}.*$"):
        main(["experiment", *arguments.split()])


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "tddi", "experiment", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--shift" in finished.stdout
    assert "torch" not in finished.stderr
