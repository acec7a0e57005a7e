"""Cut a sample into windows."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from tddi.discovery.times import Clock, duration
from tddi.discovery.windows import DEFAULT_DURATION
from tddi.monitoring.sample import Sample

DEFAULT_COUNT = 100


@dataclass(frozen=True)
class Window:
    """Some `rows` of the stream; with times, those from `start` until before `end`, in microseconds."""

    rows: slice
    start: int | None = None
    end: int | None = None

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start

    def bounds(self, clock: Clock | None) -> dict[str, Any]:
        """As ISO 8601 or seconds; without times, the first and the last sequence, counted from 1."""
        if self.start is None or self.end is None:
            return {"start": self.rows.start + 1, "end": self.rows.stop}
        return {"start": _shown(self.start, clock), "end": _shown(self.end, clock)}


def cut(stream: Sample, window: int | str | timedelta | None) -> list[Window]:
    """Durations are aligned to 1970 in UTC, as those of `observe` are. A time without sequences has no window."""
    moments = stream.moments
    if window is None:
        window = DEFAULT_COUNT if moments is None else DEFAULT_DURATION
    if isinstance(window, str | timedelta):
        if moments is None:
            raise ValueError(f"a window of {window!r} needs times; give --time, or a number of sequences")
        length = duration(window)
        slots, firsts = np.unique(moments // length, return_index=True)
        spans = zip(slots.tolist(), pairwise([*firsts.tolist(), len(stream)]), strict=True)
        return [Window(slice(*rows), slot * length, (slot + 1) * length) for slot, rows in spans]
    edges = list(pairwise([*range(0, len(stream), window), len(stream)]))
    if moments is None:
        return [Window(slice(*rows)) for rows in edges]
    times = [*moments.tolist(), int(moments[-1]) + 1]
    return [Window(slice(first, last), times[first], times[last]) for first, last in edges]


def _shown(moment: int, clock: Clock | None) -> str | float:
    if clock == "seconds":
        return moment / 1e6
    text = str(np.datetime64(moment, "us")).removesuffix(".000000")
    return f"{text}Z" if clock == "times with a time zone" else text
