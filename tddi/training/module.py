"""A job as a `LightningModule`."""

import math
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from tddi.data.sequences import Examples
from tddi.training.job import Job
from tddi.training.optimizer import RotatedAdam

_WARM_UP_SHARE = 0.05
_LOG_EVERY = 10


class TrainingModule(LightningModule):
    """Takes a job's gradient steps, stops when its held-out loss stops falling, and goes back to the best weights.

    Callbacks can monitor `train_loss` and `held_out_loss`, and `job.name` says what is being trained.
    """

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, self.trained = job, nn.ModuleList(job.modules).train()
        self._best_loss, self._failures, self._checked_at = math.inf, 0, 0
        self._best_values: list[Tensor] = []

    def train_dataloader(self) -> Any:
        return self.job.batches

    def val_dataloader(self) -> Any:
        return range(1)  # the held-out examples are one batch

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """A batch holds indices, which stay on the CPU. Each process takes its own part of the steps."""
        if not isinstance(batch, Examples) or self.trainer.world_size == 1:
            return batch
        start, end = (batch.size * (self.global_rank + side) // self.trainer.world_size for side in (0, 1))
        return batch.at(batch.steps.span(start, end))

    def configure_optimizers(self) -> Any:
        optimizer, steps = RotatedAdam(self.job.groups), self.trainer.estimated_stepping_batches
        schedule = LambdaLR(optimizer, lambda step: min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        self.job.objective.to(self.device)
        self._check_between_steps()

    def training_step(self, batch: Examples, index: int) -> Tensor | None:
        losses = self.job.objective(batch)
        loss = torch.stack(list(losses.values())).sum()
        if not math.isfinite(loss.item()):
            raise ValueError(f"{self.job.name}: the loss diverged; lower training.learning_rate")
        if index % _LOG_EVERY == 0:
            self.log("train_loss", loss, logger=False, batch_size=1)
            self._record("train", losses)
        # A user's loss need not depend on the weights that this job trains.
        return loss if loss.requires_grad else None

    def validation_step(self, *_: Any) -> None:
        self.log("held_out_loss", self._check(), logger=False, batch_size=1)
        self.trainer.should_stop |= self._failures >= self.job.patience

    def on_train_end(self) -> None:
        if self._checked_at != self.global_step:
            self._check_between_steps()
        for value, best in zip(self._values(), self._best_values, strict=True):
            value.detach().copy_(best)

    def _check_between_steps(self) -> None:
        with torch.no_grad(), self.trainer.precision_plugin.val_step_context():
            self.trained.eval()
            self._check()
            self.trained.train()

    def _check(self) -> float:
        losses = self.job.objective(self.job.held_out, held_out=True)
        self._record("held_out", losses)
        # Processes differ in their batch statistics, and must still keep the same step.
        loss = self.trainer.strategy.broadcast(float(sum(losses.values())))
        if not self._best_values or loss < self._best_loss - self.job.least_gain:
            self._best_loss, self._failures = loss, 0
            self._best_values = [value.detach().clone() for value in self._values()]
        else:
            self._failures += 1
        self._checked_at = self.global_step
        return loss

    def _values(self) -> list[Tensor]:
        """All that training changes."""
        return [*(weights for weights in self.parameters() if weights.requires_grad), *self.buffers()]

    def _record(self, part: str, losses: dict[str, Tensor]) -> None:
        for logger in self.loggers:
            curves = {f"{self.job.name}/{part}_{name}": loss.item() for name, loss in losses.items()}
            logger.log_metrics(curves, self.job.first_step + self.global_step)
