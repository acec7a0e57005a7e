"""What training minimises."""

from collections.abc import Collection
from typing import Literal

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from tddi.data.sequences import Examples, Sequences
from tddi.nets.context import Context
from tddi.nets.shared import Shared, pool
from tddi.nets.windows import gather
from tddi.training import losses

Term = Literal["task", "center", "amplitude"]


class Objective(nn.Module):
    """The loss terms of a batch whose tokens are rows of the context's embedding.

    With `label_shares` the task's softmax is sampled while training; without, it is exact.
    """

    def __init__(
        self,
        shared: Shared,
        context: Context,
        terms: Collection[Term],
        label_shares: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.shared, self.context, self.terms, self.label_shares = shared, context, terms, label_shares

    def forward(self, batch: Examples, held_out: bool = False) -> dict[str, Tensor]:
        states = self.context(batch.inputs)
        terms = {}
        if "task" in self.terms:
            terms["task"] = self._task(states, batch, held_out)
        if "center" in self.terms:
            terms["center"] = self._center(states, batch.inputs)
        if "amplitude" in self.terms:
            terms["amplitude"] = losses.amplitude(states)
        return terms

    def _task(self, states: Tensor, batch: Examples, held_out: bool) -> Tensor:
        features, labels = self.shared.features(states, batch.inputs), batch.labels
        if self.shared.schema.per_sequence:
            features, labels = pool(features, batch.inputs), labels[batch.inputs.starts]
        features, weight, bias = self.context.read_out(features, self.shared.output)
        if self.label_shares is None or held_out:
            return losses.cross_entropy(features, weight, bias, labels)[0]
        return losses.sampled_cross_entropy(features, weight, bias, labels, self.label_shares)

    def _center(self, states: Tensor, tokens: Sequences) -> Tensor:
        prediction = self.shared.center(gather(states, tokens.windows(self.shared.center.reach)))
        if not self.shared.parts.calibrated:
            return functional.mse_loss(prediction.float(), states.float())
        kinds = tokens.values if self.context.pointwise else np.arange(tokens.size)
        return losses.contrastive(prediction, states, kinds)
