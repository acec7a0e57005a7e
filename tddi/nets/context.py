"""What every context has, whatever it reads."""

from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor, nn

from tddi.data.sequences import Sequences
from tddi.data.targets import Label
from tddi.nets.shared import Shared


class Context(nn.Module, ABC):
    """One hypothesis about where a sequence comes from. It never changes once it is in a model.

    Attributes:
        labels: The labels that it knows and pretraining did not.
        target_scale: The mean and spread of real targets, which its outputs are relative to.
        held_out_scores, temperature_losses: Kept for `routing.calibration`.
    """

    def __init__(self, labels: list[Label]) -> None:
        super().__init__()
        self.labels = labels
        self.target_scale = np.array([0.0, 1.0])
        self.held_out_scores = np.zeros((0, 5))
        self.temperature_losses = np.zeros(0)

    @property
    @abstractmethod
    def steps(self) -> int:
        """How many steps it has learned from."""

    @abstractmethod
    def states(self, shared: Shared, sequences: Sequences) -> Tensor:
        """The macro states that the ActionModel reads, `[steps, width]`."""

    @abstractmethod
    def read_out(self, features: Tensor, output: nn.Linear) -> tuple[Tensor, Tensor, Tensor]:
        """The input, weight and bias of the linear layer that scores the shared labels, then `labels`."""
