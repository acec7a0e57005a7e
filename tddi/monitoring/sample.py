"""Sequences with everything that the model says of them, from one routing."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.data.targets import Targets, pack_targets
from tddi.discovery.times import Clock, instants
from tddi.io.layout import Rows
from tddi.monitoring.copies import identities


@dataclass(frozen=True, eq=False)
class Sample:
    """Each field has an item for each sequence.

    Attributes:
        contexts: The column of the best context.
        discrepancy: Under that context, summed over the steps.
        p_values: The model's, for novelty; NaN where it cannot judge.
        truth, answers: The targets and the predictions, as real numbers or as the numbers of labels.
        identities: Numbers that copies share.
        moments: Microseconds since 1970.
    """

    inputs: Sequences
    contexts: np.ndarray
    probabilities: np.ndarray
    unknown: np.ndarray
    discrepancy: np.ndarray
    p_values: np.ndarray
    identities: np.ndarray
    truth: Sequences | None = None
    answers: Sequences | None = None
    moments: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def doubt(self) -> np.ndarray:
        """The chance that each sequence belongs to another context than its best."""
        return 1 - self.probabilities.max(1)

    def select(self, rows: np.ndarray | slice) -> "Sample":
        parts: list[Any] = [getattr(self, field.name) for field in fields(self)]
        return Sample(*(_selected(part, rows) for part in parts))


class Scoring:
    """Makes samples that share one numbering of labels, and one kind of time."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.labels: dict[Any, int] = {}
        self.clock: Clock | None = None

    def __call__(self, rows: Rows) -> Sample:
        """In order of time, if the rows have times."""
        if not len(rows):
            raise ValueError("there are no sequences")
        model, snapshot = self.model, self.model._trained()
        # Packed here, so that an encoder also runs once.
        if rows.targets is None:
            inputs, targets = model._pack(rows.inputs, snapshot)[0], None
        else:
            inputs, _, targets = model._examples(rows.inputs, rows.targets, snapshot)
        routing = model.route(inputs)
        said = routing.best, routing.probabilities, routing.unknown, routing.discrepancy.min(1), routing.p_values
        sample = Sample(snapshot.discrepancy.filled(inputs), *said, identities(inputs))
        if targets is not None:
            answers = pack_targets(model.predict(inputs, routing=routing), inputs, task=targets.task)
            sample = replace(sample, truth=self._numbers(targets, inputs), answers=self._numbers(answers, inputs))
        if rows.times is None:
            return sample
        moments, clock = instants(rows.times, len(inputs))
        if self.clock not in (None, clock):
            raise ValueError(f"it has {clock}, but an earlier file has {self.clock}; use one kind")
        self.clock = clock
        return replace(sample, moments=moments).select(moments.argsort(kind="stable"))

    def _numbers(self, targets: Targets, inputs: Sequences) -> Sequences:
        if targets.task == "regression":
            values = targets.numbers
        else:
            # A CSV file's "1" is the label 1 of a model that was trained in Python.
            names: Any = [name if isinstance(name, str) else str(int(name)) for name in targets.names]
            values = replace(targets, names=names).renumbered(self.labels)
        return inputs.holding(values).first(1) if targets.per_sequence else inputs.holding(values)


def _selected(part: Any, rows: np.ndarray | slice) -> Any:
    if part is None:
        return None
    return part.select(rows) if isinstance(part, Sequences) else part[rows]
