"""Train on several devices, through Lightning's DDP."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import LightningEnvironment

from tddi.training.job import Job, Runtime
from tddi.training.loop import Seat, descend

_LOGGERS = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]


class _OneMachine(LightningEnvironment):
    """Without it, Lightning would take a scheduler's variables as orders to join a cluster."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _silence()  # only a spawned process unpickles this, and no hook runs so early


def descend_together(job: Job, runtime: Runtime) -> int:
    """`descend`, with each batch split among `runtime.devices` new processes."""
    first = runtime.device.index
    job.objective.cpu()
    with _tidily():
        fabric = Fabric(
            accelerator=runtime.device.type,
            devices=runtime.devices if first is None else list(range(first, first + runtime.devices)),
            # Spawning leaves the caller's script alone; plain DDP would run all of it again.
            strategy="ddp_spawn",
            plugins=[_OneMachine()],
        )
        return fabric.launch(partial(_take_a_seat, job, runtime))


def _take_a_seat(job: Job, runtime: Runtime, fabric: Fabric) -> int:
    own = deepcopy(job)
    objective = fabric.strategy.setup_module(own.objective.to(fabric.device))
    seat = Seat(objective, fabric.global_rank, fabric.world_size, fabric.broadcast)
    steps = descend(own, replace(runtime, device=fabric.device), seat)
    if fabric.is_global_zero:
        job.take(own.values)  # spawning put the job's tensors in memory that the caller shares
    return steps


def _silence() -> None:
    for logger in _LOGGERS:
        logger.setLevel(logging.ERROR)


@contextmanager
def _tidily() -> Iterator[None]:
    """Keep Lightning quiet, and take back what it leaves in the caller's process."""
    levels, had_port = [logger.level for logger in _LOGGERS], "MASTER_PORT" in os.environ
    _silence()
    try:
        yield
    finally:
        for logger, level in zip(_LOGGERS, levels, strict=True):
            logger.setLevel(level)
        if not had_port:
            os.environ.pop("MASTER_PORT", None)
