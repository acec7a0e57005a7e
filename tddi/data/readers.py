"""Read a file, a folder or a named data set as a table or as a list of texts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from tddi.data.batches import Batch
from tddi.data.columns import document_column, document_in
from tddi.data.download import RECIPE_BOX, cached_recipe_box
from tddi.data.errors import blaming
from tddi.data.formats import WHOLE, only, read_batches, read_table
from tddi.data.hub import is_hub_name, read_from_hub

if TYPE_CHECKING:
    from datasets import Dataset

STANDARD_INPUT = "-"
_HUB_BATCH_ROWS = 1024
_DOCUMENT_BYTES = 2**23


def read(source: str | Path, *, split: str | None = None) -> Dataset:
    """Read what the commands read. Local data is parsed in memory, afresh on every call.

    Args:
        source: A JSON, JSON Lines, CSV, TSV, Parquet, CoNLL-U or text file (plain or gzipped), or a zip
            or a folder of JSON files. A string can also be `recipe-box` or a Hugging Face Hub `owner/name`.
        split: The split of a Hub data set; by default `train`, or the only one.

    Raises:
        ValueError: The data is empty, malformed or in an unsupported format.
        OSError: The source is missing, unreadable or unreachable.
    """
    with blaming(source):
        if isinstance(source, str) and is_hub_name(source):
            return read_from_hub(source, split)
        if split is not None:
            raise ValueError(f"only Hugging Face Hub data sets have splits, but got split={split!r}")
        table = read_table(_local_path(source))

        from datasets import Dataset

        # Without a fingerprint, datasets would hash the whole table to make one.
        return Dataset(table, fingerprint=uuid4().hex)


def read_documents(source: str | Path, column: str | None = None) -> Iterator[str]:
    """Read one text per recipe or document, in file order, with steps joined by newlines.

    Empty documents are dropped.

    Args:
        source: Anything that `read` takes.
        column: The column with the text. By default the first of `instructions`, `directions` and
            `text` that exists, in any letter case, or else the only text column.
    """
    from tddi.data.tables import as_table

    with blaming(source):
        batches = (batch for batch in source_batches(source, _DOCUMENT_BYTES, None, ()) if batch.places)
        first, found = only(islice(batches, 1)), False
        name = document_column({field.name: field.type for field in as_table(first).schema}, column)
        for batch in chain([first], batches):
            for document in filter(None, map(document_in, filter(None, batch.cells(name)))):
                found = True
                yield document
        if not found:
            raise ValueError(f"column {name!r} is empty in every row")


def source_batches(
    source: str | Path, size: float, file_format: str | None, expected: Sequence[str]
) -> Iterator[Batch]:
    """What `read` takes, or `-` for standard input, in batches; see `read_batches`."""
    if isinstance(source, str) and is_hub_name(source):
        table = read_from_hub(source, None).data.table
        rows = len(table) + 1 if size == WHOLE else _HUB_BATCH_ROWS
        return (Batch.of_arrow(table.slice(start, rows), start) for start in range(0, len(table), rows))
    return read_batches(None if source == STANDARD_INPUT else _local_path(source), size, file_format, expected)


def _local_path(source: str | Path) -> Path:
    if source == RECIPE_BOX:
        return cached_recipe_box()
    path = Path(source).expanduser()
    # Path("") is the working directory, which an unset shell variable should not select.
    if source == "" or not path.exists():
        raise FileNotFoundError("no such file or folder")
    return path
