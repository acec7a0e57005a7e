"""The permuted-recipe experiment."""

import json
from pathlib import Path
from typing import Any

from tddi.data.corpus import load_corpus
from tddi.files import write_atomically
from tddi.studies.benchmark import make_benchmark
from tddi.studies.report import experiment_report
from tddi.studies.run import Clock, Results, new_model, pretrain, run
from tddi.studies.settings import ExperimentSettings


def experiment(
    data: str | Path | None = None,
    *,
    out: str | Path | None = None,
    device: str = "auto",
    devices: int = 1,
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """Learn permuted domains one after another, and measure routing, accuracy and forgetting.

    Args:
        data: What `tddi.read` reads. Without it, a built-in synthetic corpus.
        out: A folder for `results.json`, `report.html`, `model/` and `tensorboard/`; by default, no files.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        devices: How many devices pretrain together.
        verbose: Show progress bars.
        settings: The other options of `tddi experiment`, such as `shift=` and `width=`.

    Returns:
        What `results.json` holds.
    """
    checked = ExperimentSettings(data=data, **settings)  # type: ignore[arg-type]
    folder = None if out is None else Path(out)
    curves = None if folder is None else folder / "tensorboard"
    model = new_model(checked, device=device, devices=devices, verbose=verbose, log_dir=curves)
    clock = Clock()
    with clock("read"):
        corpus = load_corpus(checked.data, checked.column)
    if curves is not None:
        curves.mkdir(parents=True, exist_ok=True)  # an unusable folder should fail before training
    earlier_curves = [] if curves is None else list(curves.glob("events.out.tfevents.*"))
    benchmark = make_benchmark(corpus, checked)
    pretrain(model, benchmark, clock)
    results = run(model, corpus, benchmark, checked, clock)
    if folder is not None:
        write_atomically(folder / "results.json", json.dumps(results, indent=1).encode())
        write_atomically(folder / "report.html", experiment_report(results).encode())
        model.save(folder / "model")
        for path in earlier_curves:
            path.unlink()
    return results
