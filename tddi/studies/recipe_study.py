"""One run: train a model on a benchmark, and measure it."""

import copy
import pkgutil
import platform
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from tddi.data.tokenizer import RECIPE_TOKENIZER
from tddi.model import TDDI
from tddi.router import DomainRouter
from tddi.studies import evaluation, metrics
from tddi.studies.adapting.curves import SHARES, Curves, NewDomain
from tddi.studies.benchmark import Benchmark
from tddi.studies.corpus import Corpus
from tddi.studies.curriculum import Curriculum, Model, make_curriculum
from tddi.studies.reporting import published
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


def new_model(settings: ExperimentSettings, **options: Any) -> TDDI:
    """An untrained model, with any parts that the settings name. On recipes its task is cloze."""
    cloze = settings.shift != "natural"
    arguments = _arguments(settings) | options
    return TDDI(preset=settings.preset, mask_current=cloze, merge=settings.merge, task=settings.task, **arguments)


def new_router(settings: ExperimentSettings, **options: Any) -> DomainRouter:
    """The same without targets."""
    arguments = {name: value for name, value in _arguments(settings).items() if name != "action_model"}
    return DomainRouter(merge=settings.merge is not False, **arguments | options)


def _arguments(settings: ExperimentSettings) -> dict[str, Any]:
    tokenizer = None if settings.shift == "natural" else RECIPE_TOKENIZER
    sizes = {"width": settings.width, "seed": settings.seed, "training": settings.training}
    # Natural data has been given its layout as it was read.
    form = {"kind": settings.kind, "channels_first": None if settings.channels_first is None else False}
    return {**sizes, **form, "tokenizer": tokenizer, **own_parts(settings)}


def pretrain(model: TDDI, benchmark: Benchmark, clock: Clock) -> None:
    with clock("pretrain"):
        model.pretrain(benchmark.pretraining.inputs, benchmark.pretraining.targets)


def run(
    model: TDDI,
    corpus: Corpus,
    benchmark: Benchmark,
    settings: ExperimentSettings,
    clock: Clock,
    shares: Sequence[float] = SHARES,
) -> Results:
    """Teach a pretrained model the benchmark's domains, and measure it. Adapting is tried on these `shares` too."""
    curriculum, pretrained = make_curriculum(benchmark, settings), copy.copy(model)
    stages, retention = _teach(model, benchmark, curriculum, clock)
    membership = curriculum.membership()
    owners = membership.argmax(1)
    with clock("baselines"):
        contexts = curriculum.rows_by_context().values()
        baselines = evaluation.counting_routers(benchmark, map(curriculum.examples.select, contexts))
    if settings.target_free:
        with clock("target_free"):
            baselines["target_free"] = evaluation.TargetFree(new_router(settings, device=model.device))
            for examples in map(curriculum.examples.select, contexts):
                baselines["target_free"].learn(examples)
    with clock("evaluate"):
        routing = evaluation.routing_errors(model, baselines, benchmark, owners)
        figures = flat_errors(routing["routers"]) | evaluation.per_token_metrics(model, benchmark, membership)
        if settings.preset != "paper":
            figures |= evaluation.trust_metrics(model, benchmark, owners)
    adaptation: Any = None
    if settings.adapt:
        with clock("rivals"):
            adaptation = _curves(pretrained, benchmark)(shares, settings.seed, model) | {"measure": "accuracy"}
        figures |= {f"accuracy_{name}": own[-1] for name, own in adaptation["scores"].items() if name != "tddi"}
    return {
        "settings": asdict(settings),
        "adaptation": adaptation,
        "data": {
            "name": corpus.name,
            "synthetic": corpus.synthetic,
            "recipes": corpus.recipe_count,
            "pretraining_tokens": benchmark.pretraining.size,
            "domain_tokens": [examples.size for examples in benchmark.train],
            **evaluation.sample_sizes(benchmark),
        },
        "metrics": figures | curriculum.purity() | retention,
        "published": published.comparable(settings),
        "domains": benchmark.names,
        "contexts": dict(zip(model.contexts, membership.tolist(), strict=True)),
        **routing,
        "accuracy_by_stage": stages,
        "timeline": curriculum.timeline(),
        **circumstances(model, clock),
    }


def _curves(pretrained: TDDI, benchmark: Benchmark) -> Curves:
    """The rivals answer through a context of pretraining's own ids, which is as large as a domain."""
    sample = benchmark.pretraining.select(benchmark.pretraining.inputs.starts < benchmark.train[0].size)
    source = copy.copy(pretrained).learn(sample.inputs, sample.targets, domain="pretraining")
    tests = (test.select(slice(evaluation.PER_TOKEN_SENTENCES)) for test in benchmark.test)
    domains = list(map(NewDomain, benchmark.names, benchmark.train, tests))
    return Curves(pretrained, source, benchmark.pretraining.inputs, domains)


def circumstances(model: Model, clock: Clock) -> Results:
    return {
        "timings": dict(clock.seconds),
        "versions": versions(),
        "hardware": {"device": str(model.device), "threads": torch.get_num_threads()},
    }


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("tddi", "torch", "lightning", "numpy", "scikit-learn")}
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


def flat_errors(routers: dict[str, dict[str, Any]]) -> dict[str, float]:
    """Each router's figures as metrics, with its name at the end of theirs."""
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
