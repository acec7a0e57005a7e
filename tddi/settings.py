"""What can be set on a model. Nothing here imports torch, so that `--help` is quick."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Literal, get_args

Preset = Literal["default", "paper"]
Shift = Literal["permuted", "frequency-matched", "natural"]
Kind = Literal["tokens", "vectors"]
Task = Literal["classes", "regression"]
MAX_WIDTH = 4096
MAX_FEATURES = 4096
MAX_STEPS = 10_000_000
MAX_CONTEXTS = 10_000


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {bounds}, but got {value!r}")


def check_positive(name: str, value: object, below: float = math.inf) -> None:
    """Refuse anything but a number above 0 and under `below`."""
    if not isinstance(value, Real) or not 0 < float(value) < below:
        bound = "" if below == math.inf else f" and under {below}"
        raise ValueError(f"{name} must be a number above 0{bound}, but got {value!r}")


def check_choice(name: str, value: object, choices: object) -> None:
    """Refuse anything that the `Literal` type `choices` does not list."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, but got {value!r}")


@dataclass(frozen=True)
class Training:
    """How large the shared networks are, and how long training may run.

    Args:
        pretrain_steps: The most gradient steps of pretraining. Small data takes fewer.
        pretrain_epochs: The most passes of pretraining over its data.
        learn_steps: The most gradient steps of a context. It stops once held-out data stops improving.
        batch_size: The most tokens in a batch. Small data takes smaller batches.
        learning_rate: The peak rate of the weight matrices.
        center_units: Units in each hidden layer of the default Center. By default 192 for cloze, and else 64.
        action_units: Hidden units of the default ActionModel.
    """

    pretrain_steps: int = 800
    pretrain_epochs: float = 3.0
    learn_steps: int = 300
    batch_size: int = 2048
    learning_rate: float = 7e-3
    center_units: int | None = None
    action_units: int = 512

    def __post_init__(self) -> None:
        for name in ("pretrain_steps", "learn_steps", "action_units"):
            check_count(f"training.{name}", getattr(self, name))
        if self.center_units is not None:
            check_count("training.center_units", self.center_units)
        check_count("training.batch_size", self.batch_size, least=2)
        check_positive("training.pretrain_epochs", self.pretrain_epochs)
        check_positive("training.learning_rate", self.learning_rate)


@dataclass(frozen=True)
class Settings:
    """The settings that are saved with a model; `TDDI` documents them."""

    width: int = 48
    seed: int = 0
    preset: Preset = "default"
    mask_current: bool = False
    training: Training = field(default_factory=Training)
    merge: bool = True
    skip_known: bool = False
    false_alarm_rate: float = 0.01
    has_targets: bool = True
    kind: Kind | None = None
    task: Task | None = None
    weights: dict[str, float] = field(default_factory=dict)
    channels_first: bool | None = None

    def __post_init__(self) -> None:
        check_count("width", self.width, most=MAX_WIDTH)
        check_count("seed", self.seed, least=0)
        check_choice("preset", self.preset, Preset)
        check_positive("false_alarm_rate", self.false_alarm_rate, below=0.5)
        for name, choices in (("kind", Kind), ("task", Task)):
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), choices)
        for name, weight in self.weights.items():
            if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
                raise ValueError(f"the weight of {name!r} must be a number of at least 0, but got {weight!r}")
        if self.merge and self.preset == "paper":
            raise ValueError("the paper preset makes a context of every window; leave merge off")
        if not isinstance(self.training, Training):
            raise TypeError(f"training must be a tddi.Training, but got {type(self.training).__name__}")
