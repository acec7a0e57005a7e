"""What can be set on the monitor. Nothing here imports torch, so that `--help` is quick."""

from dataclasses import dataclass
from datetime import timedelta

from tddi.settings import check_count, check_positive

LEAST_WINDOW, LEAST_REFERENCE = 10, 30


@dataclass(frozen=True)
class MonitorSettings:
    """How a stream is cut and judged.

    Args:
        window: A number of sequences, or with --time a duration such as 7d. By default 100, or with --time 24h.
        false_alarm_rate: The share of windows without drift that may raise an alarm, over all their tests together.
        fresh_reference: The model never saw the reference, so the error may not be above the reference's at all.
        last: Only this many of the latest judged windows decide the exit status. By default all do.
    """

    window: int | str | None = None
    false_alarm_rate: float = 0.01
    fresh_reference: bool = False
    last: int | None = None

    def __post_init__(self) -> None:
        check_positive("false_alarm_rate", self.false_alarm_rate, below=0.5)
        if self.last is not None:
            check_count("last", self.last)
        if self.window is not None and not isinstance(self.window, str | timedelta):
            check_count("window", self.window, least=LEAST_WINDOW)
