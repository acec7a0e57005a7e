"""Which line of a CSV file names its columns. That line also decides the delimiter.

Sniffers go by which rows agree instead. They take the rows above a broken one for a title, and drop them in silence.
"""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
MOST_HEADER_LINES = 12


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str

    def is_repeated_in(self, row: list[str], line: int) -> bool:
        """As in files that were joined. In a lone column, `Text` under `text` is data."""
        again, first = ([cell.casefold() if len(row) > 1 else cell for cell in cells] for cells in (row, self.names))
        if again != first and sorted(again) == sorted(first):
            raise ValueError(f"line {line} repeats the header in another order; read the two parts as two files")
        return again == first


def find_header(
    blocks: Iterator[bytes], usual: str, given: str | None, expected: Sequence[str]
) -> tuple[Header, int, bytes]:
    """The header, the number of the next line, and what was read from there on."""
    delimiters = given.replace("\\t", "\t") if given else "".join(dict.fromkeys(usual + _DELIMITERS))
    content, lines, found = b"", [""], None
    # A pipe need not send more than a header that names an expected column.
    while not found and len(lines) < MOST_HEADER_LINES and (block := next(blocks, b"")):
        content += block
        lines = [line.decode() for line in content.split(b"\n", MOST_HEADER_LINES)[:-1]]
        found = _named(lines, delimiters, expected)
    titles, delimiter = found or _widest_first(lines, delimiters, bool(given))
    names = _cells(lines[titles], delimiter)
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"the header has two columns called {repeated[0]!r}")
    return Header(names or [""], delimiter), titles + 2, content.split(b"\n", titles + 1)[-1]


def _named(lines: list[str], delimiters: str, expected: Sequence[str]) -> tuple[int, str] | None:
    """The first line that names an expected column, if the lines above it fill fewer cells."""
    for number, line in enumerate(lines):
        width, delimiter = _widest(line, delimiters)
        if {cell.casefold() for cell in _cells(line, delimiter)} & {*expected}:
            above = max((_widest(own, delimiter)[0] for own in lines[:number]), default=0)
            # Above a lone column, a single word is its header, and anything longer a title.
            if above < width or (above == width == 1 and (" " in lines[0] or not lines[number - 1])):
                return number, delimiter if delimiter in line else _NO_DELIMITER
    return None


def _widest_first(lines: list[str], delimiters: str, given: bool) -> tuple[int, str]:
    """The first line that fills several cells, unless it reads like the text of a lone column."""
    widths = [_widest(line, delimiters) for line in lines]
    first = next((number for number, (width, _) in enumerate(widths) if width), 0)
    number = next((number for number, (width, _) in enumerate(widths) if width > 1), first)
    delimiter = widths[number][1]
    under_one_cell = number > first and lines[number - 1].strip() and delimiter not in lines[first]
    is_prose = f"{delimiter} " in lines[number] or any(own and delimiter not in own for own in lines[number:])
    is_lone = delimiter not in lines[number] or (under_one_cell and is_prose and not given)
    return (first, _NO_DELIMITER) if is_lone else (number, delimiter)


def _widest(line: str, delimiters: str) -> tuple[int, str]:
    """The most cells that a line fills, and with which delimiter."""
    widths = [(sum(map(bool, cells := _cells(line, own))), len(cells)) for own in delimiters]
    return max(widths)[0], delimiters[widths.index(max(widths))]


def _cells(line: str, delimiter: str) -> list[str]:
    rows = csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]
