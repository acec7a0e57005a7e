"""Domains without targets: the task's score against the amount of their data, for adapting and for its rivals."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from tddi.baselines.alignments import alignments
from tddi.data.sequences import Sequences
from tddi.model import TDDI
from tddi.studies.benchmark import Benchmark
from tddi.studies.metrics import task_score
from tddi.studies.models import new_model
from tddi.studies.protocol import Clock, Results, circumstances, make_curriculum, run_stages
from tddi.studies.settings import ExperimentSettings
from tddi.studies.shifts import spoiled

SHARES = 1 / 64, 1 / 16, 1 / 4, 1.0


@dataclass(frozen=True, eq=False)
class Curves:
    """Scores each way of taking in some new domains.

    Attributes:
        start: The model that the new domains are added to.
        source: A model that knows the old data with its targets, for the rivals that align inputs with `old_inputs`.
        trains, tests: The rows of each new domain. Adapting sees no targets.
    """

    start: TDDI
    source: TDDI
    old_inputs: Any
    trains: Sequence[Any]
    tests: Sequence[Any]

    def __call__(self, shares: Sequence[float], seed: int, adapted: TDDI) -> dict[str, Any]:
        """`adapted` has adapted to all the data already."""
        rng, found = np.random.default_rng(seed), defaultdict(list)
        orders = [rng.permutation(len(train)) for train in self.trains]
        unchanged = self.score(self.source)
        for share in shares:
            drawn = [np.sort(order[: max(1, round(share * len(order)))]) for order in orders]
            parts = [train.select(rows) for train, rows in zip(self.trains, drawn, strict=True)]
            blind, taught = adapted if share == 1 else copy.copy(self.start), copy.copy(self.start)
            for part in parts:
                taught.learn(part.inputs, part.targets, domain=part.domains[0])
                if blind is not adapted:
                    blind._adapt(part.inputs, part.domains[0], None, or_headless=True)
            packed, old = [self._packed(part.inputs) for part in parts], self._packed(self.old_inputs)
            found["steps"].append(float(np.mean([inputs.size for inputs in packed])))
            found["refused"].append(len(headless(blind)))
            scores = {"tddi": self.score(blind), "with_targets": self.score(taught), "no_adaptation": unchanged}
            for name, fit in alignments(old).items():
                pairs = zip(packed, self.tests, strict=True)
                scores[name] = self.score(self.source, [fit(new, old)(self._packed(own.inputs)) for new, own in pairs])
            for name, score in scores.items():
                found[name].append(score)
        sizes = {key: found.pop(key) for key in ("steps", "refused")}
        return sizes | {"scores": dict(found), "maps": _maps(adapted)}

    def score(self, model: TDDI, inputs: Sequence[Any] | None = None) -> float:
        """On all the new domains' tests, routed blind; or with other `inputs` in place of theirs."""
        answers = [answer for own in inputs or [test.inputs for test in self.tests] for answer in model.predict(own)]
        regression = "regression" in model.describe()["targets"]
        return task_score(answers, [target for test in self.tests for target in test.targets], regression)

    def _packed(self, inputs: Any) -> Sequences:
        return self.source._pack(inputs, self.source._snapshot)[0]


def run_adapting(
    benchmark: Benchmark, settings: ExperimentSettings, clock: Clock, runtime: dict[str, Any]
) -> tuple[TDDI, Results]:
    """Adapt to natural domains, of which only the first have targets."""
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


def headless(model: TDDI) -> list[str]:
    return [name for name, found in _maps(model).items() if found["like"] is None]


def _maps(model: TDDI) -> dict[str, Any]:
    return {own["name"]: own["adaptation"] for own in model.describe()["contexts"] if own["adaptation"]}
