"""Times and durations, as whole microseconds."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any, Literal

import numpy as np

Clock = Literal["times with a time zone", "times without a time zone", "seconds"]

_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(rf"\s*(\d+(?:\.\d+)?)\s*({'|'.join(_UNITS)})\s*", re.IGNORECASE)
# About the year 5000. Larger numbers are milliseconds or nanoseconds, and would each get a window.
_MOST_SECONDS = 1e11


def duration(window: object) -> int:
    """The length of a window.

    >>> duration("1.5min")
    90000000
    """
    if isinstance(window, str) and (match := _DURATION.fullmatch(window)):
        window = timedelta(seconds=float(match[1]) * _UNITS[match[2].lower()])
    if not isinstance(window, timedelta) or window < _MICROSECOND:
        raise ValueError(
            f"with times, window must be a timedelta or a duration such as '10min' or '24h' "
            f"(units: {', '.join(_UNITS)}), but got {window!r}"
        )
    return window // _MICROSECOND


def instants(times: Any, count: int) -> tuple[np.ndarray, Clock]:
    """The time since 1970 in UTC of each of `count` sequences, and how the times were given."""
    if isinstance(times, str) or not hasattr(times, "__len__") or len(times) != count:
        raise ValueError(f"times must hold one time for each of the {count} sequences")
    items = times.tolist() if hasattr(times, "is_floating_point") else times
    values, clocks = zip(*(_instant(time, row) for row, time in enumerate(items)), strict=True)
    if len(set(clocks)) > 1:
        row = next(row for row, clock in enumerate(clocks) if clock != clocks[0])
        raise ValueError(f"{clocks[0]} are followed by {clocks[row]}, from times[{row}] on; use one kind")
    return np.array(values, np.int64), clocks[0]


def _instant(given: Any, row: int) -> tuple[int, Clock]:
    time = given.astype("datetime64[us]").item() if isinstance(given, np.datetime64) else given
    if isinstance(time, Real) and not isinstance(time, bool) and math.isfinite(time):
        if abs(float(time)) >= _MOST_SECONDS:
            raise ValueError(f"times[{row}] is {given!r}, too large for seconds; divide milliseconds by 1000")
        return round(float(time) * 1e6), "seconds"
    if isinstance(time, str) or (isinstance(time, date) and not isinstance(time, datetime)):
        try:
            time = datetime.fromisoformat(str(time).strip())
        except ValueError:
            time = None
    # pandas' missing time is a datetime that differs from itself.
    if not isinstance(time, datetime) or time != time:
        raise ValueError(f"times[{row}] is {given!r}, not a datetime, an ISO 8601 string or seconds")
    if time.utcoffset() is None:
        return (time.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND, "times without a time zone"
    return (time - _EPOCH) // _MICROSECOND, "times with a time zone"
