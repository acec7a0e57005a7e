"""A frozen map from 64-bit keys to numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Table(nn.Module):
    """A map from 64-bit keys to numbers, sized by what is filled in or loaded."""

    keys: Tensor
    numbers: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("numbers", torch.zeros(0))

    def fill(self, sorted_keys: np.ndarray, numbers: np.ndarray) -> None:
        self.keys, self.numbers = torch.tensor(sorted_keys), torch.tensor(numbers, dtype=torch.float32)

    def forward(self, keys: Tensor, absent: float) -> Tensor:
        places = torch.searchsorted(self.keys, keys.contiguous()).clamp_max_(len(self.keys) - 1)
        return torch.where(self.keys.take(places) == keys, self.numbers.take(places), absent)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        self.keys, self.numbers = state_dict[f"{prefix}keys"], state_dict[f"{prefix}numbers"]
