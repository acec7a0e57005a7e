"""Parse a local file, a folder or standard input into batches, by its suffix or a named format."""

from __future__ import annotations

import gzip
import io
import math
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from tddi.data.batches import Batch, Entry, Record, collector_paused, gathered, gathered_live
from tddi.data.conllu import parse_conllu
from tddi.data.delimited import parse_delimited
from tddi.data.errors import blaming
from tddi.data.records import parse_json, parse_json_lines, parse_json_member

if TYPE_CHECKING:
    import pyarrow as pa

WHOLE = math.inf

# A parser takes lines, and names that the header is expected to hold.
_Parser = Callable[[Iterable[str], Sequence[str]], Iterable[Entry]]
_TEXT_PARSERS: dict[str, _Parser] = {
    ".json": lambda lines, _: _numbered(parse_json("".join(lines))),
    ".jsonl": lambda lines, _: parse_json_lines(lines),
    ".ndjson": lambda lines, _: parse_json_lines(lines),
    ".csv": lambda lines, names: parse_delimited(lines, ",", names),
    ".tsv": lambda lines, names: parse_delimited(lines, "\t", names),
    ".conllu": lambda lines, _: parse_conllu(lines),
    ".txt": lambda lines, _: _parse_lines(lines),
    ".text": lambda lines, _: _parse_lines(lines),
}
_SUFFIXES = (*_TEXT_PARSERS, ".parquet", ".zip")


@collector_paused()
def read_table(path: Path) -> pa.Table:
    """The rows of a file, or of the JSON files in a folder or a zip; never an empty table."""
    from tddi.data.tables import as_table

    return as_table(only(read_batches(path, WHOLE)))


def only(batches: Iterable[Batch]) -> Batch:
    """The one batch of a source that was read `WHOLE`."""
    found = [batch for batch in batches if batch.places]
    if not found:
        raise ValueError("holds no rows of data")
    return found[0]


def read_batches(
    path: Path | None, size: float, file_format: str | None = None, expected: Sequence[str] = ()
) -> Iterator[Batch]:
    """The rows of `path`, or of standard input, in batches of about `size` bytes.

    Args:
        file_format: A suffix such as `csv` or `jsonl.gz`, in place of the file's own.
        expected: Names of columns, which tell a header from a title.
    """
    if path is not None and path.is_dir():
        names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
        yield from _record_batches(_member_records(names, lambda name: (path / name).open("rb")))
        return
    name = PurePath(f"data.{file_format}") if file_format else path or PurePath()
    suffix = _format_suffix(name)
    if suffix not in _SUFFIXES:
        cause = "unsupported file type" if path or file_format else "standard input needs --format"
        raise ValueError(f"{cause}; expected {', '.join(_SUFFIXES)}, plain or with .gz")
    is_file = path is not None and path.is_file()
    if path and is_file and not path.stat().st_size:
        raise ValueError("the file is empty")
    if suffix in _TEXT_PARSERS:
        gather = gathered if is_file or size == WHOLE else gathered_live
        yield from gather(_text_entries(path, name, expected), size)
    elif suffix == ".parquet":
        from tddi.data.parquet import parquet_batches

        with _opened(path, name) as stream:
            yield from parquet_batches(stream, size)
    else:
        with _opened(path, name) as stream:
            yield from _record_batches(_zip_records(stream))


@contextmanager
def _opened(path: Path | None, name: PurePath) -> Iterator[IO[bytes]]:
    # Not sys.stdin's own buffer: Python aborts at exit if a thread is still waiting on that.
    with open(path or sys.stdin.fileno(), "rb", closefd=path is not None) as file:
        yield _unpacked(file, name)


def _text_entries(path: Path | None, name: PurePath, expected: Sequence[str]) -> Iterator[tuple[Entry, int]]:
    position = 0

    def counted(lines: Iterable[str]) -> Iterator[str]:
        nonlocal position
        for line in lines:
            if not position and "\0" in line[:2]:
                raise ValueError("looks like UTF-16, not UTF-8 text; save it again as UTF-8")
            position += len(line)
            yield line.removeprefix("\N{BYTE ORDER MARK}")  # joined files have one each

    with _opened(path, name) as stream, _as_text(stream) as text:
        for entry in _TEXT_PARSERS[_format_suffix(name)](counted(text), expected):
            yield entry, position


def _parse_lines(lines: Iterable[str]) -> Iterator[Entry]:
    for number, line in enumerate(lines, start=1):
        if text := line.strip():
            yield f"line {number}", {"text": text}, None


def _numbered(records: list[Record]) -> list[Entry]:
    return [(f"record {number}", record, None) for number, record in enumerate(records, start=1) if record]


def _record_batches(records: list[Record]) -> list[Batch]:
    return [Batch.of_entries(entries)] if (entries := _numbered(records)) else []


def _format_suffix(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def _unpacked(file: IO[bytes], path: PurePath) -> Any:
    return gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file


def _as_text(stream: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(stream, encoding="utf-8-sig")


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
