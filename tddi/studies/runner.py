"""Run a study's cells side by side, and keep each one that finishes."""

import hashlib
import inspect
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from tddi import workers
from tddi.files import write_atomically
from tddi.settings import check_count
from tddi.studies.protocol import Results, versions

# These only hand out cells or show results, so changing them keeps finished cells.
_PRESENTATION = {"__init__", "cli", "page", "report", "reporting", "summary", "trends", "workers"}


@dataclass(frozen=True)
class Cell:
    """`task(data, *arguments)` on a worker. Everything travels by value, so workers need no shared disk.

    Attributes:
        settings: All that the result depends on, besides the data and the code.
        own_code: A user's classes and functions, whose files count too.
        preparation: A task and its arguments. Cells with an equal one share its result, as their last argument.
    """

    title: str
    settings: Any
    task: Callable[..., Results]
    arguments: tuple[Any, ...]
    own_code: Sequence[Any] = ()
    preparation: tuple[Any, ...] | None = None


@dataclass
class Runner:
    """Keeps a file in `folder` per finished cell, named by a hash of its settings, the data, the code and libraries."""

    pool: workers.Workers
    folder: Path | None
    digest: str
    verbose: bool
    failures: dict[Any, str] = field(default_factory=dict)

    def run(self, phase: str, cells: dict[Any, Cell]) -> dict[Any, Results]:
        """The results of the cells that succeed, in their order. The others' causes go to `failures`."""
        paths = {key: self.folder / self._name(cell) for key, cell in cells.items()} if self.folder else {}
        done = {key: json.loads(path.read_bytes()) for key, path in paths.items() if path.exists()}
        outcomes = self._outcomes({key: cell for key, cell in cells.items() if key not in done})
        for key, outcome in tqdm(outcomes, phase, len(cells), initial=len(done), disable=not self.verbose):
            if isinstance(outcome, BaseException):
                self.failures[key] = workers.cause_of(outcome)
                continue
            done[key] = outcome
            if paths:
                write_atomically(paths[key], json.dumps(outcome).encode())
        return {key: done[key] for key in cells if key in done}

    def _outcomes(self, cells: dict[Any, Cell]) -> Iterator[tuple[Any, Any]]:
        def job(key: Any, *prepared: Any) -> workers.Job:
            return ([key], False), _work, code_digest(), cells[key].task, *cells[key].arguments, *prepared

        groups: dict[Any, list[Any]] = {}
        for key, cell in cells.items():
            groups.setdefault(cell.preparation, []).append(key)
        queue = deque(map(job, groups.pop(None, ())))
        queue.extend(((keys, True), _work, code_digest(), *call) for call, keys in groups.items())
        for (keys, prepares), outcome in self.pool.outcomes(queue):
            if prepares and not isinstance(outcome, BaseException):
                queue.extendleft(job(key, outcome) for key in keys)  # first in line, so that a kill wastes little
            else:
                yield from ((key, outcome) for key in keys)

    def _name(self, cell: Cell) -> str:
        digest = hashlib.sha256(json.dumps([self.digest, cell.settings]).encode())
        for part in cell.own_code:
            if source := getattr(inspect.getmodule(part), "__file__", None):
                digest.update(Path(source).read_bytes())
        return f"{cell.title}-{digest.hexdigest()[:16]}.json"


@contextmanager
def running(
    data: Any, out: str | Path | None, count: int | None, scheduler: str | None, device: str, verbose: bool
) -> Iterator[Runner]:
    """A runner of cells on `data`, in `count` processes or on a Dask `scheduler`."""
    if count is not None:
        check_count("workers", count)
    folder, digest = None if out is None else Path(out, "cells"), hashlib.sha256()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        for content in _contents([code_digest(), versions(), device, data]):
            digest.update(content)
    with workers.start(data, count, scheduler) as pool:
        yield Runner(pool, folder, digest.hexdigest(), verbose)


@cache
def code_digest() -> str:
    """A hash of the code that computes results."""
    paths = sorted(p for p in Path(__file__).parents[1].rglob("*.py") if not {p.stem, p.parent.name} & _PRESENTATION)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


def _contents(data: Any) -> Iterable[bytes]:
    """The bytes of nested data, the same in every process."""
    if isinstance(data, np.ndarray):
        yield from (repr(data.shape).encode(), data.tobytes())
    elif is_dataclass(data):
        yield from _contents([getattr(data, own.name) for own in fields(data)])
    elif isinstance(data, dict):
        yield from _contents(sorted(data.items()))
    elif isinstance(data, list | tuple) and not all(isinstance(item, str | int | float) for item in data):
        yield from (content for item in data for content in _contents(item))
    else:
        yield repr(data).encode()


def _work(data: Any, code: str, task: Callable[..., Any], *arguments: Any) -> Any:
    if code != code_digest():
        raise RuntimeError("the worker has another version of tddi than the client")
    # Workers then never compete for cores, and their number does not change a result.
    torch.set_num_threads(1)
    return task(data, *arguments)
