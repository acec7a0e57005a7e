"""A user's file as sequences, with their targets, domains, times and ids."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tddi.data.columns import _default_column, _named_column, find_column
from tddi.data.errors import blaming
from tddi.data.layout import Columns
from tddi.data.readers import read


@dataclass(frozen=True, eq=False)
class Rows:
    """Sequences in file order. Each other list has an item for each of them, or is None if the file lacks it.

    Attributes:
        inputs: Strings, lists of tokens, lists of ids, or float32 arrays `[steps, features]`.
    """

    inputs: list[Any]
    targets: list[Any] | None = None
    domains: list[str] | None = None
    times: list[Any] | None = None
    ids: list[Any] | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def select(self, indices: Iterable[int]) -> "Rows":
        chosen = list(indices)
        lists: list[Any] = [items and [items[index] for index in chosen] for items in vars(self).values()]
        return Rows(*lists)


def read_rows(source: str | Path, columns: Columns | None = None) -> Rows:
    """Read all of anything that `tddi.read` takes."""
    columns = columns or Columns()
    table = read(source).data.table
    names = table.column_names

    def cells(given: str | None, usual: str = "") -> Any:
        name = _named_column(names, given) if given else usual and find_column(names, usual)
        return table[name].to_pylist() if name else None

    with blaming(source):
        usual = next(filter(None, (find_column(names, name) for name in ("text", "tokens", "features"))), None)
        name = columns.input or usual or _default_column({field.name: field.type for field in table.schema})
        domains = cells(columns.domain, "domain")
        return Rows(
            _sequences(table[_named_column(names, name)].combine_chunks()),
            cells(columns.target, "target"),
            domains and [str(domain) for domain in domains],
            cells(columns.time),
            cells(columns.id),
        )


def _sequences(column: Any) -> list[Any]:
    if not hasattr(getattr(column.type, "value_type", None), "value_type"):
        return column.to_pylist()
    steps = column.flatten()
    values = steps.flatten().to_numpy(zero_copy_only=False).astype(np.float32).reshape(len(steps), -1)
    return np.split(values, np.cumsum([len(cell) for cell in column])[:-1])
