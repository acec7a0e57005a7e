import csv
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tddi
from tddi import workers
from tddi.cli import main
from tddi.data.synthetic import synthetic_recipes
from tddi.studies.settings import SweepSettings
from tddi.studies.trends import Rate, gain, verdict

SHARED = {"domains": 2, "test_sentences": 40, "training": {"pretrain_steps": 15, "learn_steps": 8, "action_units": 32}}
GRID = {"widths": "4,8", "seeds": 2, "shifts": "frequency-matched", **SHARED}


def flags(**options):
    return [f"--{name}={value}" for name, value in options.items()]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "recipes.txt"
    path.write_text("\n".join(text.replace("\n", " ") for text in synthetic_recipes(150)))
    return path


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return tddi.sweep(data, out=out, workers=1, **GRID), out


def test_a_cell_is_the_experiment_with_its_settings(unbroken, data):
    results, out = unbroken
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert [(row["width"], row["seed"]) for row in rows] == [("4", "0"), ("4", "1"), ("8", "0"), ("8", "1")]
    alone = tddi.experiment(data, width=8, seed=1, shift="frequency-matched", **SHARED)["metrics"]
    assert results["cells"][-1]["metrics"] == alone
    assert {name: float(rows[-1][name]) for name in alone} == alone
    assert (out / "report.html").read_text().count("<svg") == 1
    boards = sorted((out / "tensorboard").glob("cell-*"))
    assert len(boards) == 4
    assert EventAccumulator(str(boards[0])).Reload().PluginTagToContent("hparams")


def test_after_a_kill_the_same_command_finishes_the_same_table(unbroken, data, here, tmp_path, capsys):
    arguments = ["sweep", *flags(data=data, out=tmp_path, workers=1, **GRID)]
    with subprocess.Popen([sys.executable, "-m", "tddi", *arguments], stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: len(list(tmp_path.glob("cells/*.json"))) >= 1)
        children = psutil.Process(process.pid).children()
        process.kill()
    wait_for(lambda: not any(map(is_alive, children)))
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*.json")}
    assert len(finished) < 4
    main(arguments)
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert (tmp_path / "results.csv").read_bytes() == (unbroken[1] / "results.csv").read_bytes()
    assert "from width 4 to 8" in capsys.readouterr().out


def test_changed_settings_or_data_never_reuse_a_cell(data, here, tmp_path):
    def runs(source, **settings):
        here.clear()
        tddi.sweep(source, out=tmp_path, widths=4, seeds=1, **SHARED, **settings)
        return len(here)

    (tmp_path / data.name).write_text(data.read_text().replace("the", "a", 1))
    assert [runs(data), runs(data), runs(data, shortest=7), runs(tmp_path / data.name)] == [2, 0, 2, 2]


def test_a_cell_of_a_table_is_the_experiment_in_processor_time(here, tmp_path, monkeypatch):
    table = pd.DataFrame({"text": ["good film", "bad film", "bon plat", "sale plat"] * 9, "label": ["up", "down"] * 18})
    table["domain"] = ["en", "en", "fr", "fr"] * 9
    options = {"rivals": False, "controls": False, "training": SHARED["training"]}
    monkeypatch.setattr(time, "thread_time", lambda: 0.0)
    results = tddi.sweep(table, out=tmp_path, shifts="natural", widths="4,8", seeds=1, **options)
    assert [(row["width"], row["domains"]) for row in results["rows"]] == [(4, 2), (8, 2)]
    assert results["cells"][1]["metrics"] == tddi.experiment(table, shift="natural", width=8, **options)["metrics"]
    assert set(results["cells"][1]["timings"].values()) == {0}


