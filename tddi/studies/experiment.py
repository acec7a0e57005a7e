"""One experiment, on permuted recipes or on natural domains."""

import json
from pathlib import Path
from typing import Any

from tddi.files import write_atomically
from tddi.studies.adapting.natural import run_adapting
from tddi.studies.benchmark import make_benchmark
from tddi.studies.corpus import Corpus, load_corpus
from tddi.studies.curriculum import Model
from tddi.studies.natural.experiment import read_natural, run_natural
from tddi.studies.recipe_study import Clock, Results, new_model, own_parts, pretrain, run
from tddi.studies.reporting import write_report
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
    natural = checked.shift == "natural"
    own_parts(checked)  # a wrong import path should fail before the data is read
    clock = Clock()
    with clock("read"):
        source: Any = (
            read_natural(checked, data, settings.get("test"))
            if natural
            else load_corpus(data, checked.column, checked.columns)
        )
    if curves is not None:
        curves.mkdir(parents=True, exist_ok=True)  # an unusable folder should fail before training
    earlier_curves = [] if curves is None else list(curves.glob("events.out.tfevents.*"))
    runtime = {"device": device, "devices": devices, "verbose": verbose, "log_dir": curves}
    model, results = (_run_recipes if not natural else run_adapting if checked.adapt else run_natural)(
        source, checked, clock, runtime
    )
    if folder is not None:
        write_atomically(folder / "results.json", json.dumps(results, indent=1).encode())
        write_report("experiment", results, folder)
        model.save(folder / "model", overwrite=True)
        for path in earlier_curves:
            path.unlink()
    return results


def _run_recipes(
    corpus: Corpus, settings: ExperimentSettings, clock: Clock, runtime: dict[str, Any]
) -> tuple[Model, Results]:
    model, benchmark = new_model(settings, **runtime), make_benchmark(corpus, settings)
    pretrain(model, benchmark, clock)
    return model, run(model, corpus, benchmark, settings, clock)
