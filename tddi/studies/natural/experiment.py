"""Train a model, its controls and its rivals on natural domains, and measure them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix
from tqdm import tqdm

from tddi.baselines.controls import StaticCenter
from tddi.encoders.once import EncodedOnce
from tddi.studies.benchmark import Benchmark, sequence_labels
from tddi.studies.metrics import flat_errors
from tddi.studies.models import new_model, new_router
from tddi.studies.natural.evaluation import EARLY_STEPS, Trial, errors
from tddi.studies.natural.rivals import joint_rivals_for, left_out, outcomes, rivals_for
from tddi.studies.protocol import Clock, Curriculum, Model, Results, circumstances, make_curriculum, run_stages
from tddi.studies.recipes.evaluation import STAGE_SENTENCES
from tddi.studies.settings import ExperimentSettings

_STAGE_BUDGET, _LEAST_STAGE_ROWS = 10_000, 20
_MOST_STAGES, _SPACED_STAGES = 30, 6


def run_natural(
    benchmark: Benchmark, settings: ExperimentSettings, clock: Clock, runtime: dict[str, Any]
) -> tuple[Model, Results]:
    """The model that learned the domains in the data's order, and all results."""
    with clock("encode"):
        encoder, embedder = _encoders(benchmark, settings, runtime["device"])
    reading = {} if encoder is None else {"encoder": encoder}
    study = Study(benchmark, settings, runtime | reading | {"log_dir": None})
    model = study.new(log_dir=runtime["log_dir"])
    curriculum = make_curriculum(model, benchmark, settings)
    stages, real = study.teach(curriculum, clock), benchmark.is_regression
    with clock("evaluate"):
        trial = Trial(model, curriculum.membership(), benchmark, benchmark.test)
        routers = study.model_errors(trial)
        retention = {"mae_forgetting" if real else "forgetting": stages["forgetting"]}
        figures = trial.task() | trial.trust() | retention | curriculum.purity()
    with clock("orders"):
        orders = study.orders(trial)
    with clock("controls"):
        routers |= study.controls() if settings.controls else {}
    with clock("rivals"):
        rivals, tunings = study.rivals(embedder) if settings.rivals else ({}, {})
    labels = Counter(map(str, sequence_labels(benchmark.test) or ()))
    return model, {
        "settings": asdict(settings),
        "data": {
            "name": benchmark.name,
            "synthetic": False,
            "kind": benchmark.kind,
            "train_sequences": [len(rows) for rows in benchmark.by_domain(benchmark.train)],
            "test_sequences": [len(rows) for rows in benchmark.by_domain(benchmark.test)],
            "label_sequences": dict(labels),
            "subset_sequences": sum(labels[label] for label in set(settings.subset_labels)),
        },
        "model": type(model).__name__,
        "metrics": flat_errors(routers | rivals) | figures | _worst(orders) | _best(rivals, tunings),
        "domains": benchmark.names,
        "contexts": dict(zip(model.contexts, trial.membership.tolist(), strict=True)),
        "routers": routers | rivals,
        "rivals": tunings,
        "rivals_left_out": left_out(benchmark) if settings.rivals else {},
        "orders": orders,
        "confusion": confusion_matrix(trial.truth, trial.choices).tolist(),
        "mae_by_stage" if real else "accuracy_by_stage": stages["scores"],
        "error_by_stage": stages["errors"],
        "stages": stages["stages"],
        "timeline": curriculum.timeline(),
        **circumstances(model, clock),
    }


