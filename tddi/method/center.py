"""Center: the frozen network that predicts the next macro state, and the distances that judge its prediction."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from tddi.method.memory import Memory
from tddi.method.part import Factory, Part
from tddi.statistics.regimes import either

Distance = Callable[[Tensor, Tensor], Tensor]
"""`distance(prediction [steps, outputs], states [steps, width])` gives `[steps]`; lower is better."""

PAST = (-3, -2, -1)
_GAUSSIAN_SCALES = (-0.6, -0.2, 0.2, 0.6)


class Center(Part):
    """`c_t = Center(s_{t-k}, ..., s_{t-1})`, from `[steps, k, width]` to `[steps, outputs]`.

    It is trained once and shared by all contexts. A state contradicts it by `distance(c_t, s_t)`.

    Attributes:
        memory: A table of the histories that pretraining saw, where the top-down term reads one.
    """

    def __init__(self, factory: Factory, inputs: int, outputs: int, distance: Distance) -> None:
        super().__init__("center", factory, inputs, outputs)
        if max(self.reach) >= 0:
            raise ValueError(f"center must read earlier states only, but its reach is {self.reach}")
        self.distance = distance
        self.memory: Memory | None = None

    @property
    def in_nats(self) -> bool:
        """Whether the distance is a log-likelihood, as the margin of pruning assumes."""
        return self.distance in (log_ratio, mixture_surprise)

    def contradiction(self, windows: Tensor) -> np.ndarray:
        """How much the last state of each window of `[steps, k + 1, width]` contradicts the ones before it."""
        return self.distance(self(windows[:, :-1]), windows[:, -1]).cpu().numpy()


def log_ratio(prediction: Tensor, states: Tensor) -> Tensor:
    """`b - <c, s> / sqrt(width)`, for a predicted state `c` and an offset `b`.

    Contrastive training makes it an estimate of `-log p(s | past) / p(s)`.
    """
    return prediction[:, -1] - (prediction[:, :-1] * states).sum(-1) / states.shape[-1] ** 0.5


def euclidean(prediction: Tensor, states: Tensor) -> Tensor:
    """`|c - s|`, the paper's distance."""
    return (prediction - states).norm(dim=-1)


def mixture_outputs(features: int) -> int:
    """The size of the prediction that `mixture_surprise` takes."""
    return len(_GAUSSIAN_SCALES) * (1 + 2 * features)


def mixture_surprise(prediction: Tensor, innovations: Tensor) -> Tensor:
    """`-log p(s)`, for Center's weight, means and log-scales of each of 4 diagonal Gaussians."""
    # Steps go last, which makes the sums quick.
    steps, size = innovations.shape
    gaussians = prediction.float().T.contiguous().view(len(_GAUSSIAN_SCALES), 1 + 2 * size, steps)
    # Bounded, since a wrong context gives histories unlike any in pretraining.
    means, scales = gaussians[:, 1:].tanh().split(size, 1)
    scales = scales + scales.new_tensor(_GAUSSIAN_SCALES)[:, None, None]
    costs = torch.add(scales, ((innovations.T.contiguous() - means) / scales.exp()).square(), alpha=0.5).sum(1)
    return size * math.log(2 * math.pi) / 2 + either(costs - gaussians[:, 0], 0) - either(-gaussians[:, 0], 0)
