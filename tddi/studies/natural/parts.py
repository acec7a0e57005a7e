"""The parts that the experiment gives a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tddi.encoders import SentenceEncoder


class StaticCenter(nn.Module):
    """A Center that ignores the past and gives a learned constant: the control for top-down prediction."""

    reach = (-1,)

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # Not zeros: the components of a mixture that start alike stay alike.
        self.constant = nn.Parameter(0.1 * torch.randn(outputs))

    def forward(self, windows: Tensor) -> Tensor:
        return self.constant.repeat(len(windows), 1)


class EncodedOnce(SentenceEncoder):
    """A sentence encoder that remembers its vectors, however many models read them."""

    def __init__(self, name: str, device: str) -> None:
        super().__init__(name, device=device)
        self.vectors: dict[Any, np.ndarray] = {}

    def embed(self, texts: Sequence[Any]) -> np.ndarray:
        keys = [text if isinstance(text, str) else tuple(text) for text in texts]
        new = [key for key in dict.fromkeys(keys) if key not in self.vectors]
        self.vectors.update(zip(new, super().embed(new), strict=True))
        return np.array([self.vectors[key] for key in keys], np.float32).reshape(len(keys), self.features)
