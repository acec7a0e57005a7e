"""The training loop of all gradient methods."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

_WARM_UP_SHARE = 0.05
# A row of the embedding is in few batches.
_EMBEDDING_RATE = 20


def minimise(network: nn.Module, steps: int, rate: float, find_gradient: Callable[[], None]) -> None:
    """Take steps of a fresh Adam, at a rate that rises briefly and then falls to zero."""
    trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    tables = [trained.pop(name) for name in list(trained) if name.endswith("table")]
    groups: list[dict[str, Any]] = [
        {"params": list(trained.values())},
        {"params": tables, "lr": _EMBEDDING_RATE * rate},
    ]
    optimizer = torch.optim.Adam(groups, rate, betas=(0.8, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps)
    )
    network.train()
    for _ in range(steps):
        find_gradient()
        optimizer.step()
        schedule.step()
    network.eval()
