"""What users pass, as plain rows; and how to name it in an error."""

from collections.abc import Collection, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np

_MOST_OBVIOUS_CLASSES = 30
COUNTS_OR_CLASSES = "holds many different whole numbers, which could be classes or counts"


def rows_of(name: str, collection: Any) -> list[Any]:
    """An item for each sequence."""
    if isinstance(collection, str | bytes):
        raise TypeError(f"{name} is one string, not a collection; put it in a list: [text]")
    if hasattr(collection, "columns") or hasattr(collection, "column_names"):
        raise TypeError(f"{name} is a whole table; pass one of its columns")
    if isinstance(collection, Mapping | Set) or not hasattr(collection, "__iter__"):
        raise TypeError(f"{name} is {described(collection)}; pass a list with one item per sequence")
    collection = tensors_in(collection)
    return list(collection if getattr(collection, "ndim", 0) > 2 else plain(collection))


def tensors_in(column: Any) -> Any:
    """One of Arrow's columns of tensors as an array, since it would list each tensor flat. Anything else as it is."""
    if getattr(getattr(column, "type", None), "extension_name", None) != "arrow.fixed_shape_tensor":
        return column
    return (column.combine_chunks() if hasattr(column, "chunks") else column).to_numpy_ndarray()


def plain(value: Any) -> Any:
    """Arrays, tensors and their scalars as Python's own types."""
    return value.tolist() if hasattr(value, "tolist") else value


def flatten(rows: list[Any]) -> tuple[list[Any], np.ndarray]:
    return list(chain.from_iterable(rows)), np.fromiter(map(len, rows), np.int64, len(rows))


def check_types(name: str, rows: list[Any], items: list[Any], allowed: Any, expected: str) -> None:
    """`items` are those of all `rows`."""
    if all(issubclass(kind, allowed) for kind in set(map(type, items))):
        return
    for number, row in enumerate(rows):
        for item in row:
            if not isinstance(item, allowed):
                raise TypeError(f"{name}[{number}] holds {described(item)}; {expected}")


def described(value: Any) -> str:
    if value is None:
        return "None"
    kind = type(value).__name__
    return f"the {kind} {value!r:.40}" if isinstance(value, int | float | str) else f"a {kind}"


def may_be_counts(numbers: Collection[Any]) -> bool:
    """For distinct whole numbers. Many classes are numbered from 0 or 1 without a gap, and counts never are."""
    return len(numbers) > _MOST_OBVIOUS_CLASSES and not (
        min(numbers) in (0, 1) and max(numbers) - min(numbers) < len(numbers)
    )
