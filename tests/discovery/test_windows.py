from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
import torch

from tddi.discovery.times import duration, instants
from tddi.discovery.windows import Position, window_ends

MIDNIGHT = 1_704_067_200  # 2024-01-01 in UTC


@pytest.mark.parametrize(
    "times",
    [
        [MIDNIGHT],
        np.array([MIDNIGHT], float),
        torch.tensor([MIDNIGHT]),
        [datetime(2024, 1, 1)],
        [date(2024, 1, 1)],
        [datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))],
        ["2023-12-31T19:00-05:00"],
        np.array(["2024-01-01"], "datetime64[ns]"),
        pd.Series(pd.to_datetime(["2024-01-01 01:00"]).tz_localize("Europe/Paris")),
    ],
)
def test_every_spelling_of_one_moment(times):
    assert instants(times, 1)[0].tolist() == [MIDNIGHT * 10**6]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, float("nan")], r"times\[1\] is nan"),
        ([pd.NaT, pd.NaT], r"times\[0\] is NaT"),
        ([0, None], r"times\[1\] is None"),
        (["01/02/2024"] * 2, "ISO 8601"),
        ([MIDNIGHT * 1000] * 2, "divide milliseconds"),
        ([datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)], "times without a time zone are followed by"),
        ([0], "one time for each of the 2"),
    ],
)
def test_bad_times_name_the_row(times, message):
    with pytest.raises(ValueError, match=message):
        instants(times, 2)


def test_durations():
    assert duration("24h") == duration("1 D") == duration(timedelta(days=1)) == 86_400 * 10**6
    for wrong in ("5m", "0s", 60, "soon"):
        with pytest.raises(ValueError, match="a duration such as"):
            duration(wrong)


def test_gaps_make_no_windows_and_late_times_join_the_open_one():
    ends, position = window_ends(Position(), 7, [5, 59, 60, 10, 61, 6000, 70], "1min")
    assert ends == [2, 5]
    assert window_ends(position, 3, [0, 6059, 6060], None)[0] == [2]


def test_counted_windows_close_as_soon_as_they_are_full():
    ends, position = window_ends(Position(), 7, None, 3)
    assert ends == [3, 6]
    assert window_ends(position, 2, None, None)[0] == [2]


@pytest.mark.parametrize(
    ("times", "window", "message"),
    [([9], "2min", "another length"), (None, 5, "seconds, not no times"), (None, "1min", "counts sequences")],
)
def test_an_open_window_keeps_its_kind(times, window, message):
    _, position = window_ends(Position(), 1, [0], "1min")
    with pytest.raises(ValueError, match=message):
        window_ends(position, 1, times, window)