@dataclass(frozen=True)
class Study:
    """`options` are arguments of every model."""

    benchmark: Benchmark
    settings: ExperimentSettings
    options: dict[str, Any]

    def new(self, **options: Any) -> Model:
        make = new_router if self.benchmark.train.targets is None else new_model
        return make(self.settings, **self.options | options)

    def errors(self, choices: np.ndarray, early: np.ndarray | None = None) -> Results:
        return errors(self.benchmark, self.settings.subset_labels, choices, early)

    def model_errors(self, trial: Trial) -> dict[str, Results]:
        """The errors of a model, and of each of its terms alone."""
        curves = trial.choices_by_steps_seen()
        figures = {name: self.errors(trial.choices if name == "tddi" else own[-1], own) for name, own in curves.items()}
        figures["tddi"][f"error_first_{EARLY_STEPS}"] = float(np.mean(trial.early_choices() != trial.truth))
        return figures | {name: self.errors(choices) for name, choices in trial.choices_by_profile().items()}

    def teach(self, curriculum: Curriculum, clock: Clock) -> Results:
        """Each domain's score and routing error after each measured stage, and how much was forgotten."""
        # Every stage routes every domain's rows under every context, so many domains get fewer rows each.
        size = np.clip(_STAGE_BUDGET // len(self.benchmark.names) ** 2, _LEAST_STAGE_ROWS, STAGE_SENTENCES)
        sample, measured = self.benchmark.sample(int(size), self.settings.seed), measured_stages(len(curriculum.names))

        def measure(stage: int) -> Any:
            if stage + 1 not in measured or not curriculum.model.contexts:  # a stream's first window may still be open
                return None
            trial = Trial(curriculum.model, curriculum.membership(), self.benchmark, sample)
            wrong = [trial.choices[rows] != domain for domain, rows in enumerate(self.benchmark.by_domain(sample))]
            return [[float(own.mean()) for own in kind] for kind in (trial.scores(), wrong)]

        return curriculum.follow(measure, clock, "pretrain_and_learn_first", -1 if self.benchmark.is_regression else 1)

    def orders(self, first: Trial) -> list[Results]:
        """The figures of each order of the domains. `first` has learned the data's own."""
        figures: list[Results] = []
        for order in domain_orders(self.benchmark, self.settings.orders, self.settings.seed):
            trial = self._trained(self.new(), order) if figures else first
            error = float(np.mean(trial.choices != trial.truth))
            figures.append({"order": [self.benchmark.names[d] for d in order], "error_sequence": error, **trial.task()})
        return figures

    def controls(self) -> dict[str, Results]:
        """The errors of models that each differ from the main one in one way."""
        controls = {"static_center": (self, self.new(center=StaticCenter))}
        if self.benchmark.train.targets is not None:
            controls["target_free"] = self, new_router(self.settings, **self.options)
        if self.settings.contexts is not None:
            named = replace(self.settings, contexts=None, interleave=False)
            controls["named"] = replace(self, settings=named), self.new()
        trials = ((name, study._trained(model)) for name, (study, model) in controls.items())
        return {name: self.model_errors(trial)["tddi"] for name, trial in trials}

    def rivals(self, embedder: EncodedOnce | None) -> tuple[dict[str, Results], dict[str, Results]]:
        """Each rival's errors, and how it was tuned."""
        inputs = self.benchmark.train.inputs + self.benchmark.test.inputs
        encoders = self.options.get("encoder"), embedder
        encoded, embedded = (None if encoder is None else list(encoder.embed(inputs)[:, None]) for encoder in encoders)
        benchmark, seed = self.benchmark, self.settings.seed
        rivals = {} if self.settings.rivals == "joint" else rivals_for(benchmark, seed, encoded, embedded)
        rivals |= joint_rivals_for(benchmark, seed, embedded or encoded)
        found = tqdm(outcomes(rivals, benchmark), "rivals", len(rivals), disable=not self.options["verbose"])
        tunings = {name: asdict(outcome) for name, outcome in found}
        return {name: self.errors(own.pop("choices")) for name, own in tunings.items()}, tunings

    def _trained(self, model: Model, order: Sequence[int] = ()) -> Trial:
        curriculum = make_curriculum(model, self.benchmark, self.settings)
        run_stages(order or range(len(self.benchmark.names)), curriculum.learn)
        return Trial(model, curriculum.membership(), self.benchmark, self.benchmark.test)


def measured_stages(count: int) -> list[int]:
    """Every stage of a few domains. Of many, some evenly spaced ones, since measuring all takes cubic time."""
    measured = count if count <= _MOST_STAGES else _SPACED_STAGES
    return [count * part // measured for part in range(1, measured + 1)]


def domain_orders(benchmark: Benchmark, count: int, seed: int) -> list[tuple[int, ...]]:
    """Up to `count` different orders: the data's own, the fewest sequences first, then random ones."""
    sizes, rng = np.bincount(benchmark.numbers(benchmark.train)), np.random.default_rng(seed)
    orders = dict.fromkeys([tuple(range(len(sizes))), tuple(np.argsort(sizes, kind="stable").tolist())])
    while len(orders) < min(count, math.factorial(len(sizes))):
        orders[tuple(rng.permutation(len(sizes)).tolist())] = None
    return list(orders)[:count]


def _encoders(benchmark: Benchmark, settings: ExperimentSettings, device: str) -> tuple[Any, Any]:
    """The model's encoder and the embedding rival's; either can be None."""
    names = settings.encoder, settings.rival_encoder if settings.rivals else None
    encoders = {name: EncodedOnce(name, device) for name in dict.fromkeys(names) if name}
    for encoder in encoders.values():
        encoder.embed(benchmark.train.inputs + benchmark.test.inputs)  # in large batches, and under this clock
    return encoders.get(names[0] or ""), encoders.get(names[1] or "")


def _worst(orders: list[Results]) -> dict[str, float]:
    """The model's worst figures over the orders."""
    keys = [key for key in ("accuracy_gap", "error_sequence", "mae_gap") if key in orders[0]]
    return {f"{key}_worst": max(order[key] for order in orders) for key in keys}


def _best(rivals: dict[str, Results], tunings: dict[str, Results]) -> dict[str, float]:
    """The best figures of any replay-free rival and, apart, of any jointly trained one."""
    figures: dict[str, float] = {}
    for name, own in rivals.items():
        for key in ("error_sequence", "error_subset"):
            if key in own:
                best = f"{key}_best_{'joint' if tunings[name]['joint'] else 'rival'}"
                figures[best] = min(own[key], figures.get(best, 1.0))
    return figures
