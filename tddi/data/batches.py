"""Gather a parser's records into batches of columns, of bounded size."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC
from itertools import chain
from queue import Queue
from threading import Thread
from typing import Any, NamedTuple

BATCH_BYTES = 2**19
_MOST_WAITING = 2048

Record = dict[str, Any]


class Header(NamedTuple):
    """The first row of a CSV or TSV file, and what separates its cells."""

    names: list[str]
    unnamed: set[str]
    delimiter: str


# Where a row starts ("line 7"), and its record and None, or its cells and their header.
Entry = tuple[str, Any, Header | None]


@dataclass(frozen=True, eq=False)
class Batch:
    """Neighbouring rows of a file.

    Attributes:
        columns: Lists, or Arrow's chunked arrays where the source is Arrow already.
        places: Where each row starts.
        delimiter: Set for CSV and TSV, whose cells are all still text.
    """

    columns: dict[str, Any]
    places: list[str]
    delimiter: str | None = None

    @classmethod
    def of_entries(cls, entries: Sequence[Entry]) -> Batch:
        """A field that a record lacks is None. A column with neither a name nor a value is left out."""
        places, rows, header = [entry[0] for entry in entries], [entry[1] for entry in entries], entries[0][2]
        if header is None:
            names = dict.fromkeys(chain.from_iterable(rows))
            return cls({name: [record.get(name) for record in rows] for name in names}, places)
        cells, width = list(chain.from_iterable(rows)), len(header.names)
        columns = {name: cells[place::width] for place, name in enumerate(header.names)}
        kept = {name: column for name, column in columns.items() if name not in header.unnamed or any(column)}
        return cls(kept, places, header.delimiter)

    @classmethod
    def of_arrow(cls, table: Any, rows_before: int = 0) -> Batch:
        places = [f"row {rows_before + row + 1}" for row in range(len(table))]
        return cls(dict(zip(table.column_names, table.columns, strict=True)), places)

    def cells(self, name: str) -> list[Any]:
        column = self.columns.get(name, [None] * len(self.places))
        return column if isinstance(column, list) else _arrow_cells(column)

    def first(self, name: str) -> Any:
        head = self.columns[name][:1]
        return (head if isinstance(head, list) else _arrow_cells(head))[0]

    def filled(self, name: str) -> list[Any]:
        """The cells of a column that may have no gaps."""
        cells = self.cells(name)
        for row, cell in enumerate(cells):
            if cell is None or cell == "" or cell != cell:
                raise self.fault(row, name, "the value is missing")
        return cells

    def labels(self, name: str) -> list[Any]:
        """The cells of a column that holds one name or number a row."""
        cells = self.filled(name)
        for row, cell in enumerate(cells):
            if isinstance(cell, (bytes, dict, list)):
                raise self.fault(row, name, f"expected a name or a number, but got a {type(cell).__name__}")
        return cells

    def fault(self, row: int, name: str, cause: str) -> ValueError:
        return ValueError(f"{self.places[row]}, column {name!r}: {cause}")


def _arrow_cells(column: Any) -> list[Any]:
    import pyarrow as pa

    if not pa.types.is_timestamp(column.type):
        return column.to_pylist()
    # pyarrow imports pandas for nanoseconds and for time zones.
    times = column.cast(pa.timestamp("us"), safe=False).to_pylist()
    return [time and time.replace(tzinfo=UTC) for time in times] if column.type.tz else times


@contextmanager
def collector_paused() -> Iterator[None]:
    """Parsed rows hold no cycles, and the garbage collector would walk them all again as they pile up."""
    with ExitStack() as resume:
        if gc.isenabled():
            gc.disable()
            resume.callback(gc.enable)
        yield


def gathered(
    entries: Iterable[tuple[Entry, int]], size: float, is_idle: Callable[[], bool] = lambda: False
) -> Iterator[Batch]:
    """Batches of about `size` characters. Each entry comes with the number of characters read so far."""
    held, start = [], 0
    for entry, position in entries:
        held.append(entry)
        if position - start >= size or is_idle():
            yield Batch.of_entries(held)
            held, start = [], position
    if held:
        yield Batch.of_entries(held)


def gathered_live(entries: Iterable[tuple[Entry, int]], size: float) -> Iterator[Batch]:
    """The same for a pipe: a thread waits for input, and a batch ends early once nothing more has arrived."""
    arrived: Queue[Any] = Queue(_MOST_WAITING)

    def receive() -> None:
        try:
            for entry in entries:
                arrived.put(entry)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    def received() -> Iterator[tuple[Entry, int]]:
        for item in iter(arrived.get, None):
            if isinstance(item, Exception):
                raise item
            yield item

    Thread(target=receive, daemon=True).start()
    return gathered(received(), size, arrived.empty)
