"""Read a column as finite numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tddi.data.batches import Batch

_LARGEST = float(np.finfo(np.float32).max)
_STARTS_AS_NUMBER = re.compile(r"\W{0,2}\d(?!/)")


@dataclass
class Numbers:
    """Reads the numbers of one file, which must keep to one decimal mark."""

    mark: str | None = None

    def column(self, batch: Batch, name: str) -> np.ndarray:
        cells = batch.cells(name)
        if self.mark is None and batch.delimiter == ";":
            self.mark = next((mark for cell in cells for mark in ",." if mark in (cell or "")), None)
        values = self.values(cells)
        if not (is_valid := np.abs(values) <= _LARGEST).all():
            row = int(is_valid.argmin())
            raise batch.fault(row, name, self._complaint(cells[row]))
        return values

    def refuse_units(self, batch: Batch, names: list[str]) -> None:
        """Loggers often write units under the header. Skipping such a row could skip a broken step."""
        cells = [batch.first(name) for name in names]
        if any(cells) and all(isinstance(cell, str) and not _STARTS_AS_NUMBER.match(cell) for cell in cells):
            raise batch.fault(0, names[0], f"{cells[0]!r} is not a number; delete the row if it holds units")

    def values(self, cells: list[Any]) -> np.ndarray:
        """The number in each cell, or NaN."""
        if self.mark != ",":
            with suppress(OverflowError, TypeError, ValueError):
                return np.fromiter(map(float, cells), float, len(cells))
        return np.array([self._value(cell) for cell in cells])

    def _value(self, cell: Any) -> float:
        if isinstance(cell, str):
            if self.mark == ",":
                cell = "" if "." in cell else cell.replace(",", ".")
            cell = cell.replace("\N{MINUS SIGN}", "-")
        try:
            return float(cell)
        except (OverflowError, TypeError, ValueError):
            return np.nan

    def _complaint(self, cell: Any) -> str:
        if cell is None or cell == "":
            return "the value is missing"
        other = "." if self.mark == "," else ","
        if other in str(cell) and np.isfinite(Numbers(other)._value(cell)):
            return f"{cell!r} is ambiguous; give --decimal {other} if that is the mark, or drop thousands separators"
        return f"{cell!r} is not a plain, finite number"
