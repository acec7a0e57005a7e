"""A context: all that a model knows of one domain."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from tddi.data.targets import Label
from tddi.method.head import Head

Statistics = dict[str, np.ndarray]
ARRAYS = frozenset({"target_scale", "fingerprints", "temperature_losses", "head_errors", "corrections"})
COUNTERS = ("steps", "sequences", "unique_sequences", "repetitive", "gradient_steps")
Array = TypeVar("Array", Tensor, np.ndarray)


@dataclass(eq=False)
class Context:
    """One hypothesis about where a sequence comes from. It never changes once it is in a model.

    Attributes:
        processor: A `Processor` of the variant's kind.
        head: None where the shared output layer serves as it is, and in a router.
        labels: The labels that it knows and pretraining did not.
        statistics: Those of each term of the discrepancy, by the term's name.
        direct_statistics: Those of its direct head.
        head_errors: The recent errors of the head on the ActionModel and of the direct head, on rows not yet learned.
        steps, sequences: How much it has learned from.
        unique_sequences: How many of those sequences were no copy of an earlier one.
        repetitive: How many of them were full of repeats.
        gradient_steps: How many updates its weights have had, which is where its next curves start.
        target_scale: The mean and spread of real targets, which its outputs are relative to.
        trials, validation: Its `routing.trials` on rows that it had not learned yet, and on a validation set.
        temperature_losses: Kept for `routing.temperature`.
        fingerprints: Those of some rows that it has learned, by which a copy is kept out of its trials.
        corrections: Kept for `routing.corrections`.
        adaptation: For a context that began without targets, what `describe` says of that, as plain JSON data.
        input_map: The arrays of the map that adapting found, and what it needs to improve that.
        direct_predictor: Made from `direct_statistics` when it is first needed.
    """

    processor: Any
    head: Head | None = None
    labels: list[Label] = field(default_factory=list)
    statistics: dict[str, Statistics] = field(default_factory=dict)
    direct_statistics: Statistics = field(default_factory=dict)
    head_errors: np.ndarray = field(default_factory=lambda: np.zeros(2))
    steps: int = 0
    sequences: int = 0
    unique_sequences: int = 0
    repetitive: int = 0
    gradient_steps: int = 0
    target_scale: np.ndarray = field(default_factory=lambda: np.array([0.0, 1.0]))
    fingerprints: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    corrections: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    temperature_losses: np.ndarray = field(default_factory=lambda: np.zeros(0))
    trials: Statistics = field(default_factory=dict)
    validation: Statistics = field(default_factory=dict)
    adaptation: dict[str, Any] | None = None
    input_map: Statistics = field(default_factory=dict)
    direct_predictor: Any = field(default=None, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"direct_predictor": None}

    @property
    def has_head(self) -> bool:
        """False for a window that could not be adapted."""
        return self.adaptation is None or self.adaptation["like"] is not None

    @property
    def had_targets(self) -> bool:
        return self.adaptation is None or self.adaptation["had_targets"]

    @property
    def prefers_direct_head(self) -> bool:
        return bool(self.head_errors[1] <= self.head_errors[0])

    def freeze(self, device: torch.device) -> None:
        for module in filter(None, (self.processor, self.head)):
            module.requires_grad_(False).eval().to(device)

    def tensors(self) -> dict[str, Tensor]:
        """What is saved, under names such as `processor.embedding` and `terms.bottom_up.keys`."""
        groups: dict[str, Any] = {
            "processor": self.processor.tensors(),
            "head": self.head.tensors() if self.head else {},
        }
        groups |= {"direct_head": self.direct_statistics, "trials": self.trials, "validation": self.validation}
        groups["input_map"] = self.input_map
        groups |= {f"terms.{name}": arrays for name, arrays in self.statistics.items()}
        named = {f"{group}.{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
        named |= {name: getattr(self, name) for name in ARRAYS}
        return {name: torch.as_tensor(array) for name, array in named.items()}


def group_of(tensors: dict[str, Array], group: str) -> dict[str, Array]:
    """The tensors whose names start with `group` and a dot, without that."""
    return {name.removeprefix(f"{group}."): part for name, part in tensors.items() if name.startswith(f"{group}.")}
