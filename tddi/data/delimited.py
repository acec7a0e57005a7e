"""Parse CSV and TSV as spreadsheets and people save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, pairwise
from typing import IO, Any

from tddi.data.columns import TEXT_COLUMNS, list_in

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES = 200
_MOST_TITLE_ROWS = 4
_LONGEST_CELL = 2**31 - 1
# No leading zeros and no more digits than a float holds: `007` and long ids are names.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+][0-9]+)?")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


def parse_delimited(text: IO[str], usual_delimiter: str) -> dict[str, list[Any]]:
    """The columns under the header. Cells are text, unless a whole column is numbers or lists."""
    sample = list(islice(text, _SAMPLE_LINES))
    with _long_cells():
        delimiter, title_rows = _layout(sample, usual_delimiter)
        numbered_rows = islice(_numbered_rows(chain(sample, text), delimiter), title_rows, None)
        _, header = next(numbered_rows, (0, []))
        rows = [_fitted(row, header, line) for line, row in numbered_rows if row != header]

    columns: dict[str, list[Any]] = {}
    for index, name in enumerate(header):
        cells = [row[index] for row in rows]
        if name in columns:
            raise ValueError(f"the header has two columns called {name!r}")
        if name or any(cells):
            columns[name or f"column_{index + 1}"] = _typed(cells, decimal_comma=delimiter == ";")
    return columns


@contextmanager
def _long_cells() -> Iterator[None]:
    previous_limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def _numbered_rows(lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line it starts on."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a stray or unclosed quote; quote the whole cell and double the quotes inside it"
        ) from error


def _layout(sample: list[str], usual_delimiter: str) -> tuple[str, int]:
    """The delimiter that gives most rows the header's width, and the number of title rows."""
    scores = {}
    for delimiter in dict.fromkeys(usual_delimiter + _DELIMITERS):
        rows = _sample_rows(sample, delimiter)
        title_rows = _count_title_rows(rows)
        header, *body = rows[title_rows:] or [[]]
        if len(header) < 2:
            continue
        agreement = sum(len(row) == len(header) for row in body) / max(len(body), 1)
        if title_rows == 0 or agreement > 0.5 or _names_text(header):
            scores[delimiter, title_rows] = (_names_text(header), agreement, -title_rows)
    if scores:
        return max(scores, key=scores.__getitem__)

    # With one column, commas belong to the text, quoted or not.
    for title_rows, row in enumerate(_sample_rows(sample, _NO_DELIMITER)[: _MOST_TITLE_ROWS + 1]):
        if _names_text(row):
            return _NO_DELIMITER, title_rows
    return usual_delimiter, 0


def _sample_rows(sample: list[str], delimiter: str) -> list[list[str]]:
    return [row for _, row in _numbered_rows(sample, delimiter, strict=False)]


def _count_title_rows(rows: list[list[str]]) -> int:
    """A title fills only its first cell, unless that cell is the header of a lone text column."""
    for index, (row, following) in enumerate(pairwise([*rows, []])):
        if any(row[1:]) or (_names_text(row) and not _names_text(following)):
            return index
    return len(rows)


def _names_text(row: list[str]) -> bool:
    return any(cell.casefold() in TEXT_COLUMNS for cell in row)


def _fitted(row: list[str], header: list[str], line: int) -> list[str]:
    if any(row[len(header) :]):
        raise ValueError(
            f"line {line} has {len(row)} cells but the header has {len(header)}; "
            "put quotes around text that contains the delimiter"
        )
    if any(header[len(row) :]):
        raise ValueError(f"line {line} has only {len(row)} of the header's {len(header)} cells")
    return row + [""] * (len(header) - len(row))


def _typed(cells: list[str], decimal_comma: bool) -> list[Any]:
    numerals = _with_decimal_points(cells) if decimal_comma else cells
    return _all_parsed(numerals, _number_in) or _all_parsed(cells, list_in) or [cell or None for cell in cells]


def _with_decimal_points(cells: list[str]) -> list[str]:
    # 1,234 could be a thousand or about one: it takes another cell of the column to tell.
    if any("." in cell for cell in cells) or all(_THOUSANDS.fullmatch(cell) for cell in cells if "," in cell):
        return cells
    return [cell.replace(",", ".") for cell in cells]


def _all_parsed(cells: list[str], parse: Callable[[str], Any]) -> list[Any] | None:
    values = []
    for cell in cells:
        values.append(parse(cell))
        if cell and values[-1] is None:
            return None
    return values


def _number_in(cell: str) -> float | None:
    if not _NUMBER.fullmatch(cell):
        return None
    return int(cell) if cell.lstrip("-").isdigit() else float(cell)
