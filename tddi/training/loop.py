"""The training loop, on Lightning."""

import logging
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor
from tqdm import tqdm

from tddi.data.sequences import Examples
from tddi.training.batches import Batches
from tddi.training.job import Job, Runtime, gains_from_bfloat16
from tddi.training.optimizer import RotatedAdam

_WARM_UP_SHARE = 0.05
_LOG_EVERY = 10
_WEIGHT_DECAY = 0.1
_UNROTATED_RATE = 2
_LARGEST_ROTATION = 2048
_LOGGERS = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]


def fit(job: Job, runtime: Runtime) -> int:
    """Run a job, leave its networks frozen on the device, and return the number of steps taken."""
    learner, first = _Learner(job), runtime.device.index
    logger = runtime.log_dir is not None and TensorBoardLogger(runtime.log_dir, name="", version="")
    for parameter in job.parameters:
        parameter.requires_grad_(True)
    try:
        with _tidily():
            trainer = Trainer(
                accelerator=runtime.device.type,
                devices=runtime.devices if first is None else list(range(first, first + runtime.devices)),
                # Spawning leaves the caller's script alone; plain DDP would run all of it again.
                strategy="auto" if runtime.devices == 1 else "ddp_spawn",
                # Or Lightning would take a scheduler's variables as orders to join a cluster.
                plugins=[LightningEnvironment()],
                precision="bf16-mixed" if gains_from_bfloat16(runtime.device) else "32-true",
                max_epochs=1,
                logger=logger,
                callbacks=[_Progress()] if runtime.verbose else [],
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            )
            trainer.fit(learner)
    except SystemExit as error:
        # Lightning answers Ctrl-C by ending the process, which is not a library's decision.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        job.objective.zero_grad()
        job.objective.requires_grad_(False).eval().to(runtime.device)
    return trainer.global_step


class _Learner(LightningModule):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, self.objective = job, job.objective
        self.best_loss, self.failures = math.inf, 0
        self.best_values: list[Tensor] = []

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _silence()  # only a spawned process unpickles a learner, and no hook runs this early

    def train_dataloader(self) -> Batches:
        return self.job.batches

    def configure_optimizers(self) -> Any:
        rate, steps = self.job.learning_rate, len(self.job.batches)
        groups = []
        for parameter in self.job.parameters:
            group: dict[str, Any] = {"params": [parameter], "lr": rate * _UNROTATED_RATE}
            if self.objective.is_embedding(parameter):
                group["lr"] = rate * self.job.embedding_rate
            elif parameter.ndim == 2 and parameter is not self.objective.shared.output.weight:
                rotate = parameter.shape[1] <= _LARGEST_ROTATION
                group.update(lr=rate, weight_decay=_WEIGHT_DECAY, rotate=rotate)
            groups.append(group)
        optimizer = RotatedAdam(groups)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def transfer_batch_to_device(self, batch: Examples, device: torch.device, dataloader_idx: int) -> Examples:
        """This process's share of a batch. It is index arrays, which the networks move themselves."""
        if self.trainer.world_size == 1:
            return batch
        start, end = (batch.size * (self.global_rank + side) // self.trainer.world_size for side in (0, 1))
        return batch.at(batch.steps.span(start, end))

    def on_train_start(self) -> None:
        self._check()

    def training_step(self, batch: Examples) -> Tensor:
        terms = self.objective(batch)
        loss = torch.stack(list(terms.values())).sum()
        if not loss.isfinite():
            raise ValueError(f"{self.job.name}: the loss diverged; lower training.learning_rate")
        if self.global_step % _LOG_EVERY == 0:
            self._record("train", terms)
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step % self.job.check_every == 0 or self.global_step == len(self.job.batches):
            self._check()

    def on_train_end(self) -> None:
        for value, best in zip(self._values(), self.best_values, strict=True):
            value.detach().copy_(best)

    def _values(self) -> list[Tensor]:
        return [*self.job.parameters, *(buffer for module in self.job.modes for buffer in module.buffers())]

    @torch.no_grad()
    def _check(self) -> None:
        self.objective.eval()
        terms = self.objective(self.job.held_out, held_out=True)
        for module in self.job.modes:
            module.train()
        self._record("held_out", terms)
        # Processes differ in their batch statistics, and must still keep the same step.
        loss = self.trainer.strategy.broadcast(float(sum(terms.values())))
        if loss < self.best_loss - self.job.least_gain or not self.best_values:
            self.best_loss, self.failures = loss, 0
            self.best_values = [value.detach().clone() for value in self._values()]
        else:
            self.failures += 1
            self.trainer.should_stop |= self.failures >= self.job.patience

    def _record(self, part: str, terms: dict[str, Tensor]) -> None:
        if self.logger is not None:
            curves = {f"{self.job.name}/{part}_{name}": value.item() for name, value in terms.items()}
            self.logger.log_metrics(curves, self.job.first_step + self.global_step)


class _Progress(Callback):
    """A bar on standard error, which leaves standard output to results."""

    def on_fit_start(self, trainer: Trainer, learner: Any) -> None:
        job, hidden = learner.job, not trainer.is_global_zero
        self.bar = tqdm(desc=job.name, total=len(job.batches), leave=False, unit="step", disable=hidden)

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update()

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()


def _silence() -> None:
    warnings.filterwarnings("ignore", module="lightning")
    for logger in _LOGGERS:
        logger.setLevel(logging.ERROR)


@contextmanager
def _tidily() -> Iterator[None]:
    """Keep Lightning quiet, and take back what it leaves in the caller's process."""
    levels, had_port = [logger.level for logger in _LOGGERS], "MASTER_PORT" in os.environ
    try:
        with warnings.catch_warnings():
            _silence()
            yield
    finally:
        for logger, level in zip(_LOGGERS, levels, strict=True):
            logger.setLevel(level)
        if not had_port:
            os.environ.pop("MASTER_PORT", None)
