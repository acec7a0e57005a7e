"""A k-winners network: Ahmad and Scheinkman (2019), How can we be so dense?"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid

_DUTY_RATE = 0.05


class Winners(nn.Module):
    """A rectifier that passes only the strongest `share` of its units. Those that seldom win get a `boost`."""

    duty: Tensor

    def __init__(self, units: int, share: float, boost: float) -> None:
        super().__init__()
        self.losers, self.boost = units - min(units, max(1, round(share * units))), boost
        self.register_buffer("duty", torch.zeros(units))

    def forward(self, activity: Tensor) -> Tensor:
        bids = activity.detach() * (-self.boost * self.duty).exp()
        # NumPy partitions many times as fast as `topk`.
        least = np.partition(bids.numpy(force=True), self.losers)[:, self.losers, None]
        wins = bids >= bids.new_tensor(least)
        if self.training:
            self.duty.lerp_(wins.float().mean(0), _DUTY_RATE)
        return activity.relu() * wins


@dataclass(eq=False)
class KWinners(FineTuning):
    """Fine-tuning with a sparse hidden layer, so that different inputs train different units. The weights are dense."""

    share: float = 0.1
    boost: float = 1.0
    grid: ClassVar[Grid] = {"share": (0.03, 0.1, 0.3)}

    def __post_init__(self) -> None:
        super().__post_init__()
        winners = Winners(self.setup.training.action_units, self.share, self.boost)
        self.network.action[1] = winners.to(self.setup.device).eval()
