"""A source as a `datasets.Dataset`, or as a list of documents."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tddi.io.batch import Batch
from tddi.io.cells import Numbers, list_in
from tddi.io.errors import blaming, listed
from tddi.io.hub import is_hub_name, read_from_hub
from tddi.io.layout import Columns
from tddi.io.records import RECIPE_COLUMNS
from tddi.io.roles import expected_names, find_column, named_column
from tddi.io.rows import WHOLE_BYTES, collector_paused
from tddi.io.sources import batches_of

if TYPE_CHECKING:
    from datasets import Dataset

# Leading zeros, a plus, or more digits than a float holds: `007`, `+44` and long ids are names.
_NAME = r"^(\+|-?0\d|-?\d{16})|[a-df-zA-DF-Z]"


@collector_paused()
def read(source: Any, *, format: str | None = None, **options: Any) -> Dataset:
    """Read what the commands read. Local data is parsed in memory, afresh on every call.

    Args:
        source: A file, a folder, a pattern such as `logs/*.csv`, a list of those, `recipe-box`, or the `owner/name`
            of a data set on the Hugging Face Hub.
        format: A suffix such as `csv` or `jsonl.gz`, in place of the file's own.
        options: `encoding`, `delimiter`, `decimal`, `sheet`, `hub_config` or `split`, as for the commands.

    Raises:
        ValueError: The data is empty, malformed or in an unsupported format.
        OSError: The source is missing, unreadable or unreachable.
    """
    from datasets import Dataset

    given = Columns(**options)
    with blaming(source):
        if isinstance(source, str) and is_hub_name(source):
            return read_from_hub(source, given.hub_config, given.split)
        batch = Batch.joined(list(batches_of(source, given, expected_names(given, given), format, WHOLE_BYTES)))
        # Without a fingerprint, datasets would hash the whole table to make one.
        return Dataset(
            pa.table({name: _typed(batch, name, given.decimal) for name in batch.columns}), fingerprint=uuid4().hex
        )


def read_documents(source: Any, column: str | None = None, options: Columns | None = None) -> Iterator[str]:
    """One text for each recipe or document that is not empty, in file order, with steps joined by newlines.

    `column` is by default the first of `instructions`, `directions` and `text`, or else the only text column.
    """
    with blaming(source):
        expected = expected_names(Columns(column), Columns())
        batches = batches_of(source, options or Columns(), expected, size=WHOLE_BYTES, domains_from_paths=False)
        first, found = next(batches, None) or Batch.joined([]), False
        name = _document_column(first, column)
        for batch in chain([first], batches):
            for document in filter(
                None, map(_document_in, filter(None, batch.cells(find_column(batch.columns, name) or name)))
            ):
                found = True
                yield document
        if not found:
            raise ValueError(f"column {name!r} is empty in every row")


def _document_column(batch: Batch, column: str | None) -> str:
    def holds_text(name: str) -> bool:
        kind = _typed(batch, name, None).type
        return str(getattr(kind, "value_type", kind)) in ("string", "large_string", "string_view", "null")

    usual = (find_column(batch.columns, name) for name in (*RECIPE_COLUMNS, "text"))
    name = named_column(batch.columns, column) if column else next(filter(None, usual), None)
    texts = list(filter(holds_text, [name] if name else batch.columns))
    if len(texts) != 1:
        cause = f"column {name!r} does not hold text" if name else "cannot tell which column holds the text"
        raise ValueError(f"{cause}; choose one of {listed(batch.columns)} with --column")
    return texts[0]


def _document_in(cell: Any) -> str:
    if not isinstance(cell, list):
        steps = list_in(cell := str(cell))
        cell = steps if steps is not None and all(isinstance(step, str) for step in steps) else [cell]
    text = "\n".join(filter(None, (str(step).strip() for step in cell if step is not None)))
    return text.replace("\r\n", "\n").replace("\N{NO-BREAK SPACE}", " ")


def _typed(batch: Batch, name: str, decimal: str | None) -> Any:
    """A column of CSV becomes numbers or lists if it is nothing else, and an empty cell becomes None."""
    cells = batch.columns[name]
    if isinstance(cells, list):
        return _array(name, cells)
    if not batch.delimiter:
        return cells
    is_empty = pc.equal(cells, "")
    cells = pc.if_else(is_empty, None, cells) if pc.any(is_empty).as_py() else cells
    first = cells.drop_null()[:1].to_pylist()
    if first and first[0].lstrip("-")[:1].isdigit():
        values = Numbers(decimal).values(batch, name)[0]
        wholes = cells.filter(values == np.rint(values))
        if (
            np.isfinite(values).sum() == len(cells) - cells.null_count
            and not pc.any(pc.match_substring_regex(wholes, _NAME)).as_py()
        ):
            are_integers = (
                len(wholes) == len(cells) - cells.null_count
                and pc.all(pc.utf8_is_digit(pc.utf8_ltrim(wholes, "-"))).as_py()
            )
            return cells.cast(pa.int64()) if are_integers else pa.array(values, from_pandas=True)
    if first and list_in(first[0]) is not None:
        lists = [cell and list_in(cell) for cell in cells.to_pylist()]
        return _array(name, lists) if lists.count(None) == cells.null_count else cells
    return cells


def _array(name: str, cells: list[Any]) -> pa.Array:
    try:
        return pa.array([cell.tolist() for cell in cells] if isinstance(cells[0], np.ndarray) else cells)
    except (pa.ArrowException, OverflowError) as error:
        # As text, a broken list of numbers would pass for a sentence.
        if all(isinstance(cell, list | None) for cell in cells):
            raise ValueError(f"the lists in column {name!r} mix types ({error})") from error
        return pa.array([cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells])
