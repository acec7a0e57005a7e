"""`tddi monitor` and `tddi.monitor`."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from tddi.commands.folder import fixed_targets, naming_places, open_model, usual_columns
from tddi.commands.options import Opening
from tddi.files import write_atomically
from tddi.io.layout import Columns, Rows, as_source, is_source
from tddi.monitoring.settings import LEAST_REFERENCE, MonitorSettings

# An error is 1, and a wrong option 2.
DRIFT_STATUS = 3
# Columns that a file may lack although an option names them, since the option serves the other files too.
_OPTIONAL = {"data": ("target",), "reference": ("target", "time", "id", "domain"), "golden": ("time", "id", "domain")}


def run_monitor(
    model: str,
    data: str,
    columns: Columns,
    settings: MonitorSettings,
    opening: Opening,
    reference: str | None = None,
    golden: str | None = None,
    out: str | None = None,
) -> None:
    """Test each window of the data for drift. The exit status is 3 if there is any.

    Args:
        model: The model's folder.
        data: Files, a folder, a Hub data set, or - for standard input.
        reference: Data as it should be, in its natural order. By default the first quarter of the data.
        golden: Sequences with trusted targets. With the --time column, they score the windows that they fall in.
        out: The folder for results.csv and report.html. By default a new one in runs/.
    """
    from tddi.monitoring.summary import monitor_text

    folder = Path(out or f"runs/monitor-{datetime.now():%Y%m%d-%H%M%S}")
    options: dict[str, Any] = asdict(columns) | asdict(settings) | asdict(opening)
    results = monitor(model, as_source(data), reference=reference, golden=golden, out=folder, **options)
    print(monitor_text(results), f"Report: {folder / 'report.html'}", sep="\n\n")
    if results["drift"]:
        sys.exit(DRIFT_STATUS)


def monitor(
    model: Any,
    data: Any,
    *,
    reference: Any = None,
    golden: Any = None,
    targets: Any = None,
    times: Any = None,
    out: str | Path | None = None,
    format: str | None = None,
    encoder: Any = None,
    device: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Test each window of a stream for drift. The model does not change.

    Args:
        model: A `TDDI`, a `DomainRouter`, or the folder of one.
        data, reference, golden: Each a file, a table, a collection of sequences, or a dict of `inputs`, `targets`
            and `times`.
        targets, times: Those of `data`, if it is a collection of sequences.
        out: A folder for `results.csv` and `report.html`; by default, no files.
        options: The other options of `tddi monitor`, such as `window=` and `time=`.

    Returns:
        `drift`, whether the command would exit with 3; `rows`, as in `results.csv`; and `notes`, to be read.
    """
    from tddi.monitoring.sample import Scoring
    from tddi.monitoring.watch import Watch

    columns = Columns(**{field.name: options.pop(field.name) for field in fields(Columns) if field.name in options})
    settings, usual = MonitorSettings(**options), Columns()
    if isinstance(model, str | PathLike):
        model, usual = open_model(Path(model), encoder, device=device), usual_columns(Path(model))
    if not model.settings.has_targets and (columns.target or targets is not None or golden is not None):
        raise ValueError("the model only routes, so it has no answers to score against targets or a golden set")
    if targets is not None or times is not None:
        if is_source(data) or isinstance(data, Mapping | Rows):
            raise TypeError("targets= and times= go with a collection of sequences; for a file give target= and time=")
        data = {"inputs": data, "targets": targets, "times": times}

    scoring, samples = Scoring(model), {}
    for role, source in {"data": data, "reference": reference, "golden": golden}.items():
        if source is None and role != "data":
            continue
        if is_source(source):
            rows = _read(source, role, columns, usual, format if role == "data" else None, model)
        else:
            rows, source = _in_memory(source, role), role
        with naming_places(source, rows):
            _check(rows, role)
            samples[role] = scoring(rows if model.settings.has_targets else replace(rows, targets=None))
    if columns.target and all(sample.truth is None for sample in samples.values()):
        raise ValueError(f"no file has the column {columns.target!r} that --target names")
    channels = usual.channel_names or columns.channel_names
    others = samples.get("reference"), samples.get("golden")
    results = Watch(samples["data"], *others, settings, scoring, channels).results()
    if out is not None:
        _write(results, Path(out))
    return results


def _read(source: Any, role: str, columns: Columns, usual: Columns, file_format: str | None, model: Any) -> Rows:
    from tddi.io.rows import read_rows

    task, per_step = fixed_targets(model.describe())
    if not model.settings.has_targets:
        columns = replace(columns, target="")
    try:
        return read_rows(
            source,
            columns,
            usual=usual,
            file_format=file_format,
            task=task,
            per_step=per_step,
            domains_from_paths=False,
        )
    except ValueError as error:
        for option in _OPTIONAL[role]:
            if f": no column {getattr(columns, option)!r}; " in str(error) and getattr(columns, option):
                none: dict[str, Any] = {option: ""}
                return _read(source, role, replace(columns, **none), usual, file_format, model)
        raise


def _in_memory(source: Any, role: str) -> Rows:
    from tddi.data.containers import opened
    from tddi.data.validation import rows_of

    if isinstance(source, Rows):
        return source
    parts = source if isinstance(source, Mapping) else {"inputs": source}
    if "inputs" not in parts or parts.keys() - {"inputs", "targets", "times"}:
        raise ValueError(f"{role} must have 'inputs', and may have 'targets' and 'times', but has {list(parts)}")
    inputs = opened(parts["inputs"])[0]
    rows_of(role, inputs)
    return Rows(**{**parts, "inputs": inputs})


def _check(rows: Rows, role: str) -> None:
    if role == "reference" and len(rows) < LEAST_REFERENCE:
        raise ValueError(f"a reference needs at least {LEAST_REFERENCE} sequences, but this has {len(rows)}")
    if role == "golden" and rows.targets is None:
        raise ValueError("a golden set needs targets; name their column with --target")


def _write(results: dict[str, Any], folder: Path) -> None:
    from tddi.monitoring.report import monitor_report
    from tddi.monitoring.summary import monitor_csv

    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "results.csv", monitor_csv(results).encode())
    write_atomically(folder / "report.html", monitor_report(results).encode())
