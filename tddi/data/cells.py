"""Read the cells of an input or a target column."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from tddi.data.batches import Batch
from tddi.data.columns import list_in
from tddi.data.numbers import Numbers

_NUMERAL = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_NOT_STEPS = "expected a list of numbers for each step, all of one length"


@dataclass(frozen=True)
class InputColumn:
    """A column of sequences. In CSV the first row says whether they are lists, wherever a batch ends."""

    name: str
    spells_lists: bool

    @classmethod
    def of(cls, batch: Batch, name: str) -> "InputColumn":
        return cls(name, name.casefold() != "text" and _spells_lists(batch, name))

    def read(self, batch: Batch) -> list[Any]:
        if self.spells_lists:
            cells = _spelled_lists(batch, self.name)
        else:
            cells = _arrow_steps(batch.columns.get(self.name)) or batch.cells(self.name)
        sequences = []
        for row, cell in enumerate(cells):
            try:
                sequences.append(_sequence(cell))
            except ValueError as error:
                raise batch.fault(row, self.name, str(error)) from error
        return sequences


def read_targets(batch: Batch, name: str, task: str | None, numbers: Numbers) -> list[Any]:
    """A whole column of labels as they were typed, or of real numbers. Without a `task`, decimals are real."""
    if _spells_lists(batch, name):
        return _spelled_lists(batch, name)
    cells = batch.filled(name)
    if any(isinstance(cell, list) for cell in cells):
        return cells
    if task == "regression" or (task is None and _are_real(cells, batch, name)):
        return numbers.column(batch, name).tolist()
    return [cell if isinstance(cell, str | int | float) else str(cell) for cell in batch.labels(name)]


def _are_real(cells: list[Any], batch: Batch, name: str) -> bool:
    """Mostly, not wholly: a stray `n/a` among measurements is an error, not a reason to make classes of them."""
    if any(not isinstance(cell, str | int) and hasattr(cell, "__float__") for cell in cells):
        return True
    numerals = [cell for cell in cells if isinstance(cell, str) and _NUMERAL.fullmatch(cell)]
    decimal = next((cell for cell in numerals if "." in cell or "," in cell), None)
    if decimal is None or len(numerals) <= len(cells) / 2:
        return False
    if batch.delimiter is None:
        cause = f"{decimal!r} is a number stored as text; give --task regression, or classes if it is a label"
        raise batch.fault(cells.index(decimal), name, cause)
    return True


def _spells_lists(batch: Batch, name: str) -> bool:
    first = (batch.delimiter and batch.first(name)) or ""
    # NumPy's ['a' 'b'] and [[1. 2.]] count too, so that they are refused instead of read as text.
    return list_in(first) is not None or (first.startswith(("['", "[[")) and first.endswith("]"))


def _spelled_lists(batch: Batch, name: str) -> list[Any]:
    lists = [list_in(cell) for cell in batch.filled(name)]
    if None in lists:
        raise batch.fault(lists.index(None), name, 'expected a list as JSON writes it, such as ["a", "b"]')
    return lists


def _sequence(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        raise ValueError("the value is missing")
    if isinstance(cell, int | float):
        return str(cell)
    if not isinstance(cell, list | np.ndarray):
        raise ValueError(f"expected text or a list, but got a {type(cell).__name__}")
    if len(cell) and isinstance(cell[0], list | np.ndarray):
        return _steps(cell)
    if float in map(type, cell):
        raise ValueError(f"{_NOT_STEPS}: [[1.5], [2.5]] is two steps, and [[1.5, 2.5]] is one")
    return cell


def _steps(cell: Any) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            steps = np.asarray(cell, np.float32)
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(_NOT_STEPS) from error
    if steps.ndim != 2:
        raise ValueError(_NOT_STEPS)
    if not np.isfinite(steps).all():
        raise ValueError(f"step {np.isfinite(steps).all(1).argmin() + 1} has a missing or infinite number")
    return steps


def _arrow_steps(column: Any) -> list[np.ndarray] | None:
    """Arrow's lists of lists of numbers as arrays. None if they are anything else, or irregular."""
    kind = getattr(getattr(getattr(column, "type", None), "value_type", None), "value_type", None)
    if not str(kind).startswith(("halffloat", "float", "double", "int", "uint")):
        return None
    arrays: list[np.ndarray] = []
    for chunk in filter(len, column.chunks):
        steps = chunk.flatten()
        values = steps.flatten()
        if chunk.null_count or steps.null_count or values.null_count:
            return None
        widths = np.from_dlpack(steps.value_lengths())
        if not len(widths) or (widths != widths[0]).any():
            return None
        table = np.from_dlpack(values).astype(np.float32).reshape(len(widths), widths[0])
        arrays += np.split(table, np.from_dlpack(chunk.value_lengths()).cumsum()[:-1])
    return arrays
