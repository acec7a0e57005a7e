"""What the cells of a column hold: numbers, lists, sequences or targets."""

import ast
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tddi.data.validation import COUNTS_OR_CLASSES, may_be_counts
from tddi.io.batch import Batch

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_NUMERAL = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+|\d{1,3}([.,\s]\d{3})+[.,]\d+)([eE][-+]?\d+)?")
_GAP = r"^(?i:|nan|n/?a|null|none|#n/a)$"
_LARGEST = float(np.finfo(np.float32).max)
_NOT_STEPS = "expected a list of numbers for each step, all of one length"


@dataclass
class Numbers:
    """Reads the numbers of one source, which must keep to one decimal mark. Between semicolons, the first one met."""

    mark: str | None = None

    def __call__(self, batch: Batch, name: str, gaps: bool = False) -> np.ndarray:
        values, is_gap = self.values(batch, name)
        if (is_bad := ~(np.abs(values) <= _LARGEST) & ~(is_gap & gaps)).any():
            cell, other = batch.cells(name)[row := int(is_bad.argmax())], "." if self.mark == "," else ","
            if is_gap[row]:
                raise batch.fault(row, name, f"the value is missing ({cell!r})")
            fix = (
                f"give --decimal {other} if that is the mark, or drop thousands separators"
                if other in str(cell)
                else ""
            )
            fix = fix or "delete the row if it holds units" * bool(
                row == 0 and np.isnan(values[0]) and not any(map(str.isdigit, str(cell)[:1]))
            )
            raise batch.fault(row, name, f"{cell!r} is not a plain, finite number; {fix}".removesuffix("; "))
        return values

    def values(self, batch: Batch, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The number in each cell or NaN, and whether the cell says that it has none."""
        cells = batch.columns.get(name, [None] * len(batch))
        if isinstance(cells, list) and set(map(type, cells)) <= {float, int, type(None)}:
            return (values := np.array(cells, np.float64)), np.isnan(values)
        if isinstance(cells, list):
            cells = pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())
        if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            if self.mark is None and batch.delimiter == ";":
                self.mark = next((mark for mark in ",." if pc.any(pc.match_substring(cells, mark)).as_py()), None)
            if self.mark == ",":
                cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            values = cells.cast(pa.float64(), safe=False).to_numpy()
            return values, np.isnan(values)
        texts = pc.replace_substring(cells.cast(pa.string()).fill_null(""), "\N{MINUS SIGN}", "-")
        numerals = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None)
        return numerals.cast(pa.float64()).to_numpy(), pc.match_substring_regex(texts, _GAP).to_numpy()


def list_in(cell: str) -> list[Any] | None:
    """The list that a cell spells, as JSON or as pandas writes it, or None.

    >>> list_in('["Mix.", "Bake."]'), list_in("[Serves 4]")
    (['Mix.', 'Bake.'], None)
    """
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with suppress(ValueError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError):
        # The round trip rejects NumPy's ['a' 'b'], which Python would read as ['ab'].
        if cell.startswith(("['", '["')) and repr(items := list(ast.literal_eval(cell))) == cell:
            return items
    return None


def spells_lists(batch: Batch, name: str) -> bool:
    """In CSV, the first row says so. NumPy's ['a' 'b'] and [[1. 2.]] count, so that they are not read as text."""
    first = batch.cells(name, 1)[0] if batch.delimiter and name.casefold() != "text" else ""
    return list_in(first) is not None or (first.startswith(("['", "[[")) and first.endswith("]"))


def _spelled_lists(batch: Batch, name: str) -> list[Any]:
    lists = [list_in(cell) for cell in batch.labels(name)]
    if None in lists:
        raise batch.fault(lists.index(None), name, 'expected a list as JSON writes it, such as ["a", "b"]')
    return lists


def read_inputs(batch: Batch, name: str, spelled: bool) -> list[Any]:
    cells = _spelled_lists(batch, name) if spelled else _arrow_steps(batch.columns.get(name)) or batch.cells(name)
    if set(map(type, cells)) == {str}:
        return cells
    sequences = []
    for row, cell in enumerate(cells):
        try:
            sequences.append(_sequence(cell))
        except (OverflowError, TypeError, ValueError) as error:
            raise batch.fault(
                row, name, str(error) if cell is None or "sequence" not in str(error) else _NOT_STEPS
            ) from error
    return sequences


def _sequence(cell: Any) -> Any:
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        raise ValueError("the value is missing")
    if isinstance(cell, str | int | float):
        return str(cell)
    if not isinstance(cell, list | tuple | np.ndarray):
        raise ValueError(f"expected text or a list, but got a {type(cell).__name__}")
    if len(cell) and isinstance(cell[0], list | np.ndarray):
        with np.errstate(over="ignore"):
            steps = np.asarray(list(cell) if getattr(cell, "ndim", 0) == 1 else cell, np.float32)
        if steps.ndim != 2 or np.isinf(steps).any():
            raise ValueError(_NOT_STEPS if steps.ndim != 2 else "a step has an infinite number")
        return steps
    if float in map(type, cell := cell.tolist() if isinstance(cell, np.ndarray) else cell):
        raise ValueError(f"{_NOT_STEPS}: [[1.5], [2.5]] is two steps, and [[1.5, 2.5]] is one")
    return cell


def _arrow_steps(column: Any) -> list[np.ndarray] | None:
    """Arrow's lists of lists of numbers as arrays, without a Python object a number. None if they are irregular."""
    kind = getattr(getattr(getattr(column, "type", None), "value_type", None), "value_type", None)
    if not str(kind).startswith(("halffloat", "float", "double", "int", "uint")):
        return None
    values = (steps := (rows := pa.concat_arrays(column.chunks)).flatten()).flatten()
    if (
        rows.null_count
        or steps.null_count
        or values.null_count
        or len(np.unique(np.from_dlpack(steps.value_lengths()))) != 1
    ):
        return None
    table = np.from_dlpack(values).astype(np.float32).reshape(len(steps), -1)
    return np.split(table, np.from_dlpack(rows.value_lengths()).cumsum()[:-1])


def read_targets(batch: Batch, name: str, task: str | None, numbers: Numbers) -> list[Any]:
    """Labels as they were typed, or real numbers. Without a `task`, numbers with decimals are real."""
    if spells_lists(batch, name):
        return _spelled_lists(batch, name)
    cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in batch.labels(name, lists_too=True)]
    if list in map(type, cells):
        return cells
    task = task or _task_of(batch, name, cells)
    if task == "regression":
        return numbers(batch, name).tolist()
    return [cell if isinstance(cell, str | int | float) else str(cell) for cell in cells]


def _task_of(batch: Batch, name: str, cells: list[Any]) -> str | None:
    """Mostly numbers will do: a stray `n/a` among measurements is an error, not a reason to make classes of them."""
    counts = Counter(cells)
    numerals = [cell for cell in counts if _NUMERAL.fullmatch(str(cell))]
    if 2 * sum(map(counts.__getitem__, numerals)) <= len(cells):
        return None
    if (decimal := next((cell for cell in numerals if {*str(cell)} & {*".,"}), None)) is None:
        if (
            batch.delimiter
            and numerals == [*counts]
            and all(own.lstrip("-").isdecimal() for own in numerals)
            and may_be_counts({*map(int, numerals)})
        ):
            raise ValueError(f"column {name!r} {COUNTS_OR_CLASSES}, so give --task classes or --task regression")
        return None
    if isinstance(decimal, str) and not batch.delimiter:
        cause = f"{decimal!r} is a number stored as text; give --task regression, or classes if it is a label"
        raise batch.fault(cells.index(decimal), name, cause)
    return "regression"
