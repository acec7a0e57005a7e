"""What to train, and where."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.sequences import Examples
from tddi.training.batches import Batches
from tddi.training.objective import Objective

# torch's generator is the whole process's, so threads train in turn.
_SEEDING = threading.RLock()


@dataclass(frozen=True)
class Runtime:
    """Where training runs and what it shows. None of it is saved with a model."""

    device: torch.device
    log_dir: Path | None = None
    verbose: bool = False
    devices: int = 1


@dataclass(frozen=True, eq=False)
class Job:
    """Train `parameters`, and end with the values that did best on `held_out`.

    Attributes:
        name: The prefix of its TensorBoard curves.
        modes: The modules to put in training mode.
        embedding_rate: How many times larger the embedding's steps are: its rows are of unit scale.
        check_every: Steps between checks on `held_out`.
        patience: How many checks in a row may fail to improve by `least_gain`.
        first_step: Where its curves start.
    """

    name: str
    objective: Objective
    parameters: list[nn.Parameter]
    modes: list[nn.Module]
    batches: Batches
    held_out: Examples
    learning_rate: float
    embedding_rate: float
    check_every: int
    patience: int
    least_gain: float = 0.0
    first_step: int = 0

    @property
    def values(self) -> list[Tensor]:
        """All that training changes."""
        return [*self.parameters, *(buffer for module in self.modes for buffer in module.buffers())]

    def copy_of_values(self) -> list[Tensor]:
        return [value.detach().clone() for value in self.values]

    def take(self, values: list[Tensor]) -> None:
        for own, value in zip(self.values, values, strict=True):
            own.detach().copy_(value)


@contextmanager
def seeded(device: torch.device, *seed: int) -> Iterator[np.random.Generator]:
    """A NumPy generator, with torch's seeded too; the caller's random state and modes come back after."""
    rng = np.random.default_rng(seed)
    gpus = [device] if device.type == "cuda" else []
    with _SEEDING, torch.random.fork_rng(gpus), torch.inference_mode(False), torch.autocast(device.type, enabled=False):
        torch_seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(torch_seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(torch_seed)
        yield rng


def gains_from_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return False  # networks this small are bound by kernel launches
    return torch.cpu._is_avx512_bf16_supported()
