"""Check and pack the targets that users pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from tddi.data.arrays import distinct
from tddi.data.inputs import Inputs
from tddi.data.sequences import Sequences
from tddi.data.tokenizer import Tokenizer
from tddi.data.validation import COUNTS_OR_CLASSES, check_types, described, flatten, may_be_counts, plain, rows_of
from tddi.settings import Task

Label = str | int | float


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels or real numbers as they were given, and for each step an index into them."""

    names: list[Label]
    indices: np.ndarray
    per_sequence: bool
    task: Task | None = "classes"

    @classmethod
    def absent(cls, inputs: Sequences) -> "Targets":
        """A router's: the same at every step, and with no task."""
        return cls([0], np.zeros(inputs.size, np.int64), per_sequence=False, task=None)

    @property
    def numbers(self) -> np.ndarray:
        """Each step's target, for regression."""
        return np.array(self.names, np.float64)[self.indices]

    def among(self, known: Sequence[Label]) -> tuple[np.ndarray, list[Label]]:
        """Each step's index in `known` followed by the labels that it lacks; and those labels."""
        places = {label: place for place, label in enumerate(known)}
        return self.renumbered(places), list(places)[len(known) :]

    def renumbered(self, places: dict[Label, int]) -> np.ndarray:
        """Each step's number in `places`, which gains the labels that it lacks."""
        return np.array([places.setdefault(name, len(places)) for name in self.names], np.int64)[self.indices]


def pack_targets(
    targets: Inputs, inputs: Sequences, cloze: Tokenizer | None = None, task: Task | None = None
) -> Targets:
    """A target for every step of `inputs`. With `cloze`, a string is a text to split, not one label."""
    if isinstance(targets, Sequences):
        _check_lengths(targets.lengths, inputs)
        values, indices = distinct(targets.values)
        return Targets(values.tolist(), indices, per_sequence=False)
    rows = [cloze.split(row) if cloze and isinstance(row, str) else plain(row) for row in rows_of("targets", targets)]
    per_step = [isinstance(row, list | tuple) for row in rows]
    if any(per_step) and not all(per_step):
        raise ValueError(
            f"targets[{per_step.index(True)}] has a label per step, but targets[{per_step.index(False)}] "
            f"is {described(rows[per_step.index(False)])}; give every sequence one or the other"
        )
    per_sequence = not any(per_step)
    rows = [[row] for row in rows] if per_sequence else rows
    labels, lengths = flatten(rows)
    check_types("targets", rows, labels, (str, Real, np.bool_), "a target must be a string or a number")
    _check_lengths(lengths, inputs, per_sequence)
    places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    indices = np.fromiter(map(places.__getitem__, labels), np.int64, len(labels))
    names = [plain(label) for label in places]
    if task is None and per_sequence and all(isinstance(name, int) for name in names) and may_be_counts(names):
        raise ValueError(f"targets {COUNTS_OR_CLASSES}, so pass task='classes' or task='regression'")
    task = _task(names, rows, task)
    return Targets(names, np.repeat(indices, inputs.lengths) if per_sequence else indices, per_sequence, task)


def _task(names: list[Any], rows: list[Any], task: Task | None) -> Task:
    """The task that is given or that the targets imply, once they are known to fit it."""

    def refuse(name: Any, fix: str) -> ValueError:
        row = next(row for row, labels in enumerate(rows) if any(label == name or label != label for label in labels))
        return ValueError(f"targets[{row}] holds {'NaN' if name != name else described(name)}; {fix}")

    floats = [name for name in names if not isinstance(name, str | Integral)]
    if (broken := next((name for name in floats if not abs(name) < np.inf), None)) is not None:
        raise refuse(broken, "fill it in or leave the sequence out")
    fraction = next((name for name in floats if name % 1), None)
    if task is None and floats and fraction is None:
        raise refuse(floats[0], "whole floats could be either, so pass task='classes' or task='regression'")
    task = task or ("regression" if floats else "classes")
    if task == "classes" and fraction is not None:
        raise refuse(fraction, "the model's task is classes, which are strings or whole numbers")
    if task == "regression" and (text := next((name for name in names if isinstance(name, str)), None)) is not None:
        raise refuse(text, "regression needs numbers")
    return task


def _check_lengths(lengths: np.ndarray, inputs: Sequences, per_sequence: bool = False) -> None:
    if len(lengths) != len(inputs):
        raise ValueError(f"inputs has {len(inputs)} sequences, but targets has {len(lengths)}")
    if not per_sequence and (lengths != inputs.lengths).any():
        row, unit = int(np.argmax(lengths != inputs.lengths)), "tokens" if inputs.values.ndim == 1 else "steps"
        raise ValueError(
            f"inputs[{row}] has {inputs.lengths[row]} {unit}, but targets[{row}] has {lengths[row]} labels"
        )
