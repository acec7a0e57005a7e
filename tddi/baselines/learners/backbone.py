"""The network of all gradient methods: an input layer to `width`, TDDI's ActionModel, and a linear head."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tddi.baselines.learners.decks import Batch, embedding_rows, windows_at
from tddi.baselines.learners.method import Setup
from tddi.data.arrays import add_by_row
from tddi.data.sequences import Sequences
from tddi.devices import gains_from_bfloat16, seeded
from tddi.method import action_model
from tddi.method.part import Ball
from tddi.settings import Settings

_CHUNK = 1024
IMPOSSIBLE = -1e4
# Text needs many rows, and several methods pass over every weight at every step.
_SPELLING_SIZE = 16


class Tokens(nn.Module):
    """The sum of a token's rows of an embedding."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(0.1 * torch.randn(rows, width))

    def forward(self, rows: Tensor) -> Tensor:
        return _SumOfRows.apply(self.table, rows)


class _SumOfRows(torch.autograd.Function):
    """`embedding_bag`, adding straight into the table's gradient. Torch's own ways would take most of a step."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.rows, context.table = rows, table
        return functional.embedding_bag(rows.int(), table.detach(), mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None]:
        rows = context.rows.numpy(force=True)
        order = np.argsort(rows, axis=None, kind="stable")
        starts = np.flatnonzero(np.diff(rows.flat[order], prepend=-1))
        used, tokens, offsets = (
            torch.as_tensor(index, dtype=torch.int64, device=gradient.device)
            for index in (rows.flat[order[starts]], order // rows.shape[1], starts)
        )
        sums = functional.embedding_bag(tokens, gradient.contiguous(), offsets, mode="sum")
        context.table.grad[used] += sums
        return None, None


class Backbone(nn.Module):
    """The same weights for every method: seeded, or `setup.start`. Several heads start alike, and serve a task each.

    Attributes:
        barred: For a method that is told the task, `[tasks, outputs]`: the labels that each may not answer with.
    """

    def __init__(self, setup: Setup, heads: int = 1) -> None:
        super().__init__()
        channels = None if setup.scale is None else setup.scale.shape[1]
        settings = Settings(setup.width, mask_current=setup.cloze, training=setup.training)
        network, self.size = (action_model.for_vectors if channels else action_model.for_tokens)(settings)
        self.device = torch.device(setup.device)
        with seeded(self.device, setup.seed):
            self.input = nn.Sequential(*_input_layers(setup, channels), Ball())
            self.action = network(setup.width, self.size)
            self.heads = nn.ModuleList([nn.Linear(self.size, setup.outputs)])
        if setup.start is not None:
            self.load_state_dict({name: torch.tensor(weights) for name, weights in setup.start.items()}, False)
        self.heads.extend(deepcopy(self.heads[0]) for _ in range(heads - 1))
        self.reach, self.per_sequence = self.action.reach, setup.per_sequence
        self.barred: Tensor | None = None
        self.to(self.device).eval()

    def states(self, windows: Tensor) -> Tensor:
        return self.input(windows.flatten(0, 1)).unflatten(0, windows.shape[:2])

    def features(self, windows: Tensor) -> Tensor:
        return self.action(self.states(windows))

    def pooled(self, batch: Batch) -> Tensor:
        """The features of each example."""
        with quickly(self.device):
            features = self.features(batch.windows)
        return features.unflatten(0, (len(batch.labels), -1)).mean(1) if self.per_sequence else features

    def logits(self, features: Tensor, runs: list[tuple[int, int]]) -> Tensor:
        with quickly(self.device):
            if len(self.heads) == 1 and self.barred is None:
                return self.heads[0](features).float()
            parts = features.split([count for _, count in runs])
            return torch.cat([self._answer(task, part) for (task, _), part in zip(runs, parts, strict=True)])

    def _answer(self, task: int, features: Tensor) -> Tensor:
        logits = self.heads[task % len(self.heads)](features).float()
        return logits if self.barred is None else logits.masked_fill(self.barred[task], IMPOSSIBLE)

    def forward(self, batch: Batch) -> Tensor:
        return self.logits(self.pooled(batch), batch.runs)

    def read(
        self, inputs: Sequences, then: Callable[[Tensor], Tensor] = Tensor.float, per_sequence: bool = False
    ) -> np.ndarray:
        """`then(features)` of each step of encoded inputs or, `per_sequence`, of the mean over all of each."""
        with torch.no_grad(), quickly(self.device):
            chunks = self._chunks(inputs)
            if not per_sequence:
                return np.concatenate([then(features).numpy(force=True) for _, features in chunks])
            sums = np.zeros((len(inputs), self.size), np.float32)
            for steps, features in chunks:
                add_by_row(sums, inputs.rows[steps], features.float().numpy(force=True))
            means = torch.as_tensor(sums / inputs.lengths[:, None], dtype=torch.float32, device=self.device)
            return then(means).numpy(force=True)

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        def best(features: Tensor) -> Tensor:
            # NumPy finds a maximum several times as fast.
            return torch.from_numpy(self.logits(features, [(task or 0, len(features))]).numpy(force=True).argmax(1))

        return self.read(inputs, best, self.per_sequence)

    def scores(self, inputs: Sequences, task: int) -> np.ndarray:
        """The logits of each example."""
        return self.read(inputs, lambda features: self.logits(features, [(task, len(features))]), self.per_sequence)

    def _chunks(self, inputs: Sequences) -> Iterator[tuple[np.ndarray, Tensor]]:
        for start in range(0, inputs.size, _CHUNK):
            steps = np.arange(start, min(start + _CHUNK, inputs.size))
            yield steps, self.features(torch.as_tensor(windows_at(inputs, steps, self.reach), device=self.device))


def _input_layers(setup: Setup, channels: int | None) -> list[nn.Module]:
    if channels:
        return [nn.Linear(channels, setup.width)]
    if setup.kind == "ids":
        return [Tokens(embedding_rows(setup), setup.width)]
    return [Tokens(embedding_rows(setup), _SPELLING_SIZE), nn.Linear(_SPELLING_SIZE, setup.width)]


def quickly(device: torch.device) -> AbstractContextManager[Any]:
    """The precision that TDDI trains in. Inside another autocast, a cache would outlive a change of the weights."""
    return torch.autocast(device.type, torch.bfloat16, gains_from_bfloat16(device), cache_enabled=False)


def flattened(network: nn.Module) -> tuple[Tensor, Tensor]:
    """A vector of all weights and one of their gradients, of which the network's own become views."""
    parameters = list(network.parameters())
    weights = nn.utils.parameters_to_vector(parameters).detach()
    gradient, sizes = torch.zeros_like(weights), [parameter.numel() for parameter in parameters]
    for parameter, values, slopes in zip(parameters, weights.split(sizes), gradient.split(sizes), strict=True):
        parameter.data, parameter.grad = values.view_as(parameter), slopes.view_as(parameter)
    return weights, gradient
