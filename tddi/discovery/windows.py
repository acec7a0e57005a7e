"""Cut a stream into windows, whatever calls it arrives in."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from tddi.data.inputs import Form
from tddi.discovery.observations import Observations
from tddi.discovery.times import Clock, duration, instants
from tddi.settings import check_count

DEFAULT_DURATION, DEFAULT_COUNT = "24h", 1000


@dataclass(frozen=True)
class Position:
    """How far a stream has come.

    Attributes:
        form: Whether its tokens are text or ids.
        clock: How its times are given; None if windows count sequences.
        length: The length of a window, in microseconds or sequences.
        slot: The open window's number since 1970, or the number of sequences in it; None if none is open.
        arrived: The number of sequences so far.
        closed: The number of windows closed so far.
        named: The number of names given to contexts so far.
    """

    form: Form | None = None
    clock: Clock | None = None
    length: int | None = None
    slot: int | None = None
    arrived: int = 0
    closed: int = 0
    named: int = 0


@dataclass(frozen=True, eq=False)
class Inbox:
    """The observations that no context has learned yet: the open window, and what earlier ones left over.

    They are held as `(earlier, part)` pairs, so that adding a part copies nothing.
    """

    position: Position = field(default_factory=Position)
    chain: tuple[Any, Observations] | None = None

    @property
    def parts(self) -> list[Observations]:
        parts, chain = [], self.chain
        while chain is not None:
            chain, part = chain
            parts.append(part)
        return parts[::-1]

    def adding(self, part: Observations) -> Inbox:
        return replace(self, chain=(self.chain, part)) if len(part) else self

    def __reduce__(self) -> tuple[Any, ...]:
        """A long chain would overflow the stack."""
        return (reduce, (Inbox.adding, self.parts, Inbox(self.position))) if self.chain else (Inbox, (self.position,))

    def moved(self, **changes: Any) -> Inbox:
        return replace(self, position=replace(self.position, **changes))


def window_ends(position: Position, count: int, times: Any, window: Any) -> tuple[list[int], Position]:
    """For `count` more sequences, how many of them precede each closing of a window; and the new position.

    Time windows are aligned to 1970 in UTC, and close when a later one is reached. A late sequence joins
    the open window.
    """
    moments, clock = (None, None) if times is None else instants(times, count)
    length = _length(position, clock, window)
    if position.slot is not None and (clock, length) != (position.clock, position.length):
        given = [kind or "no times" for kind in (position.clock, clock)]
        change = "another length" if clock == position.clock else "{}, not {}".format(*given)
        raise ValueError(f"the open window has {change}; call flush() before changing that")
    position = replace(position, clock=clock, length=length, arrived=position.arrived + count)
    if moments is None:
        held = position.slot or 0
        return list(range(length - held, count + 1, length)), replace(position, slot=(held + count) % length or None)
    slots = moments // length
    latest = np.maximum.accumulate(np.append(slots[0] if position.slot is None else position.slot, slots))
    return np.flatnonzero(np.diff(latest)).tolist(), replace(position, slot=int(latest[-1]))


def _length(position: Position, clock: Clock | None, window: Any) -> int:
    if window is None and position.length is not None and (clock is None) == (position.clock is None):
        return position.length
    if clock is not None:
        return duration(DEFAULT_DURATION if window is None else window)
    window = DEFAULT_COUNT if window is None else window
    check_count("without times=, window counts sequences and", window)
    return int(window)
