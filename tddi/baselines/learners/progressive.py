"""Progressive networks: Rusu et al. (2016), Progressive neural networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from tddi.baselines.learners.backbone import Backbone
from tddi.baselines.learners.decks import Deck
from tddi.baselines.learners.independent import Independent
from tddi.baselines.learners.method import Setup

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
class Progressive(Independent):
    """Each stage trains a new column, from the common start, and freezes it."""

    def fresh(self, deck: Deck) -> Backbone:
        return Column(self.setup, cast("list[Column]", self.networks))
