"""An experiment for every combination of some settings."""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from tddi import workers as pools
from tddi.files import write_atomically
from tddi.settings import check_count
from tddi.studies.cells import CellFile, CellFiles, code_digest
from tddi.studies.corpus import Corpus, load_corpus
from tddi.studies.recipe_study import Results, own_parts, versions
from tddi.studies.reporting import write_report
from tddi.studies.reporting.text import as_csv
from tddi.studies.settings import SWEPT, ExperimentSettings, SweepSettings
from tddi.studies.tasks import Pretrained, cell_task, pretrain_task, pretraining_of


def sweep(
    data: str | Path | None = None,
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
        data: What `tddi.read` reads. Without it, a built-in synthetic corpus.
        out: A folder for the results, whose finished cells are not run again; by default, no files.
        workers: Local processes, of one thread each; by default one a core.
        scheduler: The address of a Dask scheduler to run on instead.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        verbose: Show a progress bar.
        settings: The other options of `tddi sweep`, such as `widths=` and `seeds=`.

    Returns:
        `rows`, as in `results.csv`; `cells`, each one's full results; and `failures`, each with its `cause`.
    """
    checked = SweepSettings(data=data, **settings)  # type: ignore[arg-type]
    cells = checked.cells()
    own_parts(cells[0])  # a wrong import path should fail once, and early
    if workers is not None:
        check_count("workers", workers)
    corpus = load_corpus(checked.data, checked.column)
    files = cell_files(cells, corpus, out, device)
    finished = {cell: found for cell in cells if (found := files[cell].read())}
    causes = {}
    if missing := [cell for cell in cells if cell not in finished]:
        with pools.start(corpus, workers, scheduler) as pool:
            outcomes = _outcomes(missing, pool, device)
            for cell, outcome in tqdm(outcomes, "cells", len(cells), initial=len(finished), disable=not verbose):
                if isinstance(outcome, BaseException):
                    causes[cell] = pools.cause_of(outcome)
                    continue
                finished[cell] = outcome
                files[cell].write(outcome)
    results = {
        "settings": asdict(checked),
        "versions": versions(),
        "data": {"name": corpus.name, "synthetic": corpus.synthetic},
        "rows": [_swept(c) | {"synthetic": corpus.synthetic} | finished[c]["metrics"] for c in cells if c in finished],
        "cells": [finished[cell] for cell in cells if cell in finished],
        "failures": [_swept(cell) | {"cause": causes[cell]} for cell in cells if cell in causes],
    }
    if out is not None:
        _write(results, Path(out))
    return results


def _outcomes(
    cells: list[ExperimentSettings], pool: pools.Workers, device: str
) -> Iterator[tuple[ExperimentSettings, Results | BaseException]]:
    """Each cell's results or error, as they come. Cells that can share a pretraining do."""
    groups: dict[ExperimentSettings, list[ExperimentSettings]] = {}
    for cell in cells:
        groups.setdefault(pretraining_of(cell), []).append(cell)
    queue: deque[pools.Job] = deque(
        (members, pretrain_task, key, device, code_digest()) for key, members in groups.items()
    )
    for members, outcome in pool.outcomes(queue):
        if isinstance(outcome, Pretrained):
            # First in line, so that a kill wastes few pretrainings.
            queue.extendleft(([cell], cell_task, cell, device, code_digest(), outcome) for cell in members)
        else:
            yield from ((cell, outcome) for cell in members)


def cell_files(
    cells: list[ExperimentSettings], corpus: Corpus, out: str | Path | None, device: str
) -> dict[ExperimentSettings, CellFile]:
    files = CellFiles(out, corpus.name, (corpus.sentences.values, corpus.sentences.lengths, corpus.recipes), device)
    return {
        cell: files.of(
            f"{cell.preset}-{cell.shift}-w{cell.width}-s{cell.seed}",
            asdict(replace(cell, data=None)),
            own_parts(cell).values(),
        )
        for cell in cells
    }


def _swept(cell: ExperimentSettings) -> dict[str, Any]:
    return {name: getattr(cell, name) for name in SWEPT.values()} | {"contexts": cell.contexts or 0}


def _write(results: Results, folder: Path) -> None:
    rows = results["rows"]
    columns = list(dict.fromkeys(key for row in [dict.fromkeys(SWEPT.values()), *rows] for key in row))
    write_atomically(folder / "results.csv", as_csv(columns, rows).encode())
    write_atomically(folder / "results.json", json.dumps(results).encode())
    write_report("sweep", results, folder)
    for stale in folder.glob("tensorboard/cell-*/events.out.tfevents.*"):
        stale.unlink()
    with SummaryWriter(str(folder / "tensorboard")) as board:
        for row, cell in zip(rows, results["cells"], strict=True):
            swept = {name: row[name] for name in SWEPT.values()}
            board.add_hparams(swept, cell["metrics"], run_name="-".join(map(str, ["cell", *swept.values()])))
