"""Join rows that are single steps into sequences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from tddi.io.layout import Rows

# Alternating ids show at once, so a long stream need not remember them all.
_MOST_IDS_REMEMBERED = 10_000

_Key = tuple[Any, str | None, str | None]


@dataclass
class _Run:
    first: Rows
    values: list[np.ndarray] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)
    steps: int = 0


def cut_runs(batches: Iterable[Rows], length: int | None, mixed_ids: bool) -> Iterator[Rows]:
    """For each batch of steps, the sequences that it completes; then the rest, which may be shorter.

    A sequence ends after `length` steps, and where the id, the domain or the file changes. Its targets are a list.
    """
    unfinished: dict[_Key, _Run] = {}
    recent: dict[_Key, None] = {}
    previous = None
    for steps in batches:
        finished: list[_Run] = []
        for key, start, end in _stretches(steps):
            if key != previous and not mixed_ids:
                _check_new(key, previous, recent, steps.place(start))
                finished += unfinished.values()
                unfinished.clear()
            previous = key
            while start < end:
                run = unfinished.get(key) or unfinished.setdefault(key, _Run(steps.select([start])))
                stop = min(end, start + length - run.steps) if length else end
                run.values.append(np.asarray(steps.inputs[start:stop]))
                run.targets += (steps.targets or [])[start:stop]
                run.steps += stop - start
                start = stop
                if run.steps == length:
                    finished.append(unfinished.pop(key))
        if finished:
            yield _joined(finished)
    if unfinished:
        yield _joined(list(unfinished.values()))


def _stretches(steps: Rows) -> Iterator[tuple[_Key, int, int]]:
    nothing: list[Any] = [None] * len(steps)
    start = 0
    for key, group in groupby(zip(steps.ids or nothing, steps.domains or nothing, steps.units or nothing, strict=True)):
        end = start + len(list(group))
        yield key, start, end
        start = end


def _check_new(key: _Key, previous: _Key | None, recent: dict[_Key, None], place: str) -> None:
    if key in recent and previous and key[0] != previous[0]:
        raise ValueError(f"{place}: id {key[0]!r} comes back after other ids; sort the rows by id, or give --mixed_ids")
    recent[key] = None
    if len(recent) > _MOST_IDS_REMEMBERED:
        del recent[next(iter(recent))]


def _joined(runs: list[_Run]) -> Rows:
    lists: dict[str, Any] = {
        name: items and [getattr(run.first, name)[0] for run in runs] for name, items in vars(runs[0].first).items()
    }
    lists["inputs"] = [np.concatenate(run.values) for run in runs]
    lists["targets"] = lists["targets"] and [run.targets for run in runs]
    return Rows(**lists)
