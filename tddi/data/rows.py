"""A user's file as sequences, with their targets, domains, times and ids."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tddi.data.batches import BATCH_BYTES, Batch, collector_paused
from tddi.data.cells import InputColumn, read_targets
from tddi.data.errors import blaming
from tddi.data.formats import WHOLE, only
from tddi.data.layout import Columns, Rows
from tddi.data.numbers import Numbers
from tddi.data.readers import source_batches
from tddi.data.roles import Roles, expected_names, find_roles
from tddi.data.runs import cut_runs

__all__ = ["Rows", "read_rows", "stream_rows"]

_DEFAULTS = Columns()


@collector_paused()
def read_rows(
    source: str | Path,
    columns: Columns = _DEFAULTS,
    *,
    usual: Columns = _DEFAULTS,
    file_format: str | None = None,
    task: str | None = None,
    per_step: bool | None = None,
) -> Rows:
    """Read all of anything that `tddi.read` takes, or of standard input as `-`.

    Args:
        usual: The columns that a model was made from. They fill in for `columns` where the file has them.
        file_format: A suffix such as `csv` or `jsonl.gz`, in place of the file's own.
        task: `classes` or `regression`. By default targets with decimals are real numbers.
        per_step: With channels, whether each step keeps its target. By default only if one changes within a sequence.
    """
    with blaming(source):
        batch = only(source_batches(source, WHOLE, file_format, expected_names(columns, usual)))
        roles, numbers = find_roles(batch, columns, usual), Numbers(columns.decimal)
        numbers.refuse_units(batch, roles.channels)
        rows = _concatenated(list(_sequences([batch], roles, columns, numbers, True, task)))
        if roles.channels and per_step is not True:
            rows = _with_one_target_each(rows, required=per_step is False)
        return _with_times_read(rows, roles, columns, numbers)


def stream_rows(
    source: str | Path,
    columns: Columns = _DEFAULTS,
    *,
    usual: Columns = _DEFAULTS,
    file_format: str | None = None,
    size: int = BATCH_BYTES,
    labelled: bool = False,
    task: str | None = None,
    per_step: bool | None = None,
) -> Iterator[Rows]:
    """The same sequences, about `size` bytes of the file at a time, with times as written.

    Only with `labelled` are targets read and missing domains refused. Give `task` and `per_step` with it, since one
    batch cannot settle them.
    """
    with blaming(source):
        batches = source_batches(source, size, file_format, expected_names(columns, usual))
        if first := next(batches, None):
            roles, numbers = find_roles(first, columns, usual), Numbers(columns.decimal)
            numbers.refuse_units(first, roles.channels)
            for rows in _sequences(chain([first], batches), roles, columns, numbers, labelled, task):
                yield _with_one_target_each(rows, required=True) if roles.channels and per_step is False else rows


def _sequences(
    batches: Iterable[Batch], roles: Roles, columns: Columns, numbers: Numbers, labelled: bool, task: str | None
) -> Iterator[Rows]:
    def file_rows() -> Iterator[Rows]:
        column = None
        for batch in batches:
            if labelled and roles.domain:
                batch.labels(roles.domain)
            targets = read_targets(batch, roles.target, task, numbers) if labelled and roles.target else None
            if roles.input:
                column = column or InputColumn.of(batch, roles.input)
                inputs: Any = column.read(batch)
            else:
                inputs = np.stack([numbers.column(batch, name) for name in roles.channels], axis=1, dtype=np.float32)
            yield Rows(
                inputs,
                targets,
                [str(domain) for domain in batch.cells(roles.domain)] if roles.domain else None,
                batch.cells(roles.time) if roles.time else None,
                (batch.filled if roles.channels else batch.cells)(roles.id) if roles.id else None,
                batch.places,
            )

    return cut_runs(file_rows(), roles.run_length, bool(columns.mixed_ids)) if roles.channels else file_rows()


def _concatenated(parts: list[Rows]) -> Rows:
    lists: dict[str, Any] = {
        name: items and [item for part in parts for item in getattr(part, name)]
        for name, items in vars(parts[0]).items()
    }
    return Rows(**lists)


def _with_one_target_each(rows: Rows, required: bool) -> Rows:
    for row, targets in enumerate(rows.targets or []):
        if targets.count(targets[0]) < len(targets):
            if not required:
                return rows
            raise ValueError(
                f"the target changes within the sequence at {rows.place(row)}, but the model gives one a sequence"
            )
    return replace(rows, targets=rows.targets and [targets[0] for targets in rows.targets])


def _with_times_read(rows: Rows, roles: Roles, columns: Columns, numbers: Numbers) -> Rows:
    if rows.times is None:
        return rows
    from tddi.data.dates import read_times

    def fault(row: int, cause: str) -> ValueError:
        return ValueError(f"{rows.place(row)}, column {roles.time!r}: {cause}")

    return replace(rows, times=read_times(rows.times, columns.time_format, numbers, fault))
