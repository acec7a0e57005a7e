"""Labelled data in memory, as batches of rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tddi.data.containers import opened
from tddi.data.validation import plain, rows_of
from tddi.evaluation.task import label_text
from tddi.io.layout import Rows

# A routing holds a number for each row and context.
BATCH_ROWS = 2048


def in_batches(rows: Rows) -> Iterator[Rows]:
    for start in range(0, len(rows), BATCH_ROWS):
        yield rows.select(range(start, min(len(rows), start + BATCH_ROWS)))


def of_collections(inputs: Any, domains: Any, targets: Any) -> Iterator[Rows]:
    inputs = opened(inputs)[0]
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


def with_known_labels(table: Any, model: Any) -> Any:
    """A `ClassLabel` column is read by its names, unless the model has learned it by its indices."""
    snapshot = model._trained()
    labels = (label for own in (snapshot.shared.schema, *snapshot.contexts.values()) for label in own.labels)
    known = {*model.contexts, *map(label_text, labels)}
    for name, feature in dict(getattr(table, "features", None) or {}).items() if hasattr(table, "cast_column") else ():
        names = getattr(getattr(feature, "feature", feature), "names", ())
        if known.isdisjoint(names) and not known.isdisjoint(map(str, range(len(names)))):
            from datasets import List, Value

            table = table.cast_column(name, List(Value("int64")) if hasattr(feature, "feature") else Value("int64"))
    return table


def _rows(start: int, inputs: Any, **lists: Any) -> Rows:
    rows = Rows(inputs, units=["index"] * len(inputs), numbers=list(range(start, start + len(inputs))), **lists)
    return replace(rows, domains=rows.domains and [_domain(plain(cell)) for cell in rows.domains])


def _domain(cell: Any) -> str:
    """A gap is the empty name, which no context can have."""
    if isinstance(cell, list | tuple | dict):
        raise TypeError(f"a domain must be a name or a number, but got a {type(cell).__name__}")
    return "" if cell is None or str(cell) == "<NA>" or cell != cell else str(cell)
