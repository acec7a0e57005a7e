"""The training runs of one experiment: the model's, its other orders', its controls' and its rivals'."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from tddi.studies.benchmark import Benchmark
from tddi.studies.metrics import forgetting
from tddi.studies.models import new_model, new_router
from tddi.studies.natural.evaluation import EARLY_STEPS, Trial, errors
from tddi.studies.natural.parts import EncodedOnce, StaticCenter
from tddi.studies.natural.rivals import joint_rivals_for, outcomes, rivals_for
from tddi.studies.protocol import Clock, Curriculum, Model, Results, make_curriculum, run_stages
from tddi.studies.recipes.evaluation import STAGE_SENTENCES
from tddi.studies.settings import ExperimentSettings

_STAGE_BUDGET, _LEAST_STAGE_ROWS = 10_000, 20
_MOST_STAGES, _SPACED_STAGES = 30, 6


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

    def teach(self, curriculum: Curriculum, clock: Clock) -> tuple[Results, Results]:
        """Each domain's score and routing error after each measured stage, and how much was forgotten."""
        # Every stage routes every domain's rows under every context, so many domains get fewer rows each.
        size = np.clip(_STAGE_BUDGET // len(self.benchmark.names) ** 2, _LEAST_STAGE_ROWS, STAGE_SENTENCES)
        sample, met, count = self.benchmark.sample(int(size), self.settings.seed), [], len(self.benchmark.names)

        def measure(stage: int) -> Any:
            if stage + 1 not in measured_stages(count) or not curriculum.model.contexts:
                return None  # a stream's first window may still be open
            trial = Trial(curriculum.model, curriculum.membership(), self.benchmark, sample)
            met.append(trial.membership.any(0))
            wrong = [trial.choices[rows] != domain for domain, rows in enumerate(self.benchmark.by_domain(sample))]
            return [[float(own.mean()) for own in kind] for kind in (trial.scores(), wrong)]

        measured = run_stages(range(count), curriculum.learn, measure, clock, "pretrain_and_learn_first")
        scores, wrong = map(list, zip(*measured.values(), strict=True))
        real = self.benchmark.is_regression
        stages = {"mae_by_stage" if real else "accuracy_by_stage": scores, "error_by_stage": wrong}
        lost = forgetting((-1 if real else 1) * np.array(scores), np.argmax(met, axis=0))
        return stages | {"stages": [stage + 1 for stage in measured]}, {
            "mae_forgetting" if real else "forgetting": lost
        }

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
            controls["named"] = (
                replace(self, settings=replace(self.settings, contexts=None, interleave=False)),
                self.new(),
            )
        trials = ((name, study._trained(model)) for name, (study, model) in controls.items())
        return {name: self.model_errors(trial)["tddi"] for name, trial in trials}

    def rivals(self, embedder: EncodedOnce | None) -> tuple[dict[str, Results], dict[str, Results]]:
        """Each rival's errors, and how it was tuned."""
        inputs = self.benchmark.train.inputs + self.benchmark.test.inputs
        encoders = self.options.get("encoder"), embedder
        encoded, embedded = (None if encoder is None else list(encoder.embed(inputs)[:, None]) for encoder in encoders)
        rivals = (
            {} if self.settings.rivals == "joint" else rivals_for(self.benchmark, self.settings.seed, encoded, embedded)
        )
        rivals |= joint_rivals_for(self.benchmark, self.settings.seed, embedded or encoded)
        routers, tunings = {}, {}
        for name, outcome in tqdm(
            outcomes(rivals, self.benchmark), "rivals", len(rivals), disable=not self.options["verbose"]
        ):
            routers[name] = self.errors(outcome.choices)
            tunings[name] = {key: value for key, value in vars(outcome).items() if key != "choices"}
        return routers, tunings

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
