"""Read a column of times as people spell them."""

import re
import warnings
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from dateutil import parser

from tddi.io.batch import Batch
from tddi.io.cells import Numbers

_ORDERS = ("dmy", "mdy", "ymd")
# Dates without separators, by their number of digits.
_COMPACT = {
    6: {"dmy": "%d%m%y", "mdy": "%m%d%y", "ymd": "%y%m%d", "%Y%m": "%Y%m"},
    8: {"ymd": "%Y%m%d", "dmy": "%d%m%Y", "mdy": "%m%d%Y"},
    **{size: {"ymd": "%Y%m%d%H%M%S"[: size - 2]} for size in (10, 12, 14)},
}
_COMPACT_BEFORE_A_TIME = re.compile(r"^(\d\d)(\d\d)(\d\d)[ T](\d\d):?(\d\d):?")
_ALL_DIGITS_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([./ -]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])")
# dateutil would read GMT+2 as POSIX does, two hours west, and would drop the offset of UTC +02:00.
_ZONE_BEFORE_OFFSET = re.compile(r"\(?(GMT|UTC)\s*([-+])\s*([\d:]+)\)?")
_NO_YEAR = datetime(4, 1, 1)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
# The years 1990 to 2049, as spreadsheets count days.
_SPREADSHEET_DAYS = (32_874, 54_789)


def read_times(batch: Batch, name: str, given: str | None, numbers: Numbers) -> list[Any]:
    """Datetimes, or seconds. One order of day and month holds for the whole column."""
    cells = batch.labels(name)
    if pattern := given if "%" in (given or "") else _compact_pattern(batch, name, given):
        times = [_patterned(str(cell), str(pattern)) for cell in cells]
    elif given not in _ORDERS and (given or np.isfinite(Numbers(numbers.mark).values(batch.select([0]), name)[0])):
        return _counted_times(batch, name, numbers(batch, name), given)
    else:
        cells = [
            _COMPACT_BEFORE_A_TIME.sub(r"\1/\2/\3 \4:\5:", own).removesuffix(":") if isinstance(own, str) else own
            for own in cells
        ]
        order = _settled_order(batch, name, cells, given)
        times = [_time(cell, order) for cell in cells]
    if None in times:
        row = times.index(None)
        raise batch.fault(
            row, name, f"{cells[row]!r} is not a whole date; write it as {pattern or '2024-01-31 09:30+01:00'}"
        )
    return times


def _compact_pattern(batch: Batch, name: str, given: str | None) -> str | None:
    """The pattern of a column of digits that are all dates. Only a date that starts with its century is sure."""
    cells = set(map(str, batch.cells(name)))
    if given not in (None, *_ORDERS) or not all(map(str.isdigit, cells)):
        return None
    patterns = _COMPACT.get(size := 2 * -(-max(map(len, cells)) // 2), {}).items()
    fitting = {order: own for order, own in patterns if all(_patterned(cell, own) for cell in cells)}
    if given or (size > 6 and "ymd" in fitting):
        return fitting.get(given or "ymd") or (fitting.get("%Y%m") if given == "ymd" else None)
    if fitting and size in map(len, cells):
        cause = f"{batch.cells(name, 1)[0]!r} is ambiguous; give --time_format {', '.join(fitting)} or seconds"
        raise batch.fault(0, name, cause)
    return None


def _patterned(cell: str, pattern: str) -> datetime | None:
    """strptime would take one digit for two. A number has lost its leading zero, and a time may lack its seconds."""
    cell = "0" * (cell.isdigit() and len(cell) % 2) + cell
    with suppress(ValueError, re.error):
        time = datetime.strptime(whole := cell + "00" * (len(cell) == 12 and pattern == _COMPACT[14]["ymd"]), pattern)
        if not cell.isdigit() or (1900 <= time.year < 2100 and f"{time:{pattern}}" == whole):
            return time
    return None


def _counted_times(batch: Batch, name: str, values: np.ndarray, unit: str | None) -> list[Any]:
    if unit is None and ((values >= _SPREADSHEET_DAYS[0]) & (values < _SPREADSHEET_DAYS[1])).all():
        cause = f"{values[0]:g} is ambiguous; give --time_format seconds, or spreadsheet if it counts days"
        raise batch.fault(0, name, cause)
    if unit != "spreadsheet":
        return (values / 1000 if unit == "milliseconds" else values).tolist()
    if (is_far := (values < 0) | (values > 1e6)).any():
        raise batch.fault(int(is_far.argmax()), name, "not a spreadsheet's count of days")
    return [_SPREADSHEET_EPOCH + timedelta(milliseconds=round(days * 86_400_000)) for days in values]


def _settled_order(batch: Batch, name: str, cells: list[Any], given: str | None) -> str:
    orders, doubtful = [given] if given else list(_ORDERS), None
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and (match := _ALL_DIGITS_DATE.search(cell)):
            fields = list(map(int, match.group(1, 3, 4)))
            fitting = [own for own in orders if 1 <= fields[own.index("m")] <= 12 and 1 <= fields[own.index("d")] <= 31]
            if not fitting:
                raise batch.fault(row, name, f"{cell!r} is not a date in the column's order, {' or '.join(orders)}")
            orders = fitting
            doubtful = row if doubtful is None and (fields[0] != fields[1] or "ymd" in orders) else doubtful
    if len(orders) > 1 and doubtful is not None:
        cause = f"{batch.cells(name)[doubtful]!r} is ambiguous; give --time_format {' or '.join(orders)}"
        raise batch.fault(doubtful, name, cause)
    return orders[0]


def _time(cell: Any, order: str) -> Any:
    if not isinstance(cell, str):
        return cell if hasattr(cell, "year") else None
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    # The order applies to nothing else: 2024/01/02 is always in January.
    order_options = {"dayfirst": order == "dmy", "yearfirst": order == "ymd"} if _ALL_DIGITS_DATE.search(cell) else {}
    # dateutil only warns of a time zone that it does not know.
    with suppress(OverflowError, ValueError, Warning), warnings.catch_warnings(action="error"):
        time = parser.parse(_ZONE_BEFORE_OFFSET.sub(r"\2\3", cell), default=_NO_YEAR, **order_options)
        return None if time.year == _NO_YEAR.year else time
    return None
