"""Networks that read a fixed window of neighbouring steps."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Part(Protocol):
    """A processor, a Center or an ActionModel: a `torch.nn.Module` that reads a window around each step.

    It maps `[steps, len(reach), inputs]` to `[steps, outputs]`, each step on its own.
    Offsets past the ends of a sequence read as zeros.
    """

    reach: tuple[int, ...]

    def __call__(self, windows: Tensor, /) -> Tensor: ...


class Windowed(nn.Sequential):
    """A `Part` made of layers that read the flattened window.

    >>> part = Windowed((-2, -1), nn.Linear(2 * 8, 3))
    >>> part(torch.zeros(5, 2, 8)).shape
    torch.Size([5, 3])
    """

    def __init__(self, reach: Sequence[int], *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.reach = tuple(reach)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1))


class Ball(nn.Module):
    """Shortens vectors to a length of at most `sqrt(size)`."""

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors * vectors.square().mean(-1, keepdim=True).clamp_min(1).rsqrt()


def take(table: Tensor, index: np.ndarray) -> Tensor:
    """`table[index]`, with a gradient that does not depend on thread timing."""
    flat = torch.as_tensor(index.reshape(-1), device=table.device)
    return table.index_select(0, flat).view(*index.shape, *table.shape[1:])


def gather(vectors: Tensor, windows: np.ndarray) -> Tensor:
    """The vectors at `Sequences.windows`, with zeros outside a sequence."""
    return take(functional.pad(vectors, (0, 0, 1, 0)), windows + 1)
