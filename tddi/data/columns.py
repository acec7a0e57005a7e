"""Find columns by name, and the documents in a table."""

from __future__ import annotations

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyarrow import DataType

RECIPE_COLUMNS = ("instructions", "directions")
TEXT_COLUMNS = (*RECIPE_COLUMNS, "text")
_MOST_NAMES_LISTED = 20


def find_column(columns: Sequence[str], name: str, option: str = "column") -> str | None:
    """The column called `name`, whatever its letter case and outer spaces, or None.

    >>> find_column(["Text", "Domain"], "domain")
    'Domain'
    """
    matches = [column for column in columns if column.strip().casefold() == name.strip().casefold()]
    if len(matches) > 1:
        raise ValueError(f"{listed(matches)} could each be {name!r}; give the exact name with --{option}")
    return matches[0] if matches else None


def named_column(columns: Sequence[str], name: str, option: str = "column") -> str:
    """The column that the user named with `--option`."""
    found = name if name in columns else find_column(columns, name, option)
    if found is None:
        other = ", or learn the whole file as one domain with --domain_name" if option == "domain" else ""
        raise ValueError(f"no column {name!r}; {_hint(columns, option)}{other}")
    return found


def listed(names: Sequence[str]) -> str:
    """Names for an error message."""
    shown = ", ".join(repr(name) for name in names[:_MOST_NAMES_LISTED])
    return f"{shown}, ..." if len(names) > _MOST_NAMES_LISTED else shown


def list_in(cell: str) -> list[Any] | None:
    """The list that a cell spells, as JSON or as pandas writes it, or None.

    >>> list_in('["Mix.", "Bake."]'), list_in("[Serves 4]")
    (['Mix.', 'Bake.'], None)
    """
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with suppress(ValueError):
        return json.loads(cell)
    if cell.startswith(("['", '["')):
        with suppress(ValueError, SyntaxError, TypeError):
            # The round trip rejects NumPy's ['a' 'b'], which Python would read as ['ab'].
            if repr(items := list(ast.literal_eval(cell))) == cell:
                return items
    return None


def document_column(types: dict[str, DataType], column: str | None) -> str:
    """The name of `column`, or of the column most likely to hold the texts."""
    name = _default_column(types) if column is None else named_column(list(types), column)
    if not _is_text(types[name]) and str(getattr(types[name], "value_type", types[name])) != "null":
        raise ValueError(f"column {name!r} holds {types[name]}, not text; {_hint(list(types))}")
    return name


def _default_column(types: dict[str, DataType]) -> str:
    columns = list(types)
    for name in TEXT_COLUMNS:
        if found := find_column(columns, name):
            return found
    text_columns = [name for name in columns if _is_text(types[name])]
    if len(text_columns) != 1:
        raise ValueError(f"cannot tell which column holds the text; {_hint(columns)}")
    return text_columns[0]


def _hint(columns: Sequence[str], option: str = "column") -> str:
    return f"choose one of {listed(columns)} with --{option}"


def _is_text(column_type: DataType) -> bool:
    """Whether the cells are strings or lists of strings."""
    return str(getattr(column_type, "value_type", column_type)) in ("string", "large_string", "string_view")


def document_in(cell: Any) -> str:
    """A text, or a list of steps joined by newlines."""
    if not isinstance(cell, list):
        steps = list_in(cell := str(cell))
        cell = steps if steps is not None and all(isinstance(step, str) for step in steps) else [cell]
    text = "\n".join(filter(None, (str(step).strip() for step in cell if step is not None)))
    return text.replace("\r\n", "\n").replace("\N{NO-BREAK SPACE}", " ")
