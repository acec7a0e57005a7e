"""A context: all that a model knows of one domain."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tddi.data.targets import Label
from tddi.method.head import Head

Statistics = dict[str, np.ndarray]
ARRAYS = frozenset({"target_scale", "held_out_scores", "temperature_losses"})


@dataclass(eq=False)
class Context:
    """One hypothesis about where a sequence comes from. It never changes once it is in a model.

    Attributes:
        processor: A `Processor` of the variant's kind.
        head: None where the shared output layer serves as it is, and in a router.
        labels: The labels that it knows and pretraining did not.
        statistics: Those of each term of the discrepancy, by the term's name.
        steps: How many steps it has learned from.
        gradient_steps: How many updates its weights have had, which is where its next curves start.
        target_scale: The mean and spread of real targets, which its outputs are relative to.
        held_out_scores, temperature_losses: Kept for `routing.calibration`.
    """

    processor: Any
    head: Head | None = None
    labels: list[Label] = field(default_factory=list)
    statistics: dict[str, Statistics] = field(default_factory=dict)
    steps: int = 0
    gradient_steps: int = 0
    target_scale: np.ndarray = field(default_factory=lambda: np.array([0.0, 1.0]))
    held_out_scores: np.ndarray = field(default_factory=lambda: np.zeros((0, 5)))
    temperature_losses: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def freeze(self, device: torch.device) -> None:
        for module in filter(None, (self.processor, self.head)):
            module.requires_grad_(False).eval().to(device)

    def tensors(self) -> dict[str, Tensor]:
        """What is saved, under names such as `processor.embedding` and `terms.bottom_up.keys`."""
        groups: dict[str, Any] = {
            "processor": self.processor.tensors(),
            "head": self.head.tensors() if self.head else {},
        }
        groups |= {f"terms.{name}": arrays for name, arrays in self.statistics.items()}
        named = {f"{group}.{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
        named |= {name: getattr(self, name) for name in ARRAYS}
        return {name: torch.as_tensor(array) for name, array in named.items()}


def group_of(tensors: dict[str, Tensor], group: str) -> dict[str, Tensor]:
    """The tensors whose names start with `group` and a dot, without that."""
    return {name.removeprefix(f"{group}."): part for name, part in tensors.items() if name.startswith(f"{group}.")}
