"""Parse JSON, in the shapes that data comes in, into records."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from tddi.data.batches import Entry, Record
from tddi.data.columns import RECIPE_COLUMNS, TEXT_COLUMNS


def parse_json(text: str) -> list[Record]:
    """The records of a whole file: an array, an object of id -> record or of columns, or one recipe."""
    value = _decode(text)
    if _is_one_record(value) and not any(key.strip().casefold() in RECIPE_COLUMNS for key in value):
        wrapped = [item for item in value.values() if isinstance(item, list)]
        if len(wrapped) == 1 and all(isinstance(item, dict) for item in wrapped[0]):
            return wrapped[0]
        # A lone record of any other kind is more often a table in a shape that we would misread.
        if wrapped or any(isinstance(item, dict) for item in value.values()):
            raise ValueError("expected an array of records, an object of id -> record, or one recipe")
    return _records(value)


def parse_json_member(text: str) -> list[Record]:
    """The records of one file among many, where any object can be a record."""
    return _records(_decode(text))


def parse_json_lines(lines: Iterable[str]) -> Iterator[Entry]:
    """One record for each line that is neither blank nor an empty object."""
    for number, line in enumerate(lines, start=1):
        place = f"line {number}"
        if line.startswith("["):
            raise ValueError(f"{place} starts an array, not an object; a JSON array needs the suffix .json")
        try:
            if line.strip() and (record := _record(json.loads(line.rstrip()), place)):
                yield place, record, None
        except json.JSONDecodeError as error:
            raise _invalid_json(error, number) from error


def _decode(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        # datasets and Spark write JSON Lines under the suffix .json.
        if error.msg == "Extra data" and text.lstrip().startswith("{") and error.colno == 1:
            return [record for _, record, _ in parse_json_lines(text.split("\n"))]
        raise _invalid_json(error, error.lineno) from error


def _invalid_json(error: json.JSONDecodeError, line: int) -> ValueError:
    cause = error.msg.removesuffix(" at")
    return ValueError(f"invalid or truncated JSON ({cause} at line {line}, column {error.colno})")


def _is_one_record(value: Any) -> bool:
    return isinstance(value, dict) and not all(isinstance(item, dict | None) for item in value.values())


def _holds_columns(value: dict[str, Any]) -> bool:
    """Whether this is column -> row -> cell, as pandas writes a table, and not id -> record."""
    first = next(iter(value.values()), None)
    if not first or not all(column and column.keys() == first.keys() for column in value.values()):
        return False
    return all(map(str.isdigit, first)) or any(name.casefold() in TEXT_COLUMNS for name in value.keys() - first.keys())


def _records(value: Any) -> list[Record]:
    if isinstance(value, list):
        return [_record(item, f"item {number}") for number, item in enumerate(value, start=1)]
    if _is_one_record(value):
        return [value]
    if isinstance(value, dict) and _holds_columns(value):
        rows = next(iter(value.values()))
        return [{name: column[row] for name, column in value.items()} for row in rows]
    if isinstance(value, dict):
        return [{"id": key, **record} for key, record in value.items() if record]
    raise ValueError("expected a JSON array or object")


def _record(value: Any, place: str) -> Record:
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, dict | None):
        return value or {}
    raise ValueError(f"{place} is neither a JSON object nor a string")
