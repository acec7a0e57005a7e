"""CWR: Lomonaco and Maltoni (2017), CORe50. CWR+ and AR1: Maltoni and Lomonaco (2019), Continuous learning in
single-incremental-task scenarios.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from tddi.baselines.learners.backbone import IMPOSSIBLE
from tddi.baselines.learners.decks import Deck
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Grid, Setup
from tddi.baselines.learners.si import SI


@dataclass(eq=False)
class Consolidating(FineTuning):
    """Trains a temporary head at each stage, and predicts with each label's mean row over the stages that had it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        head = self.network.heads[0]
        self.head: list[Tensor] = [head.weight.data, head.bias.data]  # type: ignore[list-item]
        self.meetings = self.weights.new_zeros(self.setup.outputs)

    @staticmethod
    def obstacle(setup: Setup) -> str | None:
        return "it merges all tasks into one head, so it has no use for a given task" if setup.task_given else None

    def study(self, deck: Deck) -> None:
        kept, labels = torch.column_stack(self.head), deck.labels
        self._set_head(self.fresh(kept))
        super().study(deck)
        self.meetings[labels] += 1
        rows, meetings = self.rescaled(torch.column_stack(self.head)[labels]), self.meetings[labels, None]
        kept[labels] = (kept[labels] * (meetings - 1) + rows) / meetings
        kept[self.meetings == 0, -1] = IMPOSSIBLE
        self._set_head(kept)

    def fresh(self, rows: Tensor) -> Tensor:
        return torch.zeros_like(rows)

    def rescaled(self, rows: Tensor) -> Tensor:
        """Without the mean weight and the mean bias."""
        return torch.column_stack([rows[:, :-1] - rows[:, :-1].mean(), rows[:, -1] - rows[:, -1].mean()])

    def _set_head(self, rows: Tensor) -> None:
        self.head[0].copy_(rows[:, :-1])
        self.head[1].copy_(rows[:, -1])


@dataclass(eq=False)
class CWRPlus(Consolidating):
    """The head starts at zero and loses its mean. The body is frozen after the first stage."""

    grid: ClassVar[Grid] = {"rate": (1.5e-3, 5e-3, 1.5e-2)}

    def study(self, deck: Deck) -> None:
        super().study(deck)
        self.network.requires_grad_(False).heads.requires_grad_(True)


@dataclass(eq=False)
class CWR(CWRPlus):
    """The head starts at random, and after the first stage its rows are multiplied by `scale`."""

    scale: float = 1.0
    grid: ClassVar[Grid] = {"scale": (0.3, 1.0, 3.0)}

    def fresh(self, rows: Tensor) -> Tensor:
        return rows.new_tensor(self.rng.normal(0, 0.01, tuple(rows.shape)))

    def rescaled(self, rows: Tensor) -> Tensor:
        return rows * self.scale if self.stage else rows


@dataclass(eq=False)
class AR1(Consolidating, SI):
    """The head of CWR+, on a body that keeps learning under Synaptic Intelligence, with importances up to `ceiling`."""

    ceiling: float = 0.1
    grid: ClassVar[Grid] = SI.grid

    def study(self, deck: Deck) -> None:
        super().study(deck)
        self.importance.clamp_(max=self.ceiling)
        self.importance[-sum(part.numel() for part in self.head) :] = 0
