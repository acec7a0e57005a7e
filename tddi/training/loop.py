"""The training loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from tqdm import tqdm

from tddi.training.job import Job, Runtime, gains_from_bfloat16
from tddi.training.optimizer import RotatedAdam

_WARM_UP_SHARE = 0.05
_LOG_EVERY = 10
_UNROTATED_RATE = 2

Terms = dict[str, Tensor]


@dataclass(frozen=True)
class Seat:
    """One of the processes that train together.

    Attributes:
        objective: The job's, wrapped so that they share gradients.
        agree: Gives each of them the first one's number.
    """

    objective: nn.Module
    rank: int = 0
    count: int = 1
    agree: Callable[[float], float] = float


def descend(job: Job, runtime: Runtime, seat: Seat) -> int:
    """Take gradient steps, go back to the best values, and return the number of steps."""
    optimizers, steps = [_optimizer(job, parameter) for parameter in job.parameters], len(job.batches)
    precision = torch.autocast(runtime.device.type, torch.bfloat16, gains_from_bfloat16(runtime.device))
    shown = runtime if seat.rank == 0 else Runtime(runtime.device)
    with _curves(job, shown) as record, _progress(job, shown) as advance:

        def held_out_loss(step: int) -> float:
            job.objective.eval()
            with torch.no_grad(), precision:
                terms = job.objective(job.held_out, held_out=True)
            for module in job.modes:
                module.train()
            record("held_out", terms, step)
            # Processes differ in their batch statistics, and must still keep the same step.
            return seat.agree(float(sum(terms.values())))

        best_loss, best_values, failures = held_out_loss(0), job.copy_of_values(), 0
        for step, batch in enumerate(job.batches.part(seat.rank, seat.count)):
            with precision:
                terms = seat.objective(batch)
            loss = torch.stack(list(terms.values())).sum()
            if not math.isfinite(loss.item()):
                raise ValueError(f"{job.name}: the loss diverged; lower training.learning_rate")
            loss.backward()
            for optimizer in optimizers:
                optimizer.step(min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps))
            advance()
            if step % _LOG_EVERY == 0:
                record("train", terms, step)
            if (step + 1) % job.check_every and step + 1 < steps:
                continue
            if (checked := held_out_loss(step + 1)) < best_loss - job.least_gain:
                best_loss, best_values, failures = checked, job.copy_of_values(), 0
            elif (failures := failures + 1) >= job.patience:
                break
    job.take(best_values)
    return step + 1


def _optimizer(job: Job, parameter: nn.Parameter) -> RotatedAdam:
    if job.objective.is_embedding(parameter):
        return RotatedAdam(parameter, job.learning_rate * job.embedding_rate, hidden=False)
    hidden = parameter.ndim == 2 and parameter is not job.objective.shared.output.weight
    return RotatedAdam(parameter, job.learning_rate * (1 if hidden else _UNROTATED_RATE), hidden)


@contextmanager
def _curves(job: Job, runtime: Runtime) -> Iterator[Callable[[str, Terms, int], None]]:
    """A function that adds to the TensorBoard curves."""
    if runtime.log_dir is None:
        yield lambda *_: None
        return
    from torch.utils.tensorboard import SummaryWriter

    def record(part: str, terms: Terms, step: int) -> None:
        for name, value in terms.items():
            board.add_scalar(f"{job.name}/{part}_{name}", value.item(), job.first_step + step)

    with SummaryWriter(str(runtime.log_dir)) as board:
        yield record


@contextmanager
def _progress(job: Job, runtime: Runtime) -> Iterator[Callable[[], object]]:
    """A function that advances a bar on standard error. Even a disabled bar would leave a thread behind."""
    if not runtime.verbose:
        yield lambda: None
        return
    with tqdm(desc=job.name, total=len(job.batches), leave=False, unit="step") as bar:
        yield bar.update
