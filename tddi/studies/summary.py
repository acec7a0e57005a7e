"""An experiment's results as tables, for the terminal and for the report."""

import csv
import io
from collections.abc import Sequence
from typing import Any

Table = list[list[str]]

ROUTERS = {
    "tddi": "TDDI",
    "top_down": "TDDI, top-down alone",
    "unigram": "unigram",
    "trigram": "trigram per context",
    "shared_trigram": "shared trigram",
    "target_free": "DomainRouter, no targets",
}
_ERRORS = {"error_sequence": "sentence", "error_first_4": "first 4 tokens", "error_step_blind": "one step"}
_OTHERS = {
    "error_sequence": "routing error, sentence",
    "accuracy_routed": "cloze accuracy, routed blind",
    "accuracy_oracle": "cloze accuracy, domain given (oracle)",
    "error_step_oracle": "routing error, oracle step",
    "forgetting": "forgetting, routed blind",
    "contexts_changed": "contexts changed by later learning",
    "contexts_left": "contexts",
    "least_purity": "purity of the least pure context",
    "unknown_found": "an unseen domain called unknown",
    "unknown_false_alarms": "known domains called unknown",
}


def task_name(settings: dict[str, Any]) -> str:
    windows = "" if settings["contexts"] is None else f" in {settings['contexts']} windows"
    return (
        f"{settings['domains']} {settings['shift']} domains{windows}{' without targets' if settings['adapt'] else ''}"
    )


def headline(results: dict[str, Any]) -> str:
    settings, data = results["settings"], results["data"]
    return (
        f"{data['name']}: {task_name(settings)}, {settings['preset']} preset, "
        f"width {settings['width']}, seed {settings['seed']}, {data['test_sentences']:,} test sentences"
    )


def tables(results: dict[str, Any]) -> list[Table]:
    """Each table's first row is its header."""
    errors = [["blind routing error", *_ERRORS.values()]]
    errors += [[ROUTERS[name], *(percent(row[key]) for key in _ERRORS)] for name, row in results["routers"].items()]
    published = results["published"]
    others = [["", "TDDI", "published"]]
    for key, label in _OTHERS.items():
        if (value := results["metrics"].get(key)) is not None:
            others.append(
                [label, str(value) if isinstance(value, int) else percent(value), percent(published.get(key))]
            )
    return [errors, others if published else [row[:2] for row in others]]


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.{3 if abs(fraction) < 0.01 else 2}%}"


def as_csv(columns: Sequence[str], rows: Sequence[dict[str, Any]]) -> str:
    table = io.StringIO()
    writer = csv.DictWriter(table, columns)
    writer.writeheader()
    writer.writerows(rows)
    return table.getvalue()


def as_text(table: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in table]
    return "\n".join(lines)


def printable(value: Any) -> str:
    """A terminal would obey control characters, so they are spelled out."""
    text = str(value)
    return text if text.isprintable() else repr(text)
