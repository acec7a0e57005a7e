"""CSV and TSV, with every cell as text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from tddi.io.batch import Batch
from tddi.io.header import Header, find_header

_TOTAL = re.compile(r"((grand )?totals?|sum):?(\t([-+.,\d\s]*|=.*))+", re.IGNORECASE)
_UNENCLOSING_QUOTE = re.compile(rb'(?:^|\t)"(?!(?:[^"\t\n]|"")*+"(?:\t|$))', re.MULTILINE)
_QUOTE, _LINE_FEED = b'"\n'


def delimited_batches(
    blocks: Iterable[bytes], usual: str, given: str | None, expected: Sequence[str]
) -> Iterator[Batch]:
    """The rows under the header. Of two delimiters that would do, the `usual` one is taken."""
    blocks = iter(blocks)
    header, line, rest = find_header(blocks, usual, given, expected)
    pending, total = list[bytes](), None
    for block in filter(None, chain([rest], blocks)):
        pending.append(block)
        if len(pending) > 1 and _QUOTE not in block:
            continue
        table, lines, rest = _whole_rows(b"".join(pending), header, line)
        if table and (batch := _tidied(table, header, line, lines)):
            last = "\t".join(str(cells[-1]) for cells in batch.columns.values())
            total = batch.numbers[-1] if _TOTAL.fullmatch(last) else None
            yield batch
        line, pending = line + lines, [rest] if rest else []
    if pending:
        raise _stray_quote(line)
    if total:
        raise ValueError(f"line {total} looks like a row of totals; delete it, or move it up if it is data")


def _whole_rows(content: bytes, header: Header, line: int) -> tuple[pa.Table | None, int, bytes]:
    """The table, its number of lines, and the start of a row whose quote is still open.

    pyarrow lets a stray quote join rows, and takes no ragged ones. So it is given only what is strictly regular.
    """
    values, delimiter = np.frombuffer(content, np.uint8), header.delimiter
    ends, quotes = (
        np.flatnonzero(values == _LINE_FEED),
        np.flatnonzero(values == _QUOTE) if _QUOTE in content else np.zeros(0, int),
    )
    # TSV is often written without quoting. Then each line is a row, though some quotes do not enclose a cell.
    if delimiter == "\t" and len(quotes) and _UNENCLOSING_QUOTE.search(content):
        with suppress(pa.ArrowInvalid):
            return _parsed(content, header, delimiter, quoted=False), len(ends), b""
    outside = np.append(values[quotes[::2] - 1], values[quotes[1::2] + 1])
    closed = np.flatnonzero(quotes.searchsorted(ends) % 2 == 0)
    if len(closed) and np.isin(outside, (_QUOTE, _LINE_FEED, ord(delimiter))).all():
        with suppress(pa.ArrowInvalid):
            cut = ends[closed[-1]] + 1
            return _parsed(memoryview(content)[:cut], header, delimiter), int(closed[-1]) + 1, content[cut:]
    regular, lines = _made_regular(content.decode(), header, line)
    return _parsed(regular, header, ",") if lines else None, lines, content[ends[lines - 1] + 1 if lines else 0 :]


def _parsed(content: bytes | memoryview, header: Header, delimiter: str, quoted: bool = True) -> pa.Table:
    names = list(map(str, range(len(header.names))))
    return arrow.read_csv(
        pa.BufferReader(content),
        arrow.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
        arrow.ParseOptions(delimiter=delimiter, quote_char=quoted and '"', ignore_empty_lines=False),
        arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _made_regular(text: str, header: Header, line: int) -> tuple[bytes, int]:
    """The whole rows at the header's width, and how many lines they take. Only empty cells are added or dropped."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    rows = csv.reader(io.StringIO(text), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    writer, width, lines = csv.writer(regular := io.StringIO(), lineterminator="\n"), len(header.names), 0
    try:
        for row in rows:
            if "".join(row[width:]).strip() or ("".join(row).strip() and any(header.names[len(row) :])):
                raise ValueError(
                    f"line {line + lines} has {len(row)} cells but the header has {width}; "
                    "put quotes around text that contains the delimiter, or delete any notes above the header"
                )
            writer.writerow(islice(chain(row, [""] * width), width))
            lines = rows.line_num
    except csv.Error as error:
        if "end of data" not in str(error):
            raise _stray_quote(line + lines) from error
    return regular.getvalue().encode(), lines


def _stray_quote(line: int) -> ValueError:
    return ValueError(
        f"line {line} has a stray or unclosed quote; quote the whole cell and double the quotes inside it"
    )


def _tidied(table: pa.Table, header: Header, line: int, lines: int) -> Batch:
    """Without outer spaces, empty rows, the header's repeats, and columns that have neither a name nor a value."""
    numbers = line + np.arange(len(table))
    if len(table) != lines:
        breaks = sum(_numbers(pc.count_substring(cells, "\n")) for cells in table.columns)
        numbers += np.cumsum(breaks) - breaks
    columns = list(map(pc.utf8_trim_whitespace, table.columns))
    sizes = [_numbers(pc.binary_length(cells)) for cells in columns]
    totals, own = sum(sizes[1:], sizes[0]), [len(name.encode()) for name in header.names]
    kept = totals > 0
    for row in np.flatnonzero((totals == sum(own)) & np.isin(sizes[0], own)).tolist():
        if columns[0][row].as_py().casefold() in map(str.casefold, header.names):
            kept[row] &= not header.is_repeated_in([cells[row].as_py() for cells in columns], numbers[row])
    named = {
        name or f"column_{place + 1}": cells
        for place, (name, cells) in enumerate(zip(header.names, columns, strict=True))
        if name or sizes[place].any()
    }
    batch = Batch(named, ["line"] * len(table), numbers, header.delimiter)
    return batch if kept.all() else batch.select(np.flatnonzero(kept).tolist())


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    """`to_numpy` would import pandas."""
    return np.from_dlpack(pa.concat_arrays(column.chunks))
