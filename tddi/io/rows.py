"""A user's data as sequences, with their targets, domains, times and ids."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from tddi.io.batch import Batch
from tddi.io.cells import Numbers, read_inputs, read_targets, spells_lists
from tddi.io.errors import blaming
from tddi.io.layout import Columns, Rows
from tddi.io.roles import Roles, expected_names, find_roles
from tddi.io.runs import cut_runs
from tddi.io.sources import BATCH_BYTES, batches_of

_DEFAULTS = Columns()
WHOLE_BYTES = 2**22


@contextmanager
def collector_paused() -> Iterator[None]:
    """Parsed rows hold no cycles, and the garbage collector would walk them all again as they pile up."""
    with ExitStack() as resume:
        if gc.isenabled():
            gc.disable()
            resume.callback(gc.enable)
        yield


@collector_paused()
def read_rows(
    source: Any,
    columns: Columns = _DEFAULTS,
    *,
    usual: Columns = _DEFAULTS,
    file_format: str | None = None,
    task: str | None = None,
    per_step: bool | None = None,
    domains_from_paths: bool = True,
) -> Rows:
    """Read all of anything that `tddi.read` takes, of a table, or of standard input as `-`.

    Args:
        usual: The columns that a model was made from. They fill in for `columns` where the file has them.
        file_format: A suffix such as `csv` or `jsonl.gz`, in place of the file's own.
        task: `classes` or `regression`. By default targets with decimals are real numbers.
        per_step: With channels, whether each step keeps its target. By default only if one changes within a sequence.
        domains_from_paths: Whether, among several files, one with no domain column is named by its path.
    """
    from tddi.io.dates import read_times

    with blaming(source):
        expected, implied = expected_names(columns, usual), domains_from_paths and not columns.time
        batch = Batch.joined(list(batches_of(source, columns, expected, file_format, WHOLE_BYTES, implied)))
        roles = find_roles(batch, columns, usual)
        parts = list(_sequences([batch], roles, columns, task, labelled=True))
        if not parts:
            raise ValueError("every row is unlabelled")
        fields = zip(*(vars(own).values() for own in parts), strict=True)
        rows = parts[0] if len(parts) == 1 else Rows(*(lists[0] and list(chain(*lists)) for lists in fields))
        if roles.time and rows.units and rows.numbers:
            times = Batch({roles.time: rows.times}, rows.units, np.array(rows.numbers), batch.delimiter)
            rows = replace(rows, times=read_times(times, roles.time, columns.time_format, Numbers(columns.decimal)))
        return _shaped(rows, roles, per_step)


def stream_rows(
    source: Any,
    columns: Columns = _DEFAULTS,
    *,
    usual: Columns = _DEFAULTS,
    file_format: str | None = None,
    task: str | None = None,
    per_step: bool | None = None,
    domains_from_paths: bool = True,
    labelled: bool = True,
    size: int = BATCH_BYTES,
) -> Iterator[Rows]:
    """The same sequences, about `size` bytes at a time, with times as written. Only with a `task` are targets read.

    Unless they are `labelled`, rows may lack their domain.
    """
    with blaming(source):
        batches = batches_of(source, columns, expected_names(columns, usual), file_format, size, domains_from_paths)
        if first := next(batches, None):
            roles = find_roles(first, columns, usual)
            roles = roles if task else replace(roles, target=None)
            for rows in _sequences(chain([first], batches), roles, columns, task, labelled):
                yield _shaped(rows, roles, per_step)


def _sequences(
    batches: Iterable[Batch], roles: Roles, columns: Columns, task: str | None, labelled: bool
) -> Iterator[Rows]:
    def file_rows() -> Iterator[Rows]:
        spelled, numbers = None, Numbers(columns.decimal)
        for batch in batches:
            for name in batch.class_labels & {roles.domain, roles.target} if labelled else ():
                batch = batch.select([row for row, cell in enumerate(batch.cells(name)) if cell is not None])
            if not batch:
                continue
            if roles.input:
                spelled = spells_lists(batch, roles.input) if spelled is None else spelled
                inputs: Any = read_inputs(batch, roles.input, spelled)
            else:
                inputs = np.array([numbers(batch, name, gaps=True) for name in roles.channels], np.float32).T
            yield Rows(
                inputs,
                read_targets(batch, roles.target, task, numbers) if roles.target else None,
                list(map(str, (batch.labels if labelled else batch.cells)(roles.domain))) if roles.domain else None,
                batch.cells(roles.time) if roles.time else None,
                (batch.labels if roles.channels else batch.cells)(roles.id) if roles.id else None,
                batch.units,
                batch.numbers.tolist(),
            )

    return cut_runs(file_rows(), roles.run_length, bool(columns.mixed_ids)) if roles.channels else file_rows()


def _shaped(rows: Rows, roles: Roles, per_step: bool | None) -> Rows:
    """Runs of steps have one target each, if they can."""
    if not roles.channels or per_step or not rows.targets:
        return rows
    changing = [row for row, targets in enumerate(rows.targets) if targets.count(targets[0]) < len(targets)]
    if changing and per_step is False:
        place = rows.place(changing[0])
        raise ValueError(f"the target changes within the sequence at {place}, but the model gives one a sequence")
    return rows if changing else replace(rows, targets=[targets[0] for targets in rows.targets])
