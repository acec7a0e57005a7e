"""The task's score against the amount of data that each new domain brings, for adapting and for its rivals."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.model import TDDI
from tddi.studies.adapting.alignments import alignments
from tddi.studies.metrics import task_score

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


def headless(model: TDDI) -> list[str]:
    return [name for name, found in _maps(model).items() if found["like"] is None]


def _maps(model: TDDI) -> dict[str, Any]:
    return {own["name"]: own["adaptation"] for own in model.describe()["contexts"] if own["adaptation"]}
