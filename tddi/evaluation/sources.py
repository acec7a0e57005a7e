"""Labelled data in memory, as batches of rows."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from tddi.data.validation import plain, rows_of
from tddi.io.layout import Columns, Rows

# A routing holds a number for each row and context.
BATCH_ROWS = 2048
_USUAL_NAMES = {"input": ("text", "tokens", "features"), "target": ("target",), "domain": ("domain",), "id": ()}


def in_batches(rows: Rows) -> Iterator[Rows]:
    for start in range(0, len(rows), BATCH_ROWS):
        yield rows.select(range(start, min(len(rows), start + BATCH_ROWS)))


def of_collections(inputs: Any, domains: Any, targets: Any) -> Iterator[Rows]:
    if domains is None and targets is None:
        raise TypeError("pass the true domains= or targets= of the inputs")
    # The rows of a matrix would pass for sequences of one channel, which the model refuses to guess.
    kept = getattr(inputs, "ndim", 0) == 2 and not hasattr(inputs, "columns")
    inputs = inputs if kept else rows_of("data", inputs)
    labels = {"domains": domains, "targets": targets}
    labels = {name: rows_of(name, items) for name, items in labels.items() if items is not None}
    for name, items in labels.items():
        if len(items) != len(inputs):
            raise ValueError(f"there are {len(inputs):,} inputs, but {len(items):,} {name}")
    for start in range(0, len(inputs), BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        yield _rows(start, inputs[batch], **{name: items[batch] for name, items in labels.items()})


def is_table(data: Any) -> bool:
    return (hasattr(data, "iloc") and hasattr(data, "columns")) or hasattr(data, "with_format")


def of_table(table: Any, given: Columns, usual: Columns, known: dict[str, Collection[str]]) -> Iterator[Rows]:
    """The rows of a pandas `DataFrame` or a `datasets.Dataset`, with a sequence in each.

    `known` holds the model's names for each `domain` and `target`. They tell whether it learned a `ClassLabel` column
    by its names or by its indices.
    """
    if isinstance(table, dict):
        raise TypeError(f"data holds the splits {list(table)}; pass one of them")
    if given.channels:
        raise ValueError("channels= reads a file with a step a row; pass that file, or a table with a sequence a row")
    is_frame = hasattr(table, "iloc")
    names = _columns(list(table.columns if is_frame else table.column_names), given, usual)
    if is_frame:
        starts = range(0, len(table), BATCH_ROWS)
        batches = ({name: _cells(table[name].iloc[at : at + BATCH_ROWS]) for name in names.values()} for at in starts)
    else:
        batches = table.select_columns(list({*names.values()})).with_format(None).iter(BATCH_ROWS)
    for number, batch in enumerate(batches):
        cells = {role: batch[name] for role, name in names.items()}
        for role in () if is_frame else known.keys() & names.keys():
            cells[role] = _decoded(cells[role], (table.features or {}).get(names[role]), known[role])
        yield _rows(number * BATCH_ROWS, **{f"{role}s": items for role, items in cells.items()})


def _columns(names: list[Any], given: Columns, usual: Columns) -> dict[str, Any]:
    """The column of each role that has one."""
    spelled, found = {str(name).casefold(): name for name in names} | {name: name for name in names}, {}
    for role, defaults in _USUAL_NAMES.items():
        asked = getattr(given, role)
        wanted = [name for name in ((getattr(usual, role), *defaults) if asked is None else (asked,)) if name]
        if matches := [spelled[key] for name in wanted for key in (name, name.casefold()) if key in spelled]:
            found[role] = matches[0]
        elif asked:
            raise ValueError(f"the table has no column {asked!r}; choose one of {names} with {role}=")
    free = [name for name in names if name not in found.values()]
    if "input" not in found and len(free) != 1:
        raise ValueError(f"cannot tell which column holds the input; choose one of {names} with input=")
    if not found.keys() & {"domain", "target"}:
        raise ValueError(f"cannot tell which column holds the domain; choose one of {names} with domain=")
    return found if "input" in found else found | {"input": free[0]}


def _cells(column: Any) -> list[Any]:
    """Each of pandas' types has its own kind of gap."""
    return [None if gap else cell for cell, gap in zip(column.tolist(), column.isna(), strict=True)]


def _decoded(cells: list[Any], feature: Any, known: Collection[str]) -> list[Any]:
    if hasattr(feature, "feature"):
        return [cell and _decoded(cell, feature.feature, known) for cell in cells]
    if not hasattr(feature, "names"):
        return cells
    indices = range(len(feature.names))
    by_index = not any(name in known for name in feature.names) and any(str(index) in known for index in indices)
    # -1 marks a row with no label.
    return [None if cell is None or cell < 0 else cell if by_index else feature.names[cell] for cell in cells]


def _rows(start: int, inputs: Any, **lists: Any) -> Rows:
    rows = Rows(inputs, places=[f"index {start + row}" for row in range(len(inputs))], **lists)
    return replace(rows, domains=rows.domains and [_domain(plain(cell)) for cell in rows.domains])


def _domain(cell: Any) -> str:
    """A gap is the empty name, which no context can have."""
    if isinstance(cell, list | tuple | dict):
        raise TypeError(f"a domain must be a name or a number, but got a {type(cell).__name__}")
    return "" if cell is None or str(cell) == "<NA>" or cell != cell else str(cell)
