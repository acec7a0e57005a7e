"""Neighbouring rows of a source, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tddi.data.validation import tensors_in


@dataclass(frozen=True, eq=False)
class Batch:
    """Each column is a list or one of Arrow's chunked arrays.

    Attributes:
        units, numbers: Where each row starts, such as "line" and 7.
        delimiter: Set for CSV, whose cells are all still text.
        class_labels: The columns in which a Hub set leaves some rows unlabelled on purpose.
    """

    columns: dict[str, Any]
    units: list[str]
    numbers: np.ndarray
    delimiter: str | None = None
    class_labels: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.numbers)

    @classmethod
    def counted(cls, columns: dict[str, Any], before: int = 0, unit: str = "row") -> Batch:
        count = len(next(iter(columns.values()), ()))
        return cls(columns, [unit] * count, before + 1 + np.arange(count))

    @classmethod
    def of_records(cls, records: Sequence[dict[str, Any]], before: int = 0, unit: str = "record") -> Batch:
        """Empty records are left out, and a field that a record lacks is None."""
        numbers, filled = [at for at, own in enumerate(records, before + 1) if own], list(filter(None, records))
        columns = {name: [own.get(name) for own in filled] for name in dict.fromkeys(chain.from_iterable(filled))}
        return cls(columns, [unit] * len(numbers), np.array(numbers))

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        if not batches:
            raise ValueError("holds no rows of data")
        columns: dict[str, Any] = {}
        for name in dict.fromkeys(name for batch in batches for name in batch.columns):
            parts: list[Any] = [batch.columns.get(name) for batch in batches]
            if len(kinds := {getattr(part, "type", None) for part in parts}) == 1 and None not in kinds:
                columns[name] = pa.chunked_array([chunk for part in parts for chunk in part.chunks], *kinds)
            else:
                columns[name] = list(chain.from_iterable(batch.cells(name) for batch in batches))
        units, numbers = list(chain(*(own.units for own in batches))), np.concatenate([own.numbers for own in batches])
        return replace(batches[0], columns=columns, units=units, numbers=numbers)

    def select(self, rows: list[int]) -> Batch:
        def taken(cells: Any) -> Any:
            return [cells[row] for row in rows] if isinstance(cells, list) else cells.take(np.array(rows, np.int64))

        columns = {name: taken(cells) for name, cells in self.columns.items()}
        return replace(self, columns=columns, units=taken(self.units), numbers=self.numbers[rows])

    def cells(self, name: str, count: int | None = None) -> list[Any]:
        column = self.columns[name][:count] if name in self.columns else [None] * len(self)
        if isinstance(column, list):
            return column
        if isinstance(tensors := tensors_in(column), np.ndarray):
            return list(tensors)
        if not pa.types.is_timestamp(column.type):
            return column.to_pylist()
        # pyarrow imports pandas for nanoseconds and for time zones.
        times = column.cast(pa.timestamp("us"), safe=False).to_pylist()
        return [time and time.replace(tzinfo=UTC) for time in times] if column.type.tz else times

    def labels(self, name: str, lists_too: bool = False) -> list[Any]:
        """The cells of a column that holds a name or a number in every row."""
        column = self.columns.get(name)
        if getattr(column, "type", None) == pa.string() and not getattr(column, "null_count", 0):
            # Few of them differ, so each is made once.
            coded = pa.concat_arrays(column.chunks).dictionary_encode()  # type: ignore[union-attr]
            if "" not in (names := coded.dictionary.to_pylist()):
                return np.array(names, object).take(np.from_dlpack(coded.indices).astype(int)).tolist()
        cells = self.cells(name)
        if set(map(type, cells)) - {str, int} or "" in cells:
            for row, cell in enumerate(cells):
                if cell is None or (isinstance(cell, str | float) and (cell == "" or cell != cell)):
                    raise self.fault(row, name, "the value is missing")
                if isinstance(cell, bytes | dict) or (isinstance(cell, list | np.ndarray) and not lists_too):
                    raise self.fault(row, name, f"expected a name or a number, but got a {type(cell).__name__}")
        return cells

    def fault(self, row: int, name: str, cause: str) -> ValueError:
        return ValueError(f"{self.units[row]} {self.numbers[row]}, column {name!r}: {cause}")
