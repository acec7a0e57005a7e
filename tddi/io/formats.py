"""A reader for each format. Each imports its library when it runs, since a command needs only one."""

import csv
import io
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from tddi.io.batch import Batch
from tddi.io.delimited import delimited_batches
from tddi.io.errors import listed
from tddi.io.files import File
from tddi.io.header import MOST_HEADER_LINES
from tddi.io.records import json_batches, line_batches

_WORD_FIELDS = ("tokens", "lemmas", "upos", "xpos", "feats", "heads", "deprels", "deps", "misc")
# Dictionary encoding hides how large Parquet's rows are.
MOST_ROWS = 4096


def arrow_batch(table: pa.Table, before: int, features: dict[str, Any]) -> Batch:
    """`features` are those of `datasets`, as plain data. A `ClassLabel` gets its names, and None for -1."""
    batch = Batch.counted(dict(zip(table.column_names, table.columns, strict=True)), before)
    labels = {}
    for name, feature in features.items():
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if name in batch.columns and feature.get("_type") == "ClassLabel":
            labels[name] = _named(batch.cells(name), dict(enumerate(feature["names"])))
    return replace(batch, columns=batch.columns | labels, class_labels=frozenset(labels))


def _named(cells: list[Any], names: dict[int, str]) -> list[Any]:
    return [_named(cell, names) if isinstance(cell, list) else names.get(cell) for cell in cells]


def _delimited(file: File, usual: str = ",") -> Iterator[Batch]:
    return delimited_batches(file.blocks(), usual, file.options.delimiter, file.expected)


def _lines(file: File) -> Iterator[Batch]:
    before = 0
    for block in file.blocks():
        lines = list(map(str.strip, block.decode().split("\n")[:-1]))
        batch, before = Batch.counted({"text": lines}, before, "line"), before + len(lines)
        yield batch if all(lines) else batch.select([row for row, line in enumerate(lines) if line])


def document(file: File) -> Iterator[Batch]:
    text = b"".join(file.blocks()).decode().strip()
    yield Batch.counted({"text": [text] if text else []}, unit="line")


def _conllu(file: File) -> Iterator[Batch]:
    """The text of a sentence is not named `text`, which would be the input although the tags belong to `tokens`."""
    import conllu

    before, pending = 0, ""
    for block in chain(map(bytes.decode, file.blocks()), ["\n\n"]):
        whole, _, pending = (pending + block).rpartition("\n\n")
        records = []
        try:
            for sentence in conllu.parse(whole, ("id", *_WORD_FIELDS), dict.fromkeys(_WORD_FIELDS, list.__getitem__)):
                words = [word for word in sentence if isinstance(word["id"], int)]
                if any(word["id"] != place or "misc" not in word for place, word in enumerate(words, 1)):
                    raise ValueError("each word needs 10 fields and the next number, and a blank line ends a sentence")
                comments = {"sent_id": sentence.metadata.get("sent_id"), "sentence": sentence.metadata.get("text")}
                records.append(words and comments | {name: [word[name] for word in words] for name in _WORD_FIELDS})
        except (conllu.exceptions.ParseException, ValueError) as error:
            raise ValueError(f"not valid CoNLL-U from sentence {before + len(records) + 1} on: {error}") from error
        yield Batch.of_records(records, before, "sentence")  # type: ignore[arg-type]
        before += len(records)


@contextmanager
def on_disk(file: File, suffix: str = "") -> Iterator[str]:
    """The path of the file or, if it is packed or piped, of a copy. An index at its end must be read first."""
    with file.open() as stream:
        if isinstance(stream, io.BufferedReader) and not file.is_pipe and stream.name.endswith(suffix):
            yield stream.name
            return
        with TemporaryDirectory() as folder:
            with Path(folder, f"copy{suffix}").open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            yield copy.name


