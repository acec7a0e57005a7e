"""Progressive networks: Rusu et al. (2016), Progressive neural networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from tddi.baselines.learners.backbone import Backbone
from tddi.baselines.learners.decks import Deck, encoded
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid, Setup
from tddi.data.sequences import Sequences

_ADAPTER_UNITS = 16


class Column(Backbone):
    """A backbone to whose states and features adapters add those of all earlier columns."""

    def __init__(self, setup: Setup, earlier: Sequence["Column"]) -> None:
        super().__init__(setup)
        self.earlier = tuple(earlier)  # not modules of this one, so they stay as they are
        sizes = (setup.width, self.size) if earlier else ()
        self.adapters = nn.ModuleList(_adapter(len(earlier) * size, size) for size in sizes).to(self.device)

    def features(self, windows: Tensor) -> Tensor:
        layers: list[tuple[Tensor, Tensor]] = []
        for column in (*self.earlier, self):
            states = column.joined(0, column.states(windows), layers)
            layers.append((states, column.joined(1, column.action(states), layers)))
        return layers[-1][1]

    def joined(self, depth: int, own: Tensor, layers: list[tuple[Tensor, Tensor]]) -> Tensor:
        if not layers:
            return own
        lateral = self.adapters[depth](torch.cat([layer[depth] for layer in layers], dim=-1))
        return lateral + own.to(lateral.dtype)


def _adapter(inputs: int, outputs: int) -> nn.Module:
    last = nn.Linear(_ADAPTER_UNITS, outputs, bias=False)
    nn.init.zeros_(last.weight)
    return nn.Sequential(nn.Linear(inputs, _ADAPTER_UNITS), nn.ReLU(), last)


@dataclass(eq=False)
class Progressive(FineTuning):
    """Each stage trains a new column, from the common start, and freezes it."""

    grid: ClassVar[Grid] = {"rate": (2e-3, 5e-3, 1e-2)}
    needs_task: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.columns: list[Column] = []

    def study(self, deck: Deck) -> None:
        column = Column(self.setup, self.columns)
        self.adopt(column)
        super().study(deck)
        self.columns.append(column.requires_grad_(False))

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        return self.columns[task or 0].predict(encoded(inputs, self.setup), None)

    def parameters(self) -> int:
        return sum(weights.numel() for column in self.columns for weights in column.parameters())
