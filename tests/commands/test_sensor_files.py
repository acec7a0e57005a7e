import json
from pathlib import Path

import numpy as np
import pytest

from tddi import TDDI, load
from tddi.cli import main

SMALL = "--width 8 --training.pretrain_steps 10 --training.learn_steps 5"
LEVELS = {"low": (0, 20), "high": (20, 0)}


def log(name, order="trial,at,x,y,machine,state,load", trials=6):
    """Trials of 16 steps for each machine. Swapping x and y would swap the machines."""
    rng, lines = np.random.default_rng(len(order)), [order]
    for machine, level in LEVELS.items():
        for step in range(trials * 16):
            x, y = rng.normal(level).round(3)
            row = {"trial": f"{machine}{step // 16}", "at": step, "x": x, "y": y, "machine": machine}
            row |= {"state": f"0{step // 16 % 2}", "load": round(x / 2, 3)}
            lines.append(",".join(str(row[column]) for column in order.split(",")))
    Path(name).write_text("\n".join(lines))
    return name


def routed(arguments, capsys):
    capsys.readouterr()
    main(f"route {arguments}".split())
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sensor_model_reads_a_new_file_by_the_columns_that_made_it(capsys):
    main(f"learn m {log('a.csv')} --channels x,y --id trial --domain machine --target state {SMALL}".split())
    lines = routed(f"m {log('b.csv', 'y,at,trial,x', trials=2)} --time at", capsys)
    assert [(line["id"], line["time"], line["domain"]) for line in lines] == [
        (f"{machine}{trial}", str(trial * 16), machine) for machine in LEVELS for trial in range(2)
    ]
    assert {line["prediction"] for line in lines} <= {"00", "01"}
    with pytest.raises(SystemExit, match="has task classes"):
        main(["learn", "m", "a.csv", "--task", "regression"])


def test_a_model_of_real_targets_per_step_keeps_that_form(capsys):
    main(f"learn m {log('a.csv')} --channels x,y --run_length 40 --domain machine --target load {SMALL}".split())
    Path("flat.csv").write_text("x,y,load\n" + "".join(f"{step % 7},{step % 5},3\n" for step in range(50)))
    main(["learn", "m", "flat.csv", "--domain_name", "flat"])
    assert TDDI.load("m").contexts == ["low", "high", "flat"]
    predictions = [line["prediction"] for line in routed("m a.csv", capsys)]
    assert [len(steps) for steps in predictions] == [40, 40, 16] * 2
    assert np.mean(predictions[3]) - np.mean(predictions[0]) > 5


def test_rows_of_many_smooth_channels_raise_no_question_of_layout():
    spectra = np.sin(np.arange(40) / 8 + np.arange(12)[:, None])
    names = ",".join(f"band{band}" for band in range(40))
    np.savetxt("a.csv", spectra, delimiter=",", header=names, comments="")
    main(["learn", "m", "a.csv", "--channels", names, "--domain_name", "a"])
    assert load("m").describe()["inputs"] == "vectors of 40"
