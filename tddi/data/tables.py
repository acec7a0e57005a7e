"""A batch as a typed Arrow table. Import this late: pyarrow is slow to load."""

import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tddi.data.batches import Batch
from tddi.data.columns import list_in

# No leading zeros and no more digits than a float holds: `007` and long ids are names.
_INTEGER = r"-?(0|[1-9][0-9]{0,14})"
_NUMBER = _INTEGER + r"(\.[0-9]+)?([eE][-+][0-9]+)?"
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


def as_table(batch: Batch) -> pa.Table:
    return pa.table({name: _column(name, cells, batch.delimiter) for name, cells in batch.columns.items()})


def _column(name: str, cells: Any, delimiter: str | None) -> pa.Array:
    if not isinstance(cells, list):
        return cells
    return _array(name, cells) if delimiter is None else _typed(name, cells, delimiter)


def _typed(name: str, cells: list[str], delimiter: str) -> pa.Array:
    """A column of CSV as numbers or as lists if it is nothing else, and otherwise as text."""
    texts = pa.array([cell or None for cell in cells])
    if texts.null_count == len(texts):
        return texts
    numerals = pc.replace_substring(texts, ",", ".") if delimiter == ";" and _has_decimal_commas(cells) else texts
    for pattern, kind in ((_INTEGER, pa.int64()), (_NUMBER, pa.float64())):
        if all(_all_match(part, pattern) for part in (numerals[:16], numerals)):
            return numerals.cast(kind)
    lists = []
    for cell in cells:
        lists.append(list_in(cell))
        if cell and lists[-1] is None:
            return texts
    return _array(name, lists)


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(texts, f"^{pattern}$"), min_count=0).as_py()


def _has_decimal_commas(cells: list[str]) -> bool:
    # 1,234 could be a thousand or about one: it takes another cell of the column to tell.
    return "." not in "".join(cells) and not all(_THOUSANDS.fullmatch(cell) for cell in cells if "," in cell)


def _array(name: str, cells: list[Any]) -> pa.Array:
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError) as error:
        # As text, a broken list of numbers would pass for a sentence.
        if all(isinstance(cell, list | None) for cell in cells):
            raise ValueError(f"the lists in column {name!r} mix types ({error})") from error
        return pa.array([cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells])
