"""The monitor's results as text: for the terminal, the report and a spreadsheet."""

import csv
import io
from itertools import groupby
from typing import Any

from tddi.studies.reporting.text import Table, as_text, printable

_FORMULA_STARTS = tuple("=+-@")
_MOST_EPISODES_PRINTED = 30


def headline(results: dict[str, Any]) -> str:
    rows, rate = results["rows"], results["settings"]["false_alarm_rate"]
    return (
        f"Drift in {sum(row['drift'] for row in rows):,} of {len(rows):,} windows, at a false-alarm rate of "
        f"{100 * rate:g}% a window. The latest: {_verdict(rows[-1])}."
    )


def episodes(results: dict[str, Any]) -> Table:
    """A line for each run of windows with one verdict."""
    table = [["windows", "start", "verdict", "alarms"]]
    for verdict, group in groupby(results["rows"], _verdict):
        rows = list(group)
        numbers = "-".join(dict.fromkeys(str(row["window"]) for row in (rows[0], rows[-1])))
        alarms = dict.fromkeys(name for row in rows for name in row["alarms"].split())
        table.append([numbers, str(rows[0]["start"]), verdict, " ".join(alarms)])
    return table


def monitor_text(results: dict[str, Any]) -> str:
    header, *lines = episodes(results)
    earlier = [["...", "", "", ""]] * (len(lines) > _MOST_EPISODES_PRINTED)
    table = as_text([header, *earlier, *lines[-_MOST_EPISODES_PRINTED:]])
    return "\n\n".join([headline(results), table, *notes(results)])


def notes(results: dict[str, Any]) -> list[str]:
    golden = ", ".join(f"{name} {score:.3g}" for name, score in (results["golden"] or {}).items())
    return results["notes"] + ([f"On the whole golden set: {golden}."] if golden else [])


def monitor_csv(results: dict[str, Any]) -> str:
    rows, table = results["rows"], io.StringIO()
    csv.writer(table).writerows(map(_cell, row) for row in [rows[0], *(row.values() for row in rows)])
    return table.getvalue()


def _verdict(row: dict[str, Any]) -> str:
    return row["verdict"] + (f" {printable(row['context'])}" if row["context"] else "")


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    # A spreadsheet would run it as a formula.
    return "'" * value.lstrip().startswith(_FORMULA_STARTS) + printable(value)
