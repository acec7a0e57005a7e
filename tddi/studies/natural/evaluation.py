"""Measure a trained model on test rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.io.layout import Rows
from tddi.model import TDDI
from tddi.routing.result import Routing
from tddi.studies.benchmark import Benchmark, sequence_labels, sorted_labels
from tddi.studies.metrics import calibration_error, choices_by_tokens_seen, flat
from tddi.studies.protocol import Model

EARLY_STEPS = 10


@dataclass(frozen=True, eq=False)
class Trial:
    """A model before some test rows. `membership` is `Curriculum.membership`, which only the scoring sees."""

    model: Model
    membership: np.ndarray
    benchmark: Benchmark
    rows: Rows

    @cached_property
    def routing(self) -> Routing:
        return self.model.route(self.rows.inputs, exact=True)

    @cached_property
    def choices(self) -> np.ndarray:
        """The domain that each row goes to. A context stands for the domain that it holds most of."""
        return self._owners[self.routing.best]

    @cached_property
    def truth(self) -> np.ndarray:
        return self.benchmark.numbers(self.rows)

    def choices_by_steps_seen(self) -> dict[str, np.ndarray]:
        """`choices_by_tokens_seen`, for the terms of steps together and for each likelihood that is not zero."""
        top_down, bottom_up, size = self.model.terms(self.rows.inputs, names=("top_down", "bottom_up", "size"))
        steps = Sequences(top_down, np.array([len(row) for row in self._steps]))
        alone = {name: cost for name, cost in {"top_down": top_down, "bottom_up": bottom_up}.items() if cost.any()}
        costs = {"tddi": top_down + bottom_up + size} | alone
        return {name: self._owners[choices_by_tokens_seen(cost, steps)] for name, cost in costs.items()}

    def early_choices(self) -> np.ndarray:
        """The domain that each row goes to if it is cut after `EARLY_STEPS`."""
        return self._owners[self.model.route([row[:EARLY_STEPS] for row in self._steps]).best]

    def choices_by_profile(self) -> dict[str, np.ndarray]:
        """The domain that each term of whole sequences favours."""
        names = [name for name in ("profile", "embedding") if name in self.model.describe()["terms"]]
        terms = self.model.terms(self.rows.inputs, names=names)
        return {name: self._owners[term.argmin(1)] for name, term in zip(names, terms, strict=True)}

    def trust(self) -> dict[str, float]:
        by_domain = self.routing.probabilities @ np.eye(len(self.benchmark.names))[self._owners]
        return {
            "calibration_error": calibration_error(by_domain.max(1), by_domain.argmax(1) == self.truth),
            "unknown_false_alarms": float(self.routing.unknown.mean()),
        }

    def scores(self, oracle: bool = False) -> list[np.ndarray]:
        """For each domain, its targets' hits or absolute errors; without targets, its rows' routing hits."""
        domains = self.benchmark.by_domain(self.rows)
        if not isinstance(self.model, TDDI):
            return [self.choices[rows] == domain for domain, rows in enumerate(domains)]
        answers = self.model.predict(self.rows.inputs, routing=self._oracle() if oracle else self.routing)
        scores = []
        for rows in domains:
            given, wanted = flat([answers[row] for row in rows]), flat(self.rows.select(rows).targets or ())
            scores.append(np.abs(given - wanted).astype(float) if self.benchmark.is_regression else given == wanted)
        return scores

    def task(self) -> dict[str, float]:
        """Accuracy or mean absolute error, routed and with the domain given, and what routing costs."""
        if not isinstance(self.model, TDDI):
            return {}
        routed, oracle = (float(np.concatenate(self.scores(given)).mean()) for given in (False, True))
        if self.benchmark.is_regression:
            return {"mae_routed": routed, "mae_oracle": oracle, "mae_gap": routed - oracle}
        return {"accuracy_routed": routed, "accuracy_oracle": oracle, "accuracy_gap": oracle - routed}

    def _oracle(self) -> Routing:
        """Routing among the true domain's contexts: those that stand for it, and the one that holds most of it."""
        domains = np.arange(len(self.benchmark.names))
        allowed = self._owners == domains[:, None]
        allowed[domains, self.membership.argmax(0)] = True
        return replace(self.routing, discrepancy=np.where(allowed[self.truth], self.routing.discrepancy, np.inf))

    @cached_property
    def _steps(self) -> list[Any]:
        return [self.model.tokenizer.split(row) if isinstance(row, str) else row for row in self.rows.inputs]

    @property
    def _owners(self) -> np.ndarray:
        return self.membership.argmax(1)


def errors(
    benchmark: Benchmark, subset: list[str], choices: np.ndarray, early: np.ndarray | None = None
) -> dict[str, Any]:
    """One router's errors on the test rows, from its `choices` and its `early` ones by steps seen."""
    truth = benchmark.numbers(benchmark.test)
    wrong = choices != truth
    figures: dict[str, Any] = {"error_sequence": float(wrong.mean())}
    if early is not None:
        curve = (early[:-1] != truth).mean(1).tolist()
        figures |= {f"error_first_{EARLY_STEPS}": curve[EARLY_STEPS - 1], "error_by_tokens_seen": curve}
    if labels := sequence_labels(benchmark.test):
        names = np.array(labels, str)
        figures["error_by_label"] = {name: float(wrong[names == name].mean()) for name in sorted_labels(names.tolist())}
        if subset:
            figures["error_subset"] = float(wrong[np.isin(names, subset)].mean())
    return figures
