"""Parse a local file or folder into an Arrow table, by its suffix."""

from __future__ import annotations

import gzip
import io
import json
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from tddi.data.delimited import parse_delimited
from tddi.data.errors import blaming
from tddi.data.records import Record, parse_json, parse_json_lines, parse_json_member, to_columns

if TYPE_CHECKING:
    import pyarrow as pa

Columns = dict[str, list[Any]]


def _parse_lines(text: IO[str]) -> Columns:
    return {"text": [line.strip() for line in text if line.strip()]}


_TEXT_PARSERS: dict[str, Callable[[IO[str]], Columns]] = {
    ".json": lambda text: to_columns(parse_json(text.read())),
    ".jsonl": lambda text: to_columns(parse_json_lines(text)),
    ".ndjson": lambda text: to_columns(parse_json_lines(text)),
    ".csv": partial(parse_delimited, usual_delimiter=","),
    ".tsv": partial(parse_delimited, usual_delimiter="\t"),
    ".txt": _parse_lines,
}
_SUFFIXES = (*_TEXT_PARSERS, ".parquet", ".zip")


def read_table(path: Path) -> pa.Table:
    """The rows of a file, or of the JSON files in a folder or a zip; never an empty table."""
    table = _to_table(to_columns(_folder_records(path))) if path.is_dir() else _file_table(path)
    if table.num_rows == 0:
        raise ValueError("holds no rows of data")
    return table


def _file_table(path: Path) -> pa.Table:
    suffix = _format_suffix(path)
    if suffix not in _SUFFIXES:
        raise ValueError(f"unsupported file type; expected {', '.join(_SUFFIXES)}, plain or with .gz")
    with path.open("rb") as file:
        if not file.peek(1):
            raise ValueError("the file is empty")
        stream = _unpacked(file, path)
        if suffix == ".parquet":
            return _parquet_table(stream)
        if suffix == ".zip":
            return _to_table(to_columns(_zip_records(stream)))
        with _as_text(stream) as text:
            return _to_table(_TEXT_PARSERS[suffix](text))


def _format_suffix(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def _unpacked(file: IO[bytes], path: PurePath) -> Any:
    return gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file


def _as_text(stream: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(stream, encoding="utf-8-sig")


def _parquet_table(stream: IO[bytes]) -> pa.Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = pa.BufferReader(stream.read())
    try:
        return pq.ParquetFile(content).read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"not valid Parquet ({error})") from error


def _folder_records(folder: Path) -> list[Record]:
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return _member_records(names, lambda name: (folder / name).open("rb"))


def _zip_records(stream: IO[bytes]) -> list[Record]:
    with zipfile.ZipFile(stream) as archive:
        try:
            return _member_records(archive.namelist(), archive.open)
        except RuntimeError as error:  # a password, or a compression method that zipfile lacks
            raise ValueError(f"cannot unpack the zip ({error})") from error


def _member_records(names: Iterable[str], open_member: Callable[[str], IO[bytes]]) -> list[Record]:
    members = [path for path in map(PurePosixPath, names) if _is_visible_json(path)]
    if not members:
        raise ValueError("holds no .json files; files of other types are read one at a time, unzipped")
    records = []
    for member in members:
        with blaming(member), open_member(str(member)) as file, _as_text(_unpacked(file, member)) as text:
            records += parse_json_member(text.read())
    return records


def _is_visible_json(path: PurePath) -> bool:
    return _format_suffix(path) == ".json" and not any(part.startswith(".") for part in path.parts)


def _to_table(columns: Columns) -> pa.Table:
    import pyarrow as pa

    return pa.table({name: _to_array(name, cells) for name, cells in columns.items()})


def _to_array(name: str, cells: list[Any]) -> pa.Array:
    import pyarrow as pa

    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError) as error:
        # As text, a broken list of numbers would pass for a sentence.
        if all(isinstance(cell, list | None) for cell in cells):
            raise ValueError(f"the lists in column {name!r} mix types ({error})") from error
        return pa.array([cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells])
