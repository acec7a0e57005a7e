"""The parts that the experiment gives a model."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tddi.encoders import HuggingFaceEncoder, encode


class StaticCenter(nn.Module):
    """A Center that ignores the past and gives a learned constant: the control for top-down prediction."""

    reach = (-1,)

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # Not zeros: the components of a mixture that start alike stay alike.
        self.constant = nn.Parameter(0.1 * torch.randn(outputs))

    def forward(self, windows: Tensor) -> Tensor:
        return self.constant.repeat(len(windows), 1)


class EncodedOnce:
    """An encoder of `texts` alone, which looks their vectors up, however many models read them."""

    def __init__(self, name: str, texts: list[Any], pooled: bool, device: str) -> None:
        distinct = {_key(text): text for text in texts}
        encoder = HuggingFaceEncoder(name, pooled=pooled, device=device)
        self.vectors = dict(zip(distinct, encode(encoder, list(distinct.values())), strict=True))

    def __call__(self, text: Any) -> np.ndarray:
        return self.vectors[_key(text)]


def _key(text: Any) -> str | tuple[str, ...]:
    return text if isinstance(text, str) else tuple(text)