def _parquet(file: File) -> Iterator[Batch]:
    from pyarrow.parquet import ParquetFile

    try:
        with on_disk(file) as path, ParquetFile(path, buffer_size=2**20, pre_buffer=False) as parquet:
            groups, before = map(parquet.metadata.row_group, range(parquet.num_row_groups)), 0
            row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            info = json.loads((parquet.schema_arrow.metadata or {}).get(b"huggingface", "{}")).get("info", {})
            for rows in parquet.iter_batches(min(file.size // (row_bytes + 1) + 1, MOST_ROWS), use_threads=False):
                yield arrow_batch(pa.Table.from_batches([rows]), before, info.get("features", {}))
                before += len(rows)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"not valid Parquet ({error})") from error


def _workbook(file: File) -> Iterator[Batch]:
    """A sheet is read as the CSV file that it would be saved as. Of several, it is the one with an expected column."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open() as stream, CalamineWorkbook.from_filelike(io.BytesIO(stream.read())) as book:
            sheets = {name: sheet for name in book.sheet_names if (sheet := book.get_sheet_by_name(name)).height}
    except CalamineError as error:
        raise ValueError(f"not a valid workbook ({error})") from error
    chosen = [own for name, own in sheets.items() if (file.options.sheet or name).casefold() == name.casefold()]
    if len(chosen) > 1:
        heads = (chain(*own.to_python(nrows=MOST_HEADER_LINES)) for own in chosen)
        named = [any(str(cell).strip().casefold() in file.expected for cell in cells) for cells in heads]
        chosen = list(compress(chosen, named))
    if sheets and len(chosen) != 1:
        raise ValueError(f"choose one of the sheets {listed(sheets)} with --sheet")
    rows = (row for sheet in chosen for row in sheet.to_python(skip_empty_area=False))
    cells = ([int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return delimited_batches([text.getvalue().replace("\r", "").encode()], ",", ",", file.expected)


def _arrays(file: File) -> Iterator[Batch]:
    """Each array is a column, and its first axis the rows. A row of floats is one step."""
    with on_disk(file) as path:
        try:
            loaded = np.load(path, mmap_mode="r", allow_pickle=False)
            arrays = {"features": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except ValueError as error:
            raise ValueError("not a NumPy file of numbers or strings; pickled objects are never loaded") from error
        if len(lengths := {len(array) for array in arrays.values() if array.ndim}) != 1:
            shapes = listed([f"{name} {list(array.shape)}" for name, array in arrays.items()])
            raise ValueError(f"the arrays must have the same number of rows, but are {shapes}")
        (count,), step = lengths, 1 + file.size * max(lengths) // (1 + sum(own.nbytes for own in arrays.values()))
        for start in range(0, count, step):
            parts = {name: np.array(array[start : start + step]) for name, array in arrays.items() if array.ndim}
            yield Batch.counted({name: _array_cells(part) for name, part in parts.items()}, start)


def _array_cells(array: np.ndarray) -> list[Any]:
    if array.ndim == 2 and array.dtype.kind == "f":
        return list(array[:, None])
    return list(array) if array.ndim > 2 else (array.astype(str) if array.dtype.kind in "SM" else array).tolist()


def _time_series(file: File) -> Iterator[Batch]:
    try:
        from aeon.datasets import load_from_ts_file
    except ImportError:
        raise ImportError("reading .ts files needs aeon: pip install 'tddi[aeon]'") from None
    with on_disk(file, ".ts") as path:
        series, labels, about = load_from_ts_file(path, return_meta_data=True)
    named = {"target" if about.get("targetlabel") else "domain": labels.tolist()} if len(labels) else {}
    yield Batch.counted({"features": [own.T for own in series]} | named, unit="series")


READERS: dict[str, Callable[[File], Iterator[Batch]]] = {
    ".csv": _delimited,
    ".tsv": lambda file: _delimited(file, "\t"),
    ".json": lambda file: json_batches(file.blocks(), among_others=False),
    **dict.fromkeys((".jsonl", ".ndjson"), lambda file: line_batches(file.blocks())),
    **dict.fromkeys((".txt", ".text", ".log"), _lines),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".npy", ".npz"), _arrays),
    ".parquet": _parquet,
    ".conllu": _conllu,
    ".ts": _time_series,
}
