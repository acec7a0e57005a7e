"""The training loop of all gradient methods, and the rule that ends it."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_MOST_STEPS = 3000
_WARM_UP_SHARE, _WARM_UP_STEPS = 0.05, 10
# A row of the embedding is in few batches.
_EMBEDDING_RATE = 20
_HELD_OUT_SHARE = 0.1
_LEAST_INTERVAL, _INTERVAL_SHARE, _PATIENCE = 15, 1 / 8, 3
_LEAST_GAIN, _LEAST_FALL, _LEAST_FALL_SHARE = 0.002, 0.005, 0.01
_COOLING_SHARE = 0.5


def minimise(network: nn.Module, rate: float, schedule: Iterator[float], find_gradient: Callable[[], None]) -> None:
    """Take a step of a fresh Adam for each share of `rate` in the schedule."""
    trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    tables = [trained.pop(name) for name in list(trained) if name.endswith("table")]
    groups: list[dict[str, Any]] = [{"params": list(trained.values())}, {"params": tables}]
    optimizer = torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True)
    network.train()
    for share in schedule:
        for group, factor in zip(optimizer.param_groups, (1, _EMBEDDING_RATE), strict=True):
            group["lr"] = share * factor * rate
        find_gradient()
        optimizer.step()
    network.eval()


def fixed(steps: int) -> Iterator[float]:
    """A schedule that rises briefly and then falls to zero."""
    return (min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps) for step in range(steps))


def held_out(examples: int, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The places of the examples to train on, and of those to check on. If none can be spared, both are all."""
    order, size = rng.permutation(examples), min(most, int(_HELD_OUT_SHARE * examples))
    return order[size:], order[: size or None]


class Convergence:
    """A schedule that holds the rate for as long as held-out examples improve, and then lowers it to zero.

    `check` gives their logits and labels. A fall in their loss counts too, because the accuracy of few examples moves
    in jumps and saturates early. Checks grow rarer, so the patience is in proportion to the steps taken.
    Several `stages` that are learned at once get the patience and the `most_steps` of each.

    Attributes:
        cooling: The checks are over and the rate is falling, so the held-out examples may be trained on.
    """

    def __init__(
        self,
        network: nn.Module,
        check: Callable[[], tuple[Tensor, Tensor]],
        stages: int = 1,
        most_steps: int = _MOST_STEPS,
    ) -> None:
        self.network, self.check = network, check
        self.interval, self.most_steps = stages * _LEAST_INTERVAL, stages * most_steps
        self.accuracy, self.loss, self.cooling = -math.inf, math.inf, False

    def __iter__(self) -> Iterator[float]:
        due, stale = self.interval, 0
        for step in count(1):
            yield min(1, step / _WARM_UP_STEPS)
            if step == due:
                stale = 0 if self._improved() else stale + 1
                due += max(self.interval, int(_INTERVAL_SHARE * step))
            if stale == _PATIENCE or (step + 1) * (1 + _COOLING_SHARE) > self.most_steps:
                break
        self.cooling, steps = True, int(_COOLING_SHARE * step)
        yield from (1 - done / steps for done in range(steps))

    @torch.no_grad()
    def _improved(self) -> bool:
        self.network.eval()
        logits, labels = self.check()
        self.network.train()
        accuracy = (logits.argmax(1) == labels).float().mean().item()
        loss = functional.cross_entropy(logits, labels).item()
        gained, fell = accuracy > self.accuracy + _LEAST_GAIN, loss < (1 - _LEAST_FALL_SHARE) * self.loss - _LEAST_FALL
        self.accuracy, self.loss = accuracy if gained else self.accuracy, loss if fell else self.loss
        return gained or fell