def test_a_cell_that_raises_or_crashes_loses_no_other(data, tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(
        "import os, torch, tddi\n"
        "def center(inputs, outputs):\n"
        "    assert inputs != 5, 'five is unlucky'\n"
        "    inputs != 6 or os._exit(1)\n"
        "    return tddi.Windowed((-1,), torch.nn.Linear(inputs, outputs))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    options = flags(data=data, out=tmp_path, widths="5,6,7", seeds=1, center="fragile:center", **SHARED)
    with pytest.raises(SystemExit, match=r"2 cells failed.*\n.*width 5.*five is unlucky\n.*width 6.*Terminated"):
        main(["sweep", *options])
    assert [row["width"] for row in csv.DictReader((tmp_path / "results.csv").read_text().splitlines())] == ["7"]
    assert "five is unlucky" in (tmp_path / "report.html").read_text()


def test_a_worker_that_dies_between_tasks_is_replaced():
    with workers.start(None, 1, None) as pool:
        first = pool.submit(lambda _: os.getpid()).result()
        psutil.Process(first).kill()
        time.sleep(0.5)
        pool.submit(lambda _: None).exception()  # may fail, if the death is not noticed yet
        assert pool.submit(lambda _: os.getpid()).result() != first


def test_a_dask_cluster_survives_the_loss_of_a_worker(unbroken, data, tmp_path):
    with ExitStack() as stack:

        def dask(*arguments, folder):
            (tmp_path / folder).mkdir()
            process = subprocess.Popen(
                [Path(sys.executable).with_name("dask"), *arguments, "--host=127.0.0.1", "--no-dashboard"],
                cwd=tmp_path / folder,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        found = tmp_path / "scheduler.json"
        dask("scheduler", "--port=0", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={found}", folder="s")
        client = stack.enter_context(Client(scheduler_file=str(found), set_as_default=False, timeout=60))
        address = client.scheduler.address
        options = address, "--nthreads=1", "--no-nanny", "--dashboard-address=127.0.0.1:0"
        processes = [dask("worker", *options, folder=name) for name in "ab"]
        client.wait_for_workers(2, timeout=60)
        # A relative path, which leads nowhere in the workers' folders.
        arguments = flags(data=data.name, out=tmp_path / "out", scheduler=address, **GRID)
        sweep = stack.enter_context(
            subprocess.Popen([sys.executable, "-m", "tddi", "sweep", *arguments], cwd=data.parent)
        )
        stack.callback(sweep.kill)
        wait_for(lambda: all(client.processing().values()))
        processes[0].kill()
        assert sweep.wait(timeout=120) == 0
    assert (tmp_path / "out/results.csv").read_bytes() == (unbroken[1] / "results.csv").read_bytes()


def test_lists_can_be_written_in_several_ways():
    for widths in ("4, 8,4", [4, 8], range(4, 9, 4)):
        assert [cell.width for cell in SweepSettings(widths=widths, seeds=1).cells()] == [4, 8]
    assert [cell.contexts for cell in SweepSettings(widths=4, seeds=1, contexts="0,105").cells()] == [None, 105]
    with pytest.raises(ValueError, match="width must be a whole number"):
        SweepSettings(widths="4,wide").cells()


def test_intervals_match_tables():
    assert Rate((0.0, 0.0), 50).interval == pytest.approx((0, 0.0362), abs=1e-4)
    assert Rate((0.1,), 100).interval == pytest.approx((0.049, 0.1762), abs=1e-4)
    # The logarithms have a standard error of 0.4, and Student's t for 2 degrees of freedom is 4.303.
    assert Rate((0.01, 0.02, 0.04), 10**6).interval[1] == pytest.approx(0.07 / 3 * 5.595, rel=1e-3)
    assert gain(Rate((0.362,), 100), Rate((0.0,), 100)) == "> 10.0x"


def test_the_verdict_tells_a_fall_from_noise():
    errors = {4: (0.4, 0.5), 8: (0.1, 0.2), 16: (0.04, 0.05), 32: (0.039, 0.049), 64: (0.001, 0.06)}
    rates = {width: Rate(values, 10_000) for width, values in errors.items()}
    assert verdict(rates) == "falls from width 4 to 16 (10.0x), then is flat within noise from width 16 to 64"
