"""What to train, and where. Nothing here imports Lightning, which takes seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from tddi.data.sequences import Examples
from tddi.training.batches import Batches


@dataclass(frozen=True, eq=False)
class Job:
    """Train `groups` of parameters, and end with the values that did best on `held_out`.

    Attributes:
        name: The prefix of its curves.
        objective: `objective(batch, held_out=False)` gives the losses by name.
        modules: The parts of `objective` that change. Others may be routing in another thread, and are left alone.
        groups: The optimiser's parameter groups.
        check_every: Steps between checks on `held_out`.
        patience: How many checks in a row may fail to improve by `least_gain`.
        first_step: Where its curves start.
    """

    name: str
    objective: nn.Module
    modules: Sequence[nn.Module]
    groups: list[dict[str, Any]]
    batches: Batches
    held_out: Examples
    check_every: int
    patience: int
    least_gain: float = 0.0
    first_step: int = 0


@dataclass(frozen=True)
class Runtime:
    """How training runs and what it shows, as `TDDI` documents. None of it is saved with a model."""

    device: torch.device
    log_dir: Path | None = None
    verbose: bool = False
    devices: int = 1
    trainer: Mapping[str, Any] = field(default_factory=dict)
    loss: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.trainer, Mapping):
            raise TypeError("trainer= takes a dict of arguments for Lightning's Trainer, not a Trainer")
        if taken := sorted(self.trainer.keys() & {"accelerator", "devices", "strategy", "num_nodes"}):
            raise ValueError(f"trainer= cannot set {taken[0]}; pass device= and devices= to the model instead")
        precision = str(self.trainer.get("precision", 32))
        if precision not in ("32", "32-true", "bf16-mixed", "16-mixed"):
            raise ValueError(
                f"weights stay in float32, so precision must be 32-true, bf16-mixed or 16-mixed: {precision}"
            )
        if self.loss is not None and not callable(self.loss):
            raise TypeError(f"loss= takes a function, not a {type(self.loss).__name__}")

    def train(self, job: Job) -> int:
        """Run a job, leave its networks frozen on the device, and return the number of steps taken."""
        if not job.groups:
            return 0
        from tddi.training.trainer import fit

        for group in job.groups:
            for parameter in group["params"]:
                parameter.requires_grad_(True)
        try:
            return fit(job, self)
        finally:
            for module in job.modules:
                module.zero_grad()
                module.requires_grad_(False).eval().to(self.device)
