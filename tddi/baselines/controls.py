"""Controls: TDDI with one of its ideas taken away."""

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.sequences import Examples, Sequences
from tddi.router import DomainRouter


class StaticCenter(nn.Module):
    """A Center that ignores the past and gives a learned constant: the control for top-down prediction."""

    reach = (-1,)

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # Not zeros: the components of a mixture that start alike stay alike.
        self.constant = nn.Parameter(0.1 * torch.randn(outputs))

    def forward(self, windows: Tensor) -> Tensor:
        return self.constant.repeat(len(windows), 1)


class TargetFree:
    """A `DomainRouter`, with the calls of a counting router."""

    def __init__(self, router: DomainRouter) -> None:
        self.router = router

    def learn(self, examples: Examples) -> None:
        self.router.learn(examples.inputs, domain=str(len(self.router.contexts)))

    def surprise(self, sequences: Sequences) -> np.ndarray:
        """The profile counts at the last step, when the whole sequence has been seen."""
        *of_steps, profile = self.router.terms(sequences, names=("top_down", "bottom_up", "size", "profile"))
        costs = np.sum(of_steps, axis=0)
        costs[sequences.ends - 1] += profile
        return costs
