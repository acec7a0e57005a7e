"""Adapt to natural domains, of which only the first have targets."""

import copy
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from tddi.model import TDDI
from tddi.studies.adapting.curves import SHARES, Curves, headless
from tddi.studies.benchmark import Benchmark
from tddi.studies.models import new_model
from tddi.studies.protocol import Clock, Results, circumstances, make_curriculum, run_stages
from tddi.studies.settings import ExperimentSettings
from tddi.studies.shifts import spoiled


def run_adapting(
    benchmark: Benchmark, settings: ExperimentSettings, clock: Clock, runtime: dict[str, Any]
) -> tuple[TDDI, Results]:
    _check(benchmark, settings)
    old, clean = settings.labelled, benchmark.tests[settings.labelled :]
    if settings.fault is not None:
        benchmark = spoiled(benchmark, settings.seed, settings.fault, old)
    source = new_model(settings, **runtime)
    run_stages(range(old), replace(make_curriculum(source, benchmark, settings), adapts=False).learn, clock=clock)
    model, old_inputs = copy.copy(source), [row for own in benchmark.trains[:old] for row in own.inputs]
    with clock("adapt"):
        run_stages(range(old, len(benchmark.names)), make_curriculum(model, benchmark, settings).learn)
    curves = Curves(source, source, old_inputs, benchmark.trains[old:], benchmark.tests[old:])
    with clock("rivals"):
        found = curves(SHARES if settings.rivals else SHARES[-1:], settings.seed, model)
        if settings.fault is not None:
            unspoiled = curves.score(source, [own.inputs for own in clean])
            found["scores"]["no_fault"] = [unspoiled] * len(found["steps"])
    measure = "mae" if benchmark.is_regression else "accuracy"
    routed = [name == own.domains[0] for own in curves.tests for name in model.route(own.inputs).domains]
    metrics = {f"{measure}_{'routed' if name == 'tddi' else name}": own[-1] for name, own in found["scores"].items()}
    return model, {
        "settings": asdict(settings),
        "data": {"name": benchmark.name, "synthetic": False, "kind": benchmark.kind, "test_sequences": len(routed)},
        "metrics": metrics | {"error_sequence": 1 - float(np.mean(routed)), "refused": len(headless(model))},
        "domains": benchmark.names,
        "adaptation": found | {"measure": measure},
        **circumstances(model, clock),
    }


def _check(benchmark: Benchmark, settings: ExperimentSettings) -> None:
    if benchmark.train.targets is None:
        raise ValueError(f"--adapt needs targets to score by, but {benchmark.name} has none; name them with --target")
    if settings.labelled >= len(benchmark.names):
        raise ValueError(
            f"--labelled {settings.labelled} leaves none of the {len(benchmark.names)} domains to adapt to"
        )
    if settings.fault is not None and benchmark.kind != "signals":
        raise ValueError(f"--fault changes signals, but {benchmark.name} holds {benchmark.kind}")
