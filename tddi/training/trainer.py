"""Run a job with Lightning's `Trainer`, and leave the caller's process as it was."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.seed import isolate_rng
from tqdm import tqdm

from tddi.devices import gains_from_bfloat16
from tddi.training.job import Job, Runtime
from tddi.training.module import TrainingModule

_LOGGERS = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
_VARIABLES = ("MASTER_PORT", "CUDA_DEVICE_ORDER")


def fit(job: Job, runtime: Runtime) -> int:
    """Train, and return the number of steps taken."""
    with _tidily(runtime):
        # A Trainer that has reached its last step trains nothing more, so each job has its own.
        trainer = Trainer(**_arguments(job, runtime), **_hardware(runtime))
        try:
            trainer.fit(TrainingModule(job))
        except SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None  # Lightning would report success
        except SystemExit as stop:
            raise stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop from None
    return trainer.global_step


def _arguments(job: Job, runtime: Runtime) -> dict[str, Any]:
    own = dict(runtime.trainer)
    callbacks, loggers, plugins = (_listed(own.pop(name, None)) for name in ("callbacks", "logger", "plugins"))
    if not all(isinstance(logger, Logger) for logger in loggers):
        raise TypeError("trainer['logger'] takes one of Lightning's loggers or a list of them; or pass log_dir=")
    if runtime.log_dir is not None:
        loggers.append(_Curves(runtime.log_dir, name="", version="", default_hp_metric=False))
    return {
        "max_epochs": 1,
        "val_check_interval": min(job.check_every, len(job.batches)),
        "num_sanity_val_steps": 0,
        "precision": "bf16-mixed" if gains_from_bfloat16(runtime.device) else "32-true",
        "inference_mode": False,
        "use_distributed_sampler": False,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        "enable_model_summary": False,
        "callbacks": [*callbacks, _Progress()] if runtime.verbose else callbacks,
        "logger": loggers or False,
        "plugins": [_OneMachine(), *plugins],
    } | own


def _hardware(runtime: Runtime) -> dict[str, Any]:
    device, first = runtime.device, runtime.device.index
    devices = runtime.devices if first is None else list(range(first, first + runtime.devices))
    if runtime.devices == 1:
        return {"accelerator": device.type, "devices": devices, "strategy": SingleDeviceStrategy(device)}
    if hasattr(sys, "ps1") or sys.flags.interactive:
        raise RuntimeError(
            f"devices={runtime.devices} starts new processes, which Lightning cannot do from a notebook or a prompt; "
            "pass devices=1, or pretrain in a script, save the model there and load it here"
        )
    # Spawning leaves the caller's script alone; plain DDP would run all of it again.
    strategy = DDPStrategy(start_method="spawn", find_unused_parameters=runtime.loss is not None)
    return {"accelerator": device.type, "devices": devices, "strategy": strategy}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


class _OneMachine(LightningEnvironment):
    """Without it, Lightning would take a scheduler's variables as orders to join a cluster."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _silence()  # only a spawned process unpickles this, and no hook runs so early


class _Curves(TensorBoardLogger):
    def save(self) -> None:
        """There are no hyperparameters to write beside the curves."""


class _Progress(Callback):
    """A bar on standard error. Lightning's own would write into a command's results."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        steps, shown = len(module.job.batches), trainer.is_global_zero
        self.bar = tqdm(desc=module.job.name, total=steps, leave=False, unit="step", disable=not shown)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()


def _silence() -> None:
    """Lightning's advice is for those who wrote the module and chose the Trainer's arguments."""
    for logger in _LOGGERS:
        logger.setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module=r"lightning\.|tddi\.training\.")


@contextmanager
def _tidily(runtime: Runtime) -> Iterator[None]:
    """Keep Lightning quiet, and take back what it changes in the caller's process."""
    levels, absent = [logger.level for logger in _LOGGERS], [name for name in _VARIABLES if name not in os.environ]
    try:
        with warnings.catch_warnings(), isolate_rng(include_cuda=runtime.device.type == "cuda"):
            _silence()
            yield
    finally:
        for logger, level in zip(_LOGGERS, levels, strict=True):
            logger.setLevel(level)
        for name in absent:
            os.environ.pop(name, None)
