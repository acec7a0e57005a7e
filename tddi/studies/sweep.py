"""An experiment for every combination of some settings."""

import time
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from tddi.model import TDDI
from tddi.studies.experiment import run, write_results
from tddi.studies.models import own_parts
from tddi.studies.protocol import Clock, Results, versions
from tddi.studies.reading import make_benchmark, read_sources
from tddi.studies.recipes.experiment import pretrained_model, run_recipes
from tddi.studies.runner import Cell, running
from tddi.studies.settings import SWEPT, ExperimentSettings, SweepSettings
from tddi.studies.shifts import shift_of

# The files of a saved model that has no context yet, and the seconds that it took.
Pretrained = tuple[dict[str, bytes], float]


def sweep(
    data: Any = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """Run the experiment over widths, seeds, presets, shifts and numbers of domains and contexts.

    Args:
        data: As for `tddi.experiment`. Without it, a built-in synthetic corpus.
        out: A folder for the results, whose finished cells are not run again; by default, no files.
        workers: Local processes, of one thread each; by default one a core.
        scheduler: The address of a Dask scheduler to run on instead.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        verbose: Show a progress bar.
        settings: The other options of `tddi sweep`, such as `widths=` and `seeds=`.

    Returns:
        `rows`, as in `results.csv`; `cells`, each one's full results; and `failures`, each with its `cause`.
    """
    checked = SweepSettings(data=data, **settings)
    cells = {own: _cell(own, device) for own in checked.cells()}  # a wrong import path fails here, once and early
    first = next(iter(cells))
    sources = read_sources(data, settings.get("test"), first, range(checked.seeds))
    if not first.on_recipes:
        make_benchmark(sources[0], first)  # and so does data that does not suit the settings
    # One copy of a file serves every seed, so that more seeds keep the finished cells.
    shared = [sources[0]] if all(own is sources[0] for own in sources.values()) else list(sources.values())
    with running(shared, out, workers, scheduler, device, verbose) as runner:
        finished = runner.run("cells", cells)
    about = {"synthetic": sources[0].synthetic}
    results = {
        "settings": asdict(checked),
        "versions": versions(),
        "data": {"name": sources[0].name} | about,
        "rows": [_swept(c) | {"domains": len(own["domains"])} | about | own["metrics"] for c, own in finished.items()],
        "cells": list(finished.values()),
        "failures": [_swept(cell) | {"cause": runner.failures[cell]} for cell in cells if cell not in finished],
    }
    if out is not None:
        _write(results, Path(out))
    return results


def _cell(settings: ExperimentSettings, device: str) -> Cell:
    """Cells of recipes that can share a pretraining do."""
    shift = settings.shift if ":" not in settings.shift else "own"
    title, own_code = f"{settings.preset}-{shift}-w{settings.width}-s{settings.seed}", [*own_parts(settings).values()]
    identity = asdict(settings) | {"data": None, "test": None}
    if not settings.on_recipes:
        return Cell(title, identity, _natural_task, (settings, device), [*own_code, shift_of(settings)])
    shared = replace(settings, shift="permuted", domains=2, contexts=None, interleave=False)
    return Cell(title, identity, _recipes_task, (settings, device), own_code, (_pretrain_task, shared, device))


def _warm_clock(**seconds: float) -> Clock:
    """Processor time, without the imports that a worker's first training would be charged for."""
    for name in ("tddi.training.trainer", "torch._dynamo"):
        import_module(name)
    return Clock(time.thread_time, **seconds)


def _natural_task(sources: list[Any], settings: ExperimentSettings, device: str) -> Results:
    source, runtime = sources[settings.seed % len(sources)], {"device": device, "verbose": False, "log_dir": None}
    return run(source, make_benchmark(source, settings), settings, _warm_clock(), runtime)[1]


def _pretrain_task(sources: list[Any], settings: ExperimentSettings, device: str) -> Pretrained:
    clock = _warm_clock()
    model = pretrained_model(make_benchmark(sources[0], settings), settings, clock, device=device)
    with TemporaryDirectory() as folder:
        model.save(folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}, clock.seconds["pretrain"]


def _recipes_task(sources: list[Any], settings: ExperimentSettings, device: str, pretrained: Pretrained) -> Results:
    (corpus,), (files, seconds) = sources, pretrained
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        model = TDDI.load(folder, device=device, **own_parts(settings))
    clock = _warm_clock(pretrain=seconds)
    return run_recipes(model, corpus.recipe_count, make_benchmark(corpus, settings), settings, clock, shares=[1.0])


def _swept(cell: ExperimentSettings) -> dict[str, Any]:
    return {name: getattr(cell, name) for name in SWEPT.values()} | {"contexts": cell.contexts or 0}


def _write(results: Results, folder: Path) -> None:
    rows = results["rows"]
    for stale in folder.glob("tensorboard/cell-*/events.out.tfevents.*"):
        stale.unlink()
    write_results("sweep", results, folder, list(dict.fromkeys([*SWEPT.values(), *(k for row in rows for k in row)])))
    with SummaryWriter(str(folder / "tensorboard")) as board:
        for row, cell in zip(rows, results["cells"], strict=True):
            swept = {name: row[name] for name in SWEPT.values()}
            board.add_hparams(swept, cell["metrics"], run_name="-".join(map(str, ["cell", *swept.values()])))
