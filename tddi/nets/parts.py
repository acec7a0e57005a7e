"""The parts that a model is built from: each preset's own, or a researcher's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tddi.nets.windows import Ball, Windowed
from tddi.settings import Settings

Factory = Callable[[int, int], Any]
"""`factory(inputs, outputs)` makes a fresh `Part`."""
Discrepancy = Callable[[Tensor, Tensor], Tensor]
"""`discrepancy(Center's output [steps, outputs], states [steps, width])` gives `[steps]`; lower is better."""

_NEIGHBOURS = 3
_PAPER_UNITS = 256
# Signals are smooth, so their ActionModel skips steps to see further.
_SIGNAL_REACH = (-8, -4, -2, -1, 0, 1, 2, 4, 8)
_GAUSSIAN_SCALES = (-0.6, -0.2, 0.2, 0.6)


@dataclass(frozen=True)
class OwnParts:
    """The parts that replace a preset's."""

    processor: Factory | None = None
    center: Factory | None = None
    action_model: Factory | None = None
    discrepancy: Discrepancy | None = None
    encoder: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        for name in self.names:
            part = getattr(self, name)
            if not callable(part) or (isinstance(part, nn.Module) and name not in ("discrepancy", "encoder")):
                raise TypeError(f"{name}= takes a function or a class, not a {type(part).__name__} object")

    @property
    def names(self) -> list[str]:
        return [part.name for part in fields(self) if getattr(self, part.name) is not None]


@dataclass(frozen=True)
class Parts:
    """Everything that tells one architecture from another."""

    settings: Settings
    processor: Factory
    center: Factory
    action_model: Factory
    discrepancy: Discrepancy
    embedding_size: int
    center_inputs: int
    center_outputs: int
    feature_size: int
    remembers: bool

    @property
    def calibrated(self) -> bool:
        """Whether training is contrastive, and routing has a bottom-up term and an "unknown"."""
        return self.settings.preset == "default"

    @property
    def in_nats(self) -> bool:
        """Whether the discrepancy is a log-likelihood, as the margin of pruning assumes."""
        return self.discrepancy in (log_ratio, mixture_surprise)


def log_ratio(prediction: Tensor, states: Tensor) -> Tensor:
    """`b - <c, s> / sqrt(width)`, for Center's predicted state `c` and offset `b`."""
    return prediction[:, -1] - (prediction[:, :-1] * states).sum(-1) / states.shape[-1] ** 0.5


def euclidean(prediction: Tensor, states: Tensor) -> Tensor:
    return (prediction - states).norm(dim=-1)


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


def either(surprises: Tensor, dimension: int) -> Tensor:
    """The surprise at any of some alternatives: `-logsumexp(-surprises)`, without the slow denormal numbers."""
    least = surprises.detach().amin(dimension, keepdim=True)
    return least.squeeze(dimension) - (least - surprises).clamp_min(-30).exp().sum(dimension).log()


def assemble(settings: Settings, own: OwnParts, features: int | None = None) -> Parts:
    """The parts for tokens or, given their number of `features`, for vectors."""
    training, past = settings.training, tuple(range(-_NEIGHBOURS, 0))
    center_layers = [training.center_units or (192 if settings.mask_current and not features else 64)] * 2
    if features is not None:
        if settings.preset == "paper":
            raise ValueError("the paper preset reads tokens only; use the default preset for vectors")
        reach = tuple(offset for offset in _SIGNAL_REACH if offset or not settings.mask_current)
        return Parts(
            settings,
            processor=own.processor or _projection,
            center=own.center or partial(_perceptron, past, center_layers),
            action_model=own.action_model or partial(_rectified_layer, reach),
            discrepancy=own.discrepancy or mixture_surprise,
            embedding_size=features,
            center_inputs=features,
            center_outputs=len(_GAUSSIAN_SCALES) * (1 + 2 * features),
            feature_size=training.action_units,
            remembers=False,
        )
    both_sides = tuple(o for o in range(-_NEIGHBOURS, _NEIGHBOURS + 1) if o or not settings.mask_current)
    if settings.preset == "paper":
        return Parts(
            settings,
            processor=own.processor or partial(_convolution, both_sides),
            center=own.center or _paper_center,
            action_model=own.action_model or partial(_normalised_layer, (0,)),
            discrepancy=own.discrepancy or euclidean,
            embedding_size=32,
            center_inputs=settings.width,
            center_outputs=settings.width,
            feature_size=_PAPER_UNITS,
            remembers=False,
        )
    return Parts(
        settings,
        processor=own.processor or _pointwise,
        center=own.center or partial(_perceptron, past, center_layers),
        action_model=own.action_model or partial(_perceptron, both_sides, [training.action_units]),
        discrepancy=own.discrepancy or log_ratio,
        embedding_size=settings.width,
        center_inputs=settings.width,
        center_outputs=settings.width + 1,
        feature_size=96,
        # The table is half of the default Center; it would blur the study of another.
        remembers=own.center is None and own.discrepancy is None,
    )


def _pointwise(inputs: int, outputs: int) -> Windowed:
    return Windowed((0,), Ball())


def _projection(inputs: int, outputs: int) -> Windowed:
    return Windowed((0,), nn.Linear(inputs, outputs), Ball())


def _rectified_layer(reach: tuple[int, ...], inputs: int, outputs: int) -> Windowed:
    return _convolution(reach, inputs, outputs).append(nn.ReLU(inplace=True))


def _perceptron(reach: tuple[int, ...], hidden: list[int], inputs: int, outputs: int) -> Windowed:
    layers: list[nn.Module] = []
    size = len(reach) * inputs
    for units in hidden:
        layers += [nn.Linear(size, units), nn.ReLU(inplace=True)]
        size = units
    return Windowed(reach, *layers, nn.Linear(size, outputs))


def _convolution(reach: tuple[int, ...], inputs: int, outputs: int) -> Windowed:
    return Windowed(reach, nn.Linear(len(reach) * inputs, outputs))


def _normalised_layer(reach: tuple[int, ...], inputs: int, outputs: int) -> Windowed:
    layers = nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs), nn.LeakyReLU(0.2), nn.BatchNorm1d(outputs)
    return Windowed(reach, *layers)


def _paper_center(inputs: int, outputs: int) -> nn.Module:
    return _normalised_layer((-1,), inputs, _PAPER_UNITS).append(nn.Linear(_PAPER_UNITS, outputs))
