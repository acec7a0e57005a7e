"""One experiment, on permuted recipes or on natural domains."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tddi.files import write_atomically
from tddi.studies.adapting import run_adapting
from tddi.studies.benchmark import Benchmark
from tddi.studies.models import own_parts
from tddi.studies.natural.experiment import run_natural
from tddi.studies.protocol import Clock, Model, Results
from tddi.studies.reading import Source, make_benchmark, read_sources
from tddi.studies.recipes.corpus import Corpus
from tddi.studies.recipes.experiment import pretrained_model, run_recipes
from tddi.studies.reporting import write_report
from tddi.studies.reporting.text import as_csv
from tddi.studies.settings import ExperimentSettings


def experiment(
    data: Any = None,
    *,
    out: str | Path | None = None,
    device: str = "auto",
    devices: int = 1,
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """Learn domains one after another, and measure routing, accuracy and forgetting.

    Args:
        data: What `tddi.read` reads, a `DataFrame` or a `Dataset`. Without it, a built-in synthetic corpus.
            With `shift="natural"`, data with a domain column, or a folder that holds `train.*` and `test.*`.
            Or a benchmark: its name, such as `split-digits`, or one of Avalanche.
        out: A folder for `results.json`, `report.html`, `model/` and `tensorboard/`; by default, no files.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        devices: How many devices pretrain together.
        verbose: Show progress bars.
        settings: The other options of `tddi experiment`, such as `shift=` and `width=`.

    Returns:
        What `results.json` holds.
    """
    checked = ExperimentSettings(data=data, **settings)
    folder = None if out is None else Path(out)
    curves = None if folder is None else folder / "tensorboard"
    own_parts(checked)  # a wrong import path should fail before the data is read
    clock = Clock()
    with clock("read"):
        source = read_sources(data, settings.get("test"), checked, [checked.seed])[checked.seed]
        benchmark = make_benchmark(source, checked)
    if curves is not None:
        curves.mkdir(parents=True, exist_ok=True)  # an unusable folder should fail before training
    earlier_curves = [] if curves is None else list(curves.glob("events.out.tfevents.*"))
    runtime = {"device": device, "devices": devices, "verbose": verbose, "log_dir": curves}
    model, results = run(source, benchmark, checked, clock, runtime)
    if folder is not None:
        write_results("experiment", results, folder)
        model.save(folder / "model", overwrite=True)
        for path in earlier_curves:
            path.unlink()
    return results


def run(
    source: Source, benchmark: Benchmark, settings: ExperimentSettings, clock: Clock, runtime: dict[str, Any]
) -> tuple[Model, Results]:
    if not isinstance(source, Corpus):
        return (run_adapting if settings.adapt else run_natural)(benchmark, settings, clock, runtime)
    model = pretrained_model(benchmark, settings, clock, **runtime)
    return model, run_recipes(model, source.recipe_count, benchmark, settings, clock)


def write_results(kind: Any, results: Results, folder: Path, columns: Sequence[str] = ()) -> None:
    """The files of any study. With `columns`, its rows go into a table too."""
    write_atomically(folder / "results.json", json.dumps(results, indent=None if columns else 1).encode())
    if columns:
        write_atomically(folder / "results.csv", as_csv(columns, results["rows"]).encode())
    write_report(kind, results, folder)
