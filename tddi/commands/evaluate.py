"""`tddi evaluate` and `tddi.evaluate`."""

import copy
import sys
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import datetime
from json import dumps
from os import PathLike
from pathlib import Path
from typing import Any

from tddi.commands.folder import fixed_targets, naming_places, open_model, usual_columns
from tddi.commands.options import Opening
from tddi.files import write_atomically
from tddi.io.layout import Columns, Rows, as_source, is_source, name_of


def run_evaluate(
    model: str,
    data: str,
    columns: Columns,
    opening: Opening,
    false_alarm_rate: float | None = None,
    json: bool = False,
    out: str | None = None,
) -> None:
    """Score a model on labelled data: errors, confusions, calibration, unknown inputs and predictions.

    Args:
        model: The model's folder.
        data: Files, a folder, a Hub data set, or - for standard input.
        false_alarm_rate: The share of a known domain's sequences that may be called unknown. By default the model's.
        json: Print the results as JSON, in place of the summary.
        out: The folder for results.json and report.html. By default a new one in runs/.
    """
    from tddi.evaluation.summary import evaluation_text

    folder = Path(out or f"runs/evaluate-{datetime.now():%Y%m%d-%H%M%S}")
    options: dict[str, Any] = asdict(columns) | asdict(opening)
    results = evaluate(model, as_source(data), false_alarm_rate=false_alarm_rate, out=folder, **options)
    print(dumps(results) if json else evaluation_text(results) + "\n")
    print(f"Report: {folder / 'report.html'}", file=sys.stderr if json else sys.stdout)


def evaluate(
    model: Any,
    data: Any,
    *,
    domains: Any = None,
    targets: Any = None,
    false_alarm_rate: float | None = None,
    out: str | Path | None = None,
    format: str | None = None,
    encoder: Any = None,
    device: str = "auto",
    **columns: Any,
) -> dict[str, Any]:
    """Score a model on labelled data. Rows of a domain that it lacks count as unknown. The model does not change.

    Args:
        model: A `TDDI`, a `DomainRouter`, or the folder of one.
        data: A file, a pandas `DataFrame`, a `datasets.Dataset`, or a collection of sequences.
        domains, targets: The true ones, if `data` is a collection of sequences.
        false_alarm_rate: In place of the model's.
        out: A folder for `results.json` and `report.html`; by default, no files.
        encoder, device: For opening a folder.
        columns: Which columns hold what, such as `input="question"` and `domain="intent"`.

    Returns:
        What `tddi evaluate --json` prints.
    """
    from tddi.evaluation.tally import Tally

    given, usual, settings = Columns(**columns), Columns(), {}
    if isinstance(model, str | PathLike):
        settings["model"] = str(model)
        model, usual = open_model(Path(model), encoder, device=device), usual_columns(Path(model))
    model = copy.copy(model)  # another thread may go on learning
    if false_alarm_rate is not None:
        model.false_alarm_rate = false_alarm_rate
    if not model.settings.has_targets:
        if given.target or targets is not None:
            raise ValueError("the model only routes, so it has no predictions to score against targets")
        given = replace(given, target="")
    tally = Tally(model)
    settings["data"] = name_of(data) if is_source(data) else "data"
    for rows in _batches(model, data, domains, targets, given, usual, format):
        with naming_places(settings["data"], rows):
            tally.add(rows)
    results = tally.results()
    if out is not None:
        _write(results, settings | {"false_alarm_rate": model.false_alarm_rate}, Path(out))
    return results


def _batches(
    model: Any, data: Any, domains: Any, targets: Any, given: Columns, usual: Columns, file_format: str | None
) -> Iterable[Rows]:
    from tddi.evaluation import sources
    from tddi.io.rows import stream_rows

    if not is_source(data):
        if replace(given, target=given.target or None) != Columns():
            raise TypeError("a collection of sequences has no columns to name; pass domains= or targets=")
        return sources.of_collections(data, domains, targets)
    if domains is not None or targets is not None:
        raise TypeError(
            "domains= and targets= go with a collection of sequences; name a column with domain= or target="
        )
    data = sources.with_known_labels(data, model)
    task, per_step = fixed_targets(model.describe())
    parts = stream_rows(data, given, usual=usual, file_format=file_format, task=task, per_step=per_step)
    return (batch for rows in parts for batch in sources.in_batches(rows))


def _write(results: dict[str, Any], settings: dict[str, Any], folder: Path) -> None:
    from tddi.evaluation.report import evaluation_report

    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "results.json", dumps(results, indent=1).encode())
    write_atomically(folder / "report.html", evaluation_report(results, settings).encode())
