"""Read a column of times as people spell them."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from dateutil import parser

from tddi.data.layout import TimeFormat
from tddi.data.numbers import Numbers

_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
_ALL_DIGITS_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([./ -]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])")
# dateutil would read GMT+2 as POSIX does: two hours west.
_ZONE_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[-+]\d)")
_NO_YEAR = datetime(4, 1, 1)
_ORDERS = ("dmy", "mdy", "ymd")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
# The years 1990 to 2049, as spreadsheets count days.
_SPREADSHEET_DAYS = (32_874, 54_789)

Fault = Callable[[int, str], ValueError]


def read_times(cells: list[Any], given: TimeFormat | None, numbers: Numbers, fault: Fault) -> list[Any]:
    """Datetimes, or seconds. One order of day and month holds for the whole column."""
    if given is None and all(_COMPACT_DATE.fullmatch(str(cell)) for cell in cells):
        cells = [f"{cell[:8]}T{cell[8:]}".removesuffix("T") for cell in map(str, cells)]
    elif given not in _ORDERS:
        values = numbers.values(cells)
        if np.isfinite(values).all():
            return _counted_times(values, given, fault)
        if given or np.isfinite(values[0]):
            row = int(np.isfinite(values).argmin())
            raise fault(row, f"{cells[row]!r} is not a number, but the column's times are numbers")
    order = _settled_order(cells, given, fault)
    times = [_time(cell, order) for cell in cells]
    if None in times:
        row = times.index(None)
        cause = f"{cells[row]!r} is not a whole date; write 2024-01-31 09:30+01:00, or seconds in every row"
        raise fault(row, cause if cells[row] else "the value is missing")
    return times


def _counted_times(values: np.ndarray, unit: str | None, fault: Fault) -> list[Any]:
    are_days = (values >= _SPREADSHEET_DAYS[0]) & (values < _SPREADSHEET_DAYS[1])
    if unit is None and are_days.all():
        raise fault(0, f"{values[0]:g} is ambiguous; give --time_format seconds, or spreadsheet if it counts days")
    if unit != "spreadsheet":
        return (values / 1000 if unit == "milliseconds" else values).tolist()
    if (is_far := (values < 0) | (values > 1e6)).any():
        raise fault(int(is_far.argmax()), "not a spreadsheet's count of days")
    return [_SPREADSHEET_EPOCH + timedelta(milliseconds=round(days * 86_400_000)) for days in values]


def _settled_order(cells: list[Any], given: str | None, fault: Fault) -> str:
    orders = [given] if given else list(_ORDERS)
    doubtful = None
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and (match := _ALL_DIGITS_DATE.search(cell)):
            fields = match.group(1, 3, 4)
            fitting = [order for order in orders if _fits(dict(zip(order, map(int, fields), strict=True)))]
            if not fitting:
                raise fault(row, f"{cell!r} is not a date in the column's order, {' or '.join(orders)}")
            orders = fitting
            if doubtful is None and (int(fields[0]) != int(fields[1]) or "ymd" in orders):
                doubtful = row
    if len(orders) > 1 and doubtful is not None:
        raise fault(doubtful, f"{cells[doubtful]!r} is ambiguous; give --time_format {' or '.join(orders)}")
    return orders[0]


def _fits(date: dict[str, int]) -> bool:
    return 1 <= date["m"] <= 12 and 1 <= date["d"] <= 31


def _time(cell: Any, order: str) -> Any:
    if not isinstance(cell, str):
        return cell if hasattr(cell, "year") else None
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    # The order applies to nothing else: 2024/01/02 is always in January.
    order_options = {"dayfirst": order == "dmy", "yearfirst": order == "ymd"} if _ALL_DIGITS_DATE.search(cell) else {}
    # dateutil only warns of a time zone that it does not know.
    with suppress(OverflowError, ValueError, Warning), warnings.catch_warnings(action="error"):
        time = parser.parse(_ZONE_BEFORE_OFFSET.sub("", cell), default=_NO_YEAR, **order_options)
        return None if time.year == _NO_YEAR.year else time
    return None
