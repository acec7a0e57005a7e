"""The parts that a model is built from: each preset's own, or a researcher's."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from torch import Tensor, nn

from tddi.nets.windows import Ball, Windowed
from tddi.settings import Settings

Factory = Callable[[int, int], Any]
"""`factory(inputs, outputs)` makes a fresh `Part`."""
Discrepancy = Callable[[Tensor, Tensor], Tensor]
"""`discrepancy(Center's output [steps, outputs], states [steps, width])` gives `[steps]`; lower is better."""

_NEIGHBOURS = 3
_PAPER_UNITS = 256


@dataclass(frozen=True)
class OwnParts:
    """The parts that replace a preset's."""

    processor: Factory | None = None
    center: Factory | None = None
    action_model: Factory | None = None
    discrepancy: Discrepancy | None = None

    def __post_init__(self) -> None:
        for name in self.names:
            part = getattr(self, name)
            if not callable(part) or (isinstance(part, nn.Module) and name != "discrepancy"):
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
    center_outputs: int
    feature_size: int
    remembers: bool

    @property
    def calibrated(self) -> bool:
        """Whether training is contrastive, and routing has a bottom-up term and an "unknown"."""
        return self.settings.preset == "default"

    @property
    def in_nats(self) -> bool:
        return self.discrepancy is log_ratio


def log_ratio(prediction: Tensor, states: Tensor) -> Tensor:
    """`b - <c, s> / sqrt(width)`, for Center's predicted state `c` and offset `b`."""
    return prediction[:, -1] - (prediction[:, :-1] * states).sum(-1) / states.shape[-1] ** 0.5


def euclidean(prediction: Tensor, states: Tensor) -> Tensor:
    return (prediction - states).norm(dim=-1)


def assemble(settings: Settings, own: OwnParts) -> Parts:
    both_sides = tuple(o for o in range(-_NEIGHBOURS, _NEIGHBOURS + 1) if o or not settings.mask_current)
    if settings.preset == "paper":
        return Parts(
            settings,
            processor=own.processor or partial(_convolution, both_sides),
            center=own.center or _paper_center,
            action_model=own.action_model or partial(_normalised_layer, (0,)),
            discrepancy=own.discrepancy or euclidean,
            embedding_size=32,
            center_outputs=settings.width,
            feature_size=_PAPER_UNITS,
            remembers=False,
        )
    past, training = range(-_NEIGHBOURS, 0), settings.training
    return Parts(
        settings,
        processor=own.processor or _pointwise,
        center=own.center or partial(_perceptron, tuple(past), [training.center_units] * 2),
        action_model=own.action_model or partial(_perceptron, both_sides, [training.action_units]),
        discrepancy=own.discrepancy or log_ratio,
        embedding_size=settings.width,
        center_outputs=settings.width + 1,
        feature_size=96,
        # The table is half of the default Center; it would blur the study of another.
        remembers=own.center is None and own.discrepancy is None,
    )


def _pointwise(inputs: int, outputs: int) -> Windowed:
    return Windowed((0,), Ball())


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
