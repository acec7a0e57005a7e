"""Teach a model shifted recipes, and measure it."""

import copy
from dataclasses import asdict
from typing import Any

import numpy as np

from tddi.baselines.controls import TargetFree
from tddi.data.sequences import Examples
from tddi.model import TDDI
from tddi.studies import metrics
from tddi.studies.adapting import SHARES, Curves
from tddi.studies.benchmark import Benchmark, first_rows
from tddi.studies.models import new_model, new_router
from tddi.studies.protocol import Clock, Results, circumstances, make_curriculum
from tddi.studies.recipes import evaluation
from tddi.studies.reporting import published
from tddi.studies.settings import ExperimentSettings


def pretrained_model(benchmark: Benchmark, settings: ExperimentSettings, clock: Clock, **options: Any) -> TDDI:
    model = new_model(settings, **options)
    with clock("pretrain"):
        return model.pretrain(benchmark.pretraining.inputs, benchmark.pretraining.targets)


def run_recipes(
    model: TDDI, recipes: int, benchmark: Benchmark, settings: ExperimentSettings, clock: Clock, shares: Any = SHARES
) -> Results:
    """Teach a pretrained model the domains, and measure it. Adapting is tried on these `shares` too."""
    curriculum, pretrained = make_curriculum(model, benchmark, settings), copy.copy(model)
    fingerprints: dict[str, str] = {}

    def measure(stage: int) -> tuple[list[float], list[float]]:
        if curriculum.window is None:
            fingerprints[benchmark.names[stage]] = evaluation.fingerprint(model, benchmark, benchmark.names[stage])
        return evaluation.stage_scores(model, benchmark, curriculum.membership())

    stages = curriculum.follow(measure, clock)
    changed = [evaluation.fingerprint(model, benchmark, name) != old for name, old in fingerprints.items()]
    retention = {"forgetting": stages["forgetting"]}
    retention |= {"contexts_changed": float(np.mean(changed))} if changed else {}
    membership = curriculum.membership()
    owners = membership.argmax(1)
    with clock("baselines"):
        parts: Any = map(curriculum.examples.select, curriculum.rows_by_context().values())
        contexts = [Examples(part.inputs, part.targets.values) for part in parts]
        baselines = evaluation.counting_routers(benchmark, contexts)
    if settings.target_free:
        with clock("target_free"):
            baselines["target_free"] = TargetFree(new_router(settings, device=model.device))
            for examples in contexts:
                baselines["target_free"].learn(examples)
    with clock("evaluate"):
        routing = evaluation.routing_errors(model, baselines, benchmark, owners)
        figures = metrics.flat_errors(routing["routers"]) | evaluation.per_token_metrics(model, benchmark, membership)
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
            "name": benchmark.name,
            "synthetic": benchmark.synthetic,
            "recipes": recipes,
            "pretraining_tokens": benchmark.pretraining.inputs.size,
            "domain_tokens": [rows.inputs.size for rows in benchmark.trains],
            **evaluation.sample_sizes(benchmark),
        },
        "metrics": figures | curriculum.purity() | retention,
        "published": published.comparable(settings),
        "domains": benchmark.names,
        "contexts": dict(zip(model.contexts, membership.tolist(), strict=True)),
        **routing,
        "accuracy_by_stage": stages["scores"],
        "error_by_stage": stages["errors"],
        "timeline": curriculum.timeline(),
        **circumstances(model, clock),
    }


def _curves(pretrained: TDDI, benchmark: Benchmark) -> Curves:
    """The rivals answer through a context of pretraining's own ids, which is as large as a domain."""
    shared = benchmark.pretraining
    sample = shared.select(np.flatnonzero(shared.inputs.starts < benchmark.trains[0].inputs.size))
    source = copy.copy(pretrained).learn(sample.inputs, sample.targets, domain="pretraining")
    tests = [first_rows(test, evaluation.PER_TOKEN_SENTENCES) for test in benchmark.tests]
    return Curves(pretrained, source, shared.inputs, benchmark.trains, tests)
