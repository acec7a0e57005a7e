"""One run: train a model on a benchmark, and measure it."""

import pkgutil
import platform
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from tddi.data.corpus import Corpus
from tddi.data.tokenizer import RECIPE_TOKENIZER
from tddi.model import TDDI
from tddi.studies import evaluation, metrics, published
from tddi.studies.benchmark import Benchmark
from tddi.studies.curriculum import Curriculum, make_curriculum
from tddi.studies.settings import PART_NAMES, ExperimentSettings

Results = dict[str, Any]


class Clock:
    """Adds up the seconds spent in each phase."""

    def __init__(self, **seconds: float) -> None:
        self.seconds: dict[str, float] = defaultdict(float, seconds)

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - start


def own_parts(settings: ExperimentSettings) -> dict[str, Any]:
    return {name: _imported(name, path) for name in PART_NAMES if (path := getattr(settings, name))}


def new_model(settings: ExperimentSettings, **runtime: Any) -> TDDI:
    """An untrained cloze model, with any parts that the settings name."""
    return TDDI(
        settings.width,
        settings.seed,
        preset=settings.preset,
        mask_current=True,
        training=settings.training,
        merge=settings.merge,
        tokenizer=RECIPE_TOKENIZER,
        **own_parts(settings),
        **runtime,
    )


def pretrain(model: TDDI, benchmark: Benchmark, clock: Clock) -> None:
    with clock("pretrain"):
        model.pretrain(benchmark.pretraining.inputs, benchmark.pretraining.targets)


def run(model: TDDI, corpus: Corpus, benchmark: Benchmark, settings: ExperimentSettings, clock: Clock) -> Results:
    """Teach a pretrained model the benchmark's domains, and measure it."""
    curriculum = make_curriculum(benchmark, settings)
    stages, retention = _teach(model, benchmark, curriculum, clock)
    membership = curriculum.membership()
    owners = membership.argmax(1)
    with clock("baselines"):
        contexts = map(curriculum.examples.select, curriculum.rows_by_context().values())
        baselines = evaluation.counting_routers(benchmark, contexts)
    with clock("evaluate"):
        routing = evaluation.routing_errors(model, baselines, benchmark, owners)
        figures = _flat_errors(routing["routers"]) | evaluation.per_token_metrics(model, benchmark, membership)
        if settings.preset != "paper":
            figures |= evaluation.trust_metrics(model, benchmark, owners)
    if settings.contexts is not None:
        figures |= {"contexts_left": len(owners), "least_purity": float(np.min(membership.max(1) / membership.sum(1)))}
    return {
        "settings": asdict(settings),
        "data": {
            "name": corpus.name,
            "synthetic": corpus.synthetic,
            "recipes": corpus.recipe_count,
            "pretraining_tokens": benchmark.pretraining.size,
            "domain_tokens": [examples.size for examples in benchmark.train],
            **evaluation.sample_sizes(benchmark),
        },
        "metrics": figures | retention,
        "published": published.comparable(settings),
        "domains": benchmark.names,
        "contexts": dict(zip(model.contexts, membership.tolist(), strict=True)),
        **routing,
        "accuracy_by_stage": stages,
        "timeline": _timeline(curriculum, model.contexts),
        "timings": dict(clock.seconds),
        "versions": versions(),
        "hardware": {"device": str(model.device), "threads": torch.get_num_threads()},
    }


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("tddi", "torch", "lightning", "numpy")}
    return packages | {"python": platform.python_version()}


def _teach(
    model: TDDI, benchmark: Benchmark, curriculum: Curriculum, clock: Clock
) -> tuple[list[list[float]], dict[str, float]]:
    """The accuracy after each stage, and the figures of what was kept."""
    stages, met, fingerprints, training = [], [], {}, curriculum.stages(model)
    for name in benchmark.names:
        with clock("learn"):
            next(training)
        with clock("evaluate"):
            stages.append(evaluation.stage_accuracy(model, benchmark))
            met.append(curriculum.membership().any(0))
            if curriculum.window is None:
                fingerprints[name] = evaluation.fingerprint(model, benchmark, name)
    retention = {"forgetting": metrics.forgetting(np.array(stages), np.argmax(met, axis=0))}
    if fingerprints:
        changed = [evaluation.fingerprint(model, benchmark, name) != old for name, old in fingerprints.items()]
        retention["contexts_changed"] = float(np.mean(changed))
    return stages, retention


def _timeline(curriculum: Curriculum, contexts: list[str]) -> dict[str, Any] | None:
    """For each window, how many of its sentences each domain gave and each context took."""
    if curriculum.window is None:
        return None
    windows = np.arange(len(curriculum.examples)) // curriculum.window
    taken_by = np.empty(len(windows), np.int64)
    for column, rows in enumerate(curriculum.rows_by_context().values()):
        taken_by[rows] = column
    tables = {"domains": (curriculum.domains, len(curriculum.names)), "contexts": (taken_by, len(contexts))}
    return {
        name: [np.bincount(kinds[windows == window], minlength=count).tolist() for window in range(windows[-1] + 1)]
        for name, (kinds, count) in tables.items()
    }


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
