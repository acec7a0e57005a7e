"""Adapt to natural domains, of which only the first have targets."""

import copy
from dataclasses import asdict
from typing import Any

import numpy as np

from tddi.model import TDDI
from tddi.studies.adapting.curves import SHARES, Curves, NewDomain, headless
from tddi.studies.adapting.faults import random_fault, with_fault
from tddi.studies.recipe_study import Clock, Results, circumstances, new_model
from tddi.studies.settings import ExperimentSettings
from tddi.studies.split import Split


def run_adapting(
    split: Split, settings: ExperimentSettings, clock: Clock, runtime: dict[str, Any]
) -> tuple[TDDI, Results]:
    _check(split, settings)
    rows = zip(split.names, split.by_domain(split.train), split.by_domain(split.test), strict=True)
    domains = [NewDomain(name, split.train.select(train), split.test.select(test)) for name, train, test in rows]
    old, clean = domains[: settings.labelled], domains[settings.labelled :]
    old_inputs, new = [row for domain in old for row in domain.train.inputs], clean
    if settings.fault is not None:
        rng, spreads = np.random.default_rng(settings.seed), np.concatenate(old_inputs).std(0)
        faults = ((own, random_fault(settings.fault, spreads, rng)) for own in clean)
        new = [
            NewDomain(own.name, with_fault(own.train, *fault), with_fault(own.test, *fault)) for own, fault in faults
        ]
    source = new_model(settings, **runtime)
    with clock("learn"):
        for domain in old:
            source.learn(domain.train.inputs, domain.train.targets, domain=domain.name)
    model, curves = copy.copy(source), Curves(source, source, old_inputs, new)
    with clock("adapt"):
        for domain in new:
            model._adapt(domain.train.inputs, domain.name, None, or_headless=True)
    with clock("rivals"):
        found = curves(SHARES if settings.rivals else SHARES[-1:], settings.seed, model)
        if settings.fault is not None:
            found["scores"]["no_fault"] = [curves.score(source, [own.test.inputs for own in clean])] * len(
                found["steps"]
            )
    measure = "mae" if split.is_regression else "accuracy"
    routed = [name == own.name for own in new for name in model.route(own.test.inputs).domains]
    metrics = {f"{measure}_{'routed' if name == 'tddi' else name}": own[-1] for name, own in found["scores"].items()}
    return model, {
        "settings": asdict(settings),
        "data": {"name": split.name, "synthetic": False, "kind": split.kind, "test_sequences": len(routed)},
        "metrics": metrics | {"error_sequence": 1 - float(np.mean(routed)), "refused": len(headless(model))},
        "domains": split.names,
        "adaptation": found | {"measure": measure},
        **circumstances(model, clock),
    }


def _check(split: Split, settings: ExperimentSettings) -> None:
    if split.train.targets is None:
        raise ValueError(f"--adapt needs targets to score by, but {split.name} has none; name them with --target")
    if settings.labelled >= len(split.names):
        raise ValueError(f"--labelled {settings.labelled} leaves none of the {len(split.names)} domains to adapt to")
    if settings.fault is not None and split.kind != "signals":
        raise ValueError(f"--fault changes signals, but {split.name} holds {split.kind}")
