"""What training minimises."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Literal

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from tddi.data.sequences import Examples, Sequences
from tddi.nets.parts import mixture_surprise
from tddi.nets.shared import Shared, pool
from tddi.nets.token_context import TokenContext
from tddi.nets.vector_context import bounded_states
from tddi.nets.windows import gather
from tddi.training import losses

Term = Literal["task", "center", "amplitude"]


class Objective(nn.Module, ABC):
    """The loss terms of a batch. A router has no task, whatever `terms` says.

    With `label_shares` the task's softmax is sampled while training; without, it is exact.
    """

    def __init__(self, shared: Shared, terms: Collection[Term], label_shares: np.ndarray | None = None) -> None:
        super().__init__()
        self.shared, self.terms, self.label_shares = shared, terms, label_shares

    def forward(self, batch: Examples, held_out: bool = False) -> dict[str, Tensor]:
        states = self._states(batch.inputs)
        terms = {}
        if "task" in self.terms and self.shared.schema.task is not None:
            terms["task"] = self._task(states, batch, held_out)
        if "center" in self.terms:
            terms["center"] = self._center(states, batch.inputs)
        if "amplitude" in self.terms:
            terms["amplitude"] = losses.amplitude(states)
        return terms

    def is_embedding(self, parameter: Tensor) -> bool:
        return False

    @abstractmethod
    def _states(self, inputs: Sequences) -> Tensor: ...

    @abstractmethod
    def _center(self, states: Tensor, inputs: Sequences) -> Tensor: ...

    def _read_out(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return features, self.shared.output.weight, self.shared.output.bias

    def _prediction(self, states: Tensor, inputs: Sequences) -> Tensor:
        return self.shared.center(gather(states, inputs.windows(self.shared.center.reach)))

    def _task(self, states: Tensor, batch: Examples, held_out: bool) -> Tensor:
        features, labels = self.shared.features(states, batch.inputs), batch.labels
        if self.shared.schema.per_sequence:
            features, labels = pool(features, batch.inputs), labels[batch.inputs.starts]
        features, weight, bias = self._read_out(features)
        if self.shared.schema.task == "regression":
            estimates = functional.linear(features, weight, bias)[:, 0].float()
            return functional.mse_loss(estimates, estimates.new_tensor(labels))
        if self.label_shares is None or held_out:
            return losses.cross_entropy(features, weight, bias, labels)[0]
        return losses.sampled_cross_entropy(features, weight, bias, labels, self.label_shares)


class TokenObjective(Objective):
    """A batch's tokens are rows of the context's embedding, which `guesses` continues."""

    guesses: Tensor | None

    def __init__(
        self,
        shared: Shared,
        context: TokenContext,
        terms: Collection[Term],
        label_shares: np.ndarray | None = None,
        guesses: Tensor | None = None,
    ) -> None:
        super().__init__(shared, terms, label_shares)
        self.context = context
        self.register_buffer("guesses", guesses)

    def is_embedding(self, parameter: Tensor) -> bool:
        return parameter is self.context.embedding

    def _states(self, inputs: Sequences) -> Tensor:
        return self.context(inputs, guesses=self.guesses)

    def _center(self, states: Tensor, inputs: Sequences) -> Tensor:
        prediction = self._prediction(states, inputs)
        if not self.shared.parts.calibrated:
            return functional.mse_loss(prediction.float(), states.float())
        kinds = inputs.values if self.context.pointwise else np.arange(inputs.size)
        return losses.contrastive(prediction, states, kinds)

    def _read_out(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.context.read_out(features, self.shared.output)


class VectorObjective(Objective):
    """Each step of a batch is `[2, features]`: its standardised frame, and its innovation."""

    def _states(self, inputs: Sequences) -> Tensor:
        return bounded_states(self.shared, self.shared.prototypes.new_tensor(inputs.values[:, 0]), inputs)

    def _center(self, states: Tensor, inputs: Sequences) -> Tensor:
        innovations = self.shared.prototypes.new_tensor(inputs.values[:, 1])
        return mixture_surprise(self._prediction(innovations, inputs), innovations).mean() / innovations.shape[1]
