"""Parse CSV and TSV as spreadsheets and people save them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, pairwise

from tddi.data.batches import Entry, Header
from tddi.data.columns import TEXT_COLUMNS

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES = 200
_MOST_TITLE_ROWS = 4
_LONGEST_CELL = 2**31 - 1
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_FIGURE_OR_EMPTY = re.compile(r"[-+.,\d\s]*|=.*")

_IsHeader = Callable[[list[str]], bool]


def parse_delimited(lines: Iterable[str], usual_delimiter: str, expected: Sequence[str] = ()) -> Iterator[Entry]:
    """The rows under the header, with every cell as text. `expected` names help to find the header."""
    known = {name.casefold() for name in (*TEXT_COLUMNS, *expected)}

    def is_header(row: list[str]) -> bool:
        return any(cell.casefold() in known for cell in row)

    lines = iter(lines)
    with _long_cells():
        sample = _sample(lines, is_header)
        delimiter, title_rows = _layout(sample, usual_delimiter, is_header)
        numbered_rows = islice(_numbered_rows(chain(sample, lines), delimiter), title_rows, None)
        _, header = next(numbered_rows, (0, []))
        names = [name or f"column_{index + 1}" for index, name in enumerate(header)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"the header has two columns called {repeated[0]!r}")
        columns = Header(names, set(names) - set(header), delimiter)
        folded = {name.casefold() for name in header}
        for line, row in _without_totals(numbered_rows):
            if not (row[0].casefold() in folded and _repeats(row, header, line)):
                yield f"line {line}", row if len(row) == len(header) else _fitted(row, header, line), columns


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
            if reader.line_num > line and strict and delimiter == "\t" and _swallows_rows(row):
                raise csv.Error
            if any(cells := [*map(str.strip, row)]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a stray or unclosed quote; quote the whole cell and double the quotes inside it"
        ) from error


def _swallows_rows(row: list[str]) -> bool:
    """TSV is often written without quoting, and two stray quotes would then join all the rows between them."""
    return len(row) > 1 and all(line.count("\t") == len(row) - 1 for line in "\t".join(row).split("\n"))


def _without_totals(numbered_rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Refuse a last row of totals. Only a row that looks like one waits for the next."""
    suspect = None
    for line, row in numbered_rows:
        if suspect:
            yield suspect
        suspect = None
        if _TOTAL.fullmatch(row[0]) and row[1:] and all(map(_FIGURE_OR_EMPTY.fullmatch, row[1:])):
            suspect = line, row
        else:
            yield line, row
    if suspect:
        raise ValueError(f"line {suspect[0]} looks like a row of totals; delete it, or move it up if it is data")


def _sample(lines: Iterator[str], is_header: _IsHeader) -> list[str]:
    """The first lines, up to the one after a sure header, so that a live pipe need not send more."""
    sample, follows_header = [], False
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line)
        if rows := [row for delimiter in _DELIMITERS for row in _sample_rows([line], delimiter)]:
            if follows_header and not any(map(is_header, rows)):
                break
            follows_header = any(map(is_header, rows))
    return sample


def _layout(sample: list[str], usual_delimiter: str, is_header: _IsHeader) -> tuple[str, int]:
    """The delimiter that gives most rows the header's width, and the number of title rows."""
    scores = {}
    for delimiter in dict.fromkeys(usual_delimiter + _DELIMITERS):
        rows = _sample_rows(sample, delimiter)
        title_rows = _count_title_rows(rows, is_header)
        header, *body = rows[title_rows:] or [[]]
        if len(header) < 2:
            continue
        agreement = sum(len(row) == len(header) for row in body) / max(len(body), 1)
        if title_rows == 0 or agreement > 0.5 or is_header(header):
            scores[delimiter, title_rows] = (is_header(header), agreement, -title_rows)
    if scores:
        return max(scores, key=scores.__getitem__)

    # With one column, commas belong to the text, quoted or not.
    for title_rows, row in enumerate(_sample_rows(sample, _NO_DELIMITER)[: _MOST_TITLE_ROWS + 1]):
        if is_header(row):
            return _NO_DELIMITER, title_rows
    return usual_delimiter, 0


def _sample_rows(sample: list[str], delimiter: str) -> list[list[str]]:
    return [row for _, row in _numbered_rows(sample, delimiter, strict=False)]


def _count_title_rows(rows: list[list[str]], is_header: _IsHeader) -> int:
    """A title fills only its first cell, unless that cell is the header of a lone text column.

    Headings over groups of columns leave gaps, and count as a title above a sure header.
    """
    for index, (row, following) in enumerate(pairwise([*rows, []])):
        is_grouping = "" in row[1:] and is_header(following) and not is_header(row)
        if (any(row[1:]) and not is_grouping) or (is_header(row) and not is_header(following)):
            return index
    return len(rows)


def _repeats(row: list[str], header: list[str], line: int) -> bool:
    """Whether this is the header again, as in files that were joined."""
    if len(header) == 1:
        return row == header
    again, first = ([cell.casefold() for cell in cells] for cells in (row, header))
    if again != first and sorted(again) == sorted(first):
        raise ValueError(f"line {line} repeats the header in another order; read the two parts as two files")
    return again == first


def _fitted(row: list[str], header: list[str], line: int) -> list[str]:
    if any(row[len(header) :]):
        raise ValueError(
            f"line {line} has {len(row)} cells but the header has {len(header)}; "
            "put quotes around text that contains the delimiter, or delete any notes above the header"
        )
    if any(header[len(row) :]):
        raise ValueError(f"line {line} has only {len(row)} of the header's {len(header)} cells")
    return row[: len(header)] + [""] * (len(header) - len(row))
