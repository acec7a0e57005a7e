"""JSON, in the shapes that data comes in, as records."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow

from tddi.io.batch import Batch

RECIPE_COLUMNS = ("instructions", "directions")
_MANY_LINES = 64


def json_batches(blocks: Iterable[bytes], among_others: bool) -> Iterator[Batch]:
    """An array, an object of id -> record or of columns, or one recipe. Among other files, any object is a record."""
    text = b"".join(blocks).decode()
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        # datasets and Spark write JSON Lines under the suffix .json.
        if error.msg == "Extra data" and text.lstrip().startswith("{") and error.colno == 1:
            return line_batches([text.encode()])
        raise _invalid(error, error.lineno) from error
    return iter([Batch.of_records(_records(_items(value, among_others), "item", 0))])


def line_batches(blocks: Iterable[bytes]) -> Iterator[Batch]:
    before = 0
    for block in blocks:
        count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        yield _uniform_lines(block, count, before) or _any_lines(block.decode().split("\n")[:-1], before)
        before += count


def _uniform_lines(block: bytes, count: int, before: int) -> Batch | None:
    """Many lines with the fields and types of the first. Left to infer those, pyarrow would turn text into dates."""
    with suppress(ArithmeticError, RecursionError, TypeError, ValueError, pa.ArrowException):
        if count >= _MANY_LINES and b"{}\n" not in block:
            schema = pa.schema(pa.infer_type([json.loads(block[: block.index(b"\n")])]))
            reading = arrow.ReadOptions(use_threads=False, block_size=len(block) + 1)
            table = arrow.read_json(pa.BufferReader(block), reading, arrow.ParseOptions(schema, False, "error"))
            table.validate(full=True)
            if len(table) == count:
                return Batch.counted(dict(zip(table.column_names, table.columns, strict=True)), before, "line")
    return None


def _any_lines(lines: list[str], before: int) -> Batch:
    if any(line.startswith("[") for line in lines):
        raise ValueError("a line starts an array, not an object; a JSON array needs the suffix .json")
    try:
        items = json.loads("[" + ",\n".join(line if line.strip() else "null" for line in lines) + "]")
    except json.JSONDecodeError as error:
        raise _invalid(error, before + error.lineno) from error
    if len(items) != len(lines):
        raise ValueError("each line must hold one whole object")
    return Batch.of_records(_records(items, "line", before), before, "line")


def _invalid(error: json.JSONDecodeError, line: int) -> ValueError:
    return ValueError(f"invalid or truncated JSON ({error.msg.removesuffix(' at')} at line {line})")


def _items(value: Any, among_others: bool) -> list[Any]:
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        raise ValueError("expected a JSON array or object")
    if all(isinstance(item, dict | None) for item in value.values()):
        if _holds_columns(value):
            return [{name: column[row] for name, column in value.items()} for row in next(iter(value.values()))]
        return [{"id": key, **record} for key, record in value.items() if record]
    arrays = [item for item in value.values() if isinstance(item, list)]
    if among_others or any(key.strip().casefold() in RECIPE_COLUMNS for key in value):
        return [value]
    if len(arrays) == 1 and all(isinstance(item, dict) for item in arrays[0]):
        return arrays[0]
    # A lone record of any other kind is more often a table in a shape that we would misread.
    if any(isinstance(item, dict | list) for item in value.values()):
        raise ValueError("expected an array of records, an object of id -> record, or one recipe")
    return [value]


def _holds_columns(value: dict[str, Any]) -> bool:
    """Whether this is column -> row -> cell, as pandas writes a table, and not id -> record."""
    first = next(iter(value.values()), None)
    if not first or not all(column and column.keys() == first.keys() for column in value.values()):
        return False
    names = {name.casefold() for name in value.keys() - first.keys()}
    return all(map(str.isdigit, first)) or bool(names & {*RECIPE_COLUMNS, "text"})


def _records(items: list[Any], unit: str, before: int) -> list[Any]:
    if set(map(type, items)) <= {dict}:
        return items
    for number, item in enumerate(items, before + 1):
        if not isinstance(item, dict | str | None):
            raise ValueError(f"{unit} {number} is neither a JSON object nor a string")
    return [{"text": item} if isinstance(item, str) else item for item in items]
