"""Teach a model shifted recipes, and measure it."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from tddi.data.sequences import Examples
from tddi.model import TDDI
from tddi.studies import metrics
from tddi.studies.adapting.curves import SHARES, Curves
from tddi.studies.benchmark import Benchmark, first_rows
from tddi.studies.models import new_router
from tddi.studies.protocol import Clock, Curriculum, Results, circumstances, make_curriculum, run_stages
from tddi.studies.recipes import evaluation
from tddi.studies.reporting import published
from tddi.studies.settings import ExperimentSettings


def pretrain(model: TDDI, benchmark: Benchmark, clock: Clock) -> TDDI:
    with clock("pretrain"):
        return model.pretrain(benchmark.pretraining.inputs, benchmark.pretraining.targets)


def run_recipes(
    model: TDDI,
    recipes: int,
    benchmark: Benchmark,
    settings: ExperimentSettings,
    clock: Clock,
    shares: Sequence[float] = SHARES,
) -> Results:
    """Teach a pretrained model the benchmark's domains, and measure it. Adapting is tried on these `shares` too."""
    curriculum, pretrained = make_curriculum(model, benchmark, settings), copy.copy(model)
    stages, retention = _teach(model, benchmark, curriculum, clock)
    membership = curriculum.membership()
    owners = membership.argmax(1)
    with clock("baselines"):
        parts: Any = map(curriculum.examples.select, curriculum.rows_by_context().values())
        contexts = [Examples(part.inputs, part.targets.values) for part in parts]
        baselines = evaluation.counting_routers(benchmark, contexts)
    if settings.target_free:
        with clock("target_free"):
            baselines["target_free"] = evaluation.TargetFree(new_router(settings, device=model.device))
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
        **stages,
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


def _teach(model: TDDI, benchmark: Benchmark, curriculum: Curriculum, clock: Clock) -> tuple[Results, Results]:
    """The accuracy and the routing error after each stage, and the figures of what was kept."""
    met, errors, fingerprints, names = [], [], {}, benchmark.names

    def measure(stage: int) -> list[float]:
        met.append(curriculum.membership().any(0))
        errors.append(evaluation.stage_errors(model, benchmark, curriculum.membership().argmax(1)))
        if curriculum.window is None:
            fingerprints[names[stage]] = evaluation.fingerprint(model, benchmark, names[stage])
        return evaluation.stage_accuracy(model, benchmark)

    stages = list(run_stages(range(len(names)), curriculum.learn, measure, clock).values())
    retention = {"forgetting": metrics.forgetting(np.array(stages), np.argmax(met, axis=0))}
    if fingerprints:
        changed = [evaluation.fingerprint(model, benchmark, name) != old for name, old in fingerprints.items()]
        retention["contexts_changed"] = float(np.mean(changed))
    return {"accuracy_by_stage": stages, "error_by_stage": errors}, retention
