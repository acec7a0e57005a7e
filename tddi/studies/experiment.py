"""The permuted-recipe experiment."""

import json
import os
import pkgutil
import platform
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tddi.data.corpus import Corpus, load_corpus
from tddi.data.sequences import Examples, Sequences
from tddi.data.tokenizer import RECIPE_TOKENIZER
from tddi.files import write_atomically
from tddi.model import TDDI
from tddi.settings import Training
from tddi.studies import evaluation, metrics, published
from tddi.studies.benchmark import make_benchmark
from tddi.studies.report import experiment_report
from tddi.studies.settings import PART_NAMES, ExperimentSettings

Results = dict[str, Any]


def experiment(
    data: str | Path | None = None,
    *,
    out: str | Path | None = None,
    device: str = "auto",
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """Learn permuted domains one after another, and measure routing, accuracy and forgetting.

    Args:
        data: What `tddi.read` reads. Without it, a built-in synthetic corpus.
        out: A folder for `results.json`, `report.html`, `model/` and `tensorboard/`; by default, no files.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        verbose: Show progress bars.
        settings: The other options of `tddi experiment`, such as `shift=` and `width=`.

    Returns:
        What `results.json` holds.
    """
    if isinstance(settings.get("training"), dict):
        settings["training"] = Training(**settings["training"])
    checked = ExperimentSettings(None if data is None else os.fspath(data), **settings)
    folder = None if out is None else Path(out)
    curves = None if folder is None else folder / "tensorboard"
    model = new_model(checked, device=device, verbose=verbose, log_dir=curves)
    clock = Clock()
    with clock("read"):
        corpus = load_corpus(checked.data, checked.column)
    if curves is not None:
        curves.mkdir(parents=True, exist_ok=True)  # an unusable folder should fail before training
    earlier_curves = [] if curves is None else list(curves.glob("events.out.tfevents.*"))
    results = run(model, corpus, checked, clock)
    if folder is not None:
        write_atomically(folder / "results.json", json.dumps(results, indent=1).encode())
        write_atomically(folder / "report.html", experiment_report(results).encode())
        model.save(folder / "model")
        for path in earlier_curves:
            path.unlink()
    return results


class Clock:
    """Adds up the seconds spent in each phase."""

    def __init__(self) -> None:
        self.seconds: Any = Counter()

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - start


def new_model(settings: ExperimentSettings, **runtime: Any) -> TDDI:
    """An untrained cloze model, with any parts that the settings name."""
    parts = {name: _imported(name, path) for name in PART_NAMES if (path := getattr(settings, name))}
    return TDDI(
        settings.width,
        settings.seed,
        preset=settings.preset,
        mask_current=True,
        training=settings.training,
        tokenizer=RECIPE_TOKENIZER,
        **parts,
        **runtime,
    )


def run(model: TDDI, corpus: Corpus, settings: ExperimentSettings, clock: Clock) -> Results:
    """Train an untrained model on the corpus and measure it."""
    benchmark = make_benchmark(corpus, settings)
    with clock("pretrain"):
        model.pretrain(*_pair(benchmark.pretraining))
    stages, fingerprints = [], {}
    for name, examples in zip(benchmark.names, benchmark.train, strict=True):
        with clock("learn"):
            model.learn(*_pair(examples), domain=name)
        with clock("evaluate"):
            stages.append(evaluation.stage_accuracy(model, benchmark))
            fingerprints[name] = evaluation.fingerprint(model, benchmark, name)
    with clock("baselines"):
        baselines = evaluation.counting_routers(benchmark)
    with clock("evaluate"):
        routing = evaluation.routing_errors(model, baselines, benchmark)
        per_token = evaluation.per_token_metrics(model, benchmark)
        changed = [evaluation.fingerprint(model, benchmark, name) != old for name, old in fingerprints.items()]
    return {
        "settings": asdict(settings),
        "data": {
            "name": corpus.name,
            "synthetic": corpus.synthetic,
            "recipes": corpus.recipe_count,
            "pretraining_tokens": benchmark.pretraining.size,
            "context_tokens": [examples.size for examples in benchmark.train],
            "test_sentences": sum(map(len, benchmark.test)),
        },
        "metrics": _flat_errors(routing["routers"])
        | per_token
        | {"forgetting": metrics.forgetting(np.array(stages)), "contexts_changed": float(np.mean(changed))},
        "published": published.comparable(settings),
        "domains": benchmark.names,
        **routing,
        "accuracy_by_stage": stages,
        "timings": dict(clock.seconds),
        "versions": {name: version(name) for name in ("tddi", "torch", "lightning", "numpy")}
        | {"python": platform.python_version()},
        "hardware": {"device": str(model.device), "threads": torch.get_num_threads()},
    }


def _pair(examples: Examples) -> tuple[Sequences, Sequences]:
    return examples.inputs, examples.inputs.holding(examples.labels)


def _flat_errors(routers: dict[str, dict[str, Any]]) -> dict[str, float]:
    return {
        metric if router == "tddi" else f"{metric}_{router}": value
        for router, errors in routers.items()
        for metric, value in errors.items()
        if isinstance(value, float)
    }


def _imported(option: str, path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"--{option}: cannot import {path!r} ({error})") from error
