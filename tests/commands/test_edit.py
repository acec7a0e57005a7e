import errno
import json
from pathlib import Path

import numpy as np
import pytest

import tddi
from tddi.cli import main
from tests.samples import requests


def run(arguments):
    main(arguments.split())


def write(path, names, count=20):
    rows = [{"text": text, "domain": name} for topic, name in names.items() for text in requests(topic, count)]
    Path(path).write_text(
        "".join(json.dumps(rows[row]) + "\n" for row in np.random.default_rng(0).permutation(len(rows)))
    )


@pytest.fixture(autouse=True)
def two_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, names in {"one": {0: "007", 1: "null"}, "two": {1: "null", 2: "c"}}.items():
        write(f"{folder}.jsonl", names)
        run(f"learn {folder} {folder}.jsonl")


def test_commands_edit_a_folder_and_take_names_as_typed():
    for command in ("extend one two", "rename one null 1e3", "merge one 007 c --into null"):
        run(command)
    assert tddi.load("one").route([requests(topic, 1)[0] for topic in range(3)]).domains == ["null", "1e3", "null"]
    run("forget one null")
    assert tddi.load("one").contexts == ["1e3"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("forget one 007 nobody", "no context is named 'nobody'"),
        ("extend one two nowhere", "not a saved model"),
        ("extend one two ./two", "count twice"),
        ("learn one two.jsonl --workers 0", "workers must be"),
        ("learn one two.jsonl --workers 1 --target text", "no targets"),
        ("learn one holes.jsonl --workers 1", "line 2"),
    ],
)
def test_a_failed_command_leaves_the_folder_as_it_was(command, cause):
    Path("holes.jsonl").write_text('{"text": "a", "domain": "x"}\n{"text": "b", "domain": null}\n')
    before = Path("one/tddi.json").read_bytes()
    with pytest.raises(SystemExit, match=cause):
        run(command)
    assert Path("one/tddi.json").read_bytes() == before


@pytest.mark.parametrize("workers", [1, 2])
def test_a_file_is_learned_in_chunks_with_every_row_once(workers, monkeypatch):
    monkeypatch.setattr("tddi.commands.learn.CHUNK_BYTES", 2**13)
    write("large.jsonl", {0: "007", 3: "d"}, 200)
    run(f"learn one large.jsonl --workers {workers}")
    router = tddi.load("one")
    assert {own["name"]: own["steps"] / 8 for own in router.describe()["contexts"]} == {
        "007": 220,
        "null": 20,
        "d": 200,
    }
    routing = router.route(requests(3, 100, 1))
    assert routing.domains.count("d") >= 97 and routing.unknown.mean() < 0.1


def test_a_dask_cluster_learns_the_chunks():
    from distributed import LocalCluster

    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        run(f"learn one two.jsonl --scheduler {cluster.scheduler_address}")
    assert tddi.load("one").route([requests(topic, 1)[0] for topic in range(3)]).domains == ["007", "null", "c"]


def test_a_chunk_that_fails_leaves_the_router_as_it_was():
    router = tddi.load("one")
    with pytest.raises(TypeError, match="domain 'y'"):
        router.learn_chunks([(["fine", " "], ["x", "blank"]), ([None], ["y"])])
    assert sorted(router.contexts) == ["007", "null"]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_writers_do_not_need_flock(code, monkeypatch):
    def missing(*arguments):
        raise OSError(code, "no flock here")

    monkeypatch.setattr("fcntl.flock", missing)
    monkeypatch.setattr("tddi.persistence.lock._SECONDS_WITHOUT_FLOCK", 0)
    for command in ("learn new one.jsonl", "learn one two.jsonl", "extend new one"):
        run(command)
    assert sorted(tddi.load("new").contexts) == ["007", "c", "null"]
    with tddi.persistence.lock.locked(Path("new/.tddi.lock")), pytest.raises(SystemExit, match="another writer holds"):
        run("forget new c")
