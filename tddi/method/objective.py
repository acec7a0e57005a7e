"""What training minimises."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tddi.data.arrays import gather
from tddi.data.sequences import Examples, Sequences
from tddi.method.action_model import pool
from tddi.method.center import mixture_surprise
from tddi.method.context import Context
from tddi.method.head import Head, Layer, read_out
from tddi.method.shared import Shared
from tddi.method.vector_processor import projected
from tddi.training import losses


class Outputs:
    """What the networks make of one batch, which is the argument of a `loss=`. Each is computed when first read."""

    def __init__(self, objective: "Objective", batch: Examples, held_out: bool) -> None:
        self._objective, self._shared, self._batch, self._held_out = objective, objective.shared, batch, held_out

    @cached_property
    def states(self) -> Tensor:
        """The macro states, `[steps, width]`."""
        return self._objective.states(self._batch.inputs)

    @property
    def prediction(self) -> Tensor:
        """Center's output, `[steps, outputs]`."""
        return self._predicted[0]

    @property
    def next_states(self) -> Tensor:
        """The states that Center should have predicted."""
        return self._predicted[1]

    @cached_property
    def scores(self) -> Tensor:
        """For each target, a logit for each label or one standardised number."""
        return functional.linear(*self._layer).float()

    @cached_property
    def targets(self) -> Tensor:
        """Label indices or standardised numbers, for each step or each sequence."""
        targets = torch.as_tensor(self._labels, device=self._shared.device)
        return targets.float() if targets.is_floating_point() else targets

    @cached_property
    def task_loss(self) -> Tensor:
        """The cross-entropy or the squared error of `scores`. It is 0 in a router."""
        task, shares = self._shared.schema.task, self._objective.label_shares
        if self._shared.action_model is None:
            return self._shared.prototypes.new_zeros(())
        if task == "regression":
            return functional.mse_loss(self.scores[:, 0], self.targets)
        if shares is None or self._held_out:
            return losses.cross_entropy(*self._layer, self._labels)[0]
        return losses.sampled_cross_entropy(*self._layer, self._labels, shares)

    @cached_property
    def center_loss(self) -> Tensor:
        """The preset's loss for `prediction` against `next_states`."""
        return self._objective.center_loss(*self._predicted, self._batch.inputs)

    @cached_property
    def amplitude_loss(self) -> Tensor:
        """`1 - mean(tanh(s)^2)`, the paper's guard against states that shrink to nothing."""
        return 1 - self.states.float().tanh().square().mean()

    @property
    def losses(self) -> dict[str, Tensor]:
        """The losses whose sum this stage of training minimises by default."""
        return {name: getattr(self, f"{name}_loss") for name in self._objective.loss_names}

    @cached_property
    def _predicted(self) -> tuple[Tensor, Tensor]:
        history, next_states = self._objective.center_states(self.states, self._batch.inputs)
        return self._shared.center(gather(history, self._batch.inputs.windows(self._shared.history))), next_states

    @property
    def _labels(self) -> np.ndarray:
        return self._batch.labels_of(self._shared.schema.per_sequence)

    @cached_property
    def _layer(self) -> Layer:
        action_model, inputs = self._shared.action_model, self._batch.inputs
        if action_model is None:
            raise ValueError("a router has no targets, so its loss cannot read scores")
        features = action_model.features(self.states, inputs)
        features = pool(features, inputs) if self._shared.schema.per_sequence else features
        return read_out(self._objective.head, features, action_model.output)


Loss = Callable[[Outputs], Tensor]


class Objective(nn.Module, ABC):
    """The losses of a batch, by name.

    Attributes:
        loss_names: Some of `task`, `center` and `amplitude`.
        own_loss: The user's function, which replaces their sum.
        label_shares: With them the task's softmax is sampled while training; without, it is exact.
    """

    def __init__(
        self, shared: Shared, loss_names: Collection[str], own_loss: Loss | None, label_shares: np.ndarray | None = None
    ) -> None:
        super().__init__()
        self.shared, self.loss_names, self.own_loss, self.label_shares = shared, loss_names, own_loss, label_shares
        self.head: Head | None = None

    def forward(self, batch: Examples, held_out: bool = False) -> dict[str, Tensor]:
        outputs = Outputs(self, batch, held_out)
        if self.own_loss is None:
            return outputs.losses
        loss = self.own_loss(outputs)
        if not isinstance(loss, Tensor) or loss.ndim:
            raise TypeError("loss= must return a tensor of one number; take the mean over the steps")
        return {"loss": loss}

    @abstractmethod
    def states(self, inputs: Sequences) -> Tensor: ...

    @abstractmethod
    def center_states(self, states: Tensor, inputs: Sequences) -> tuple[Tensor, Tensor]:
        """For each step, the state that Center reads later on and the one that it predicts."""

    @abstractmethod
    def center_loss(self, prediction: Tensor, next_states: Tensor, inputs: Sequences) -> Tensor: ...


class TokenObjective(Objective):
    """A batch's tokens are rows of the processor's embedding, which `estimates` continues."""

    estimates: Tensor | None

    def reading(self, context: Context, estimates: Tensor | None) -> "TokenObjective":
        self.processor, self.head = context.processor, context.head
        self.register_buffer("estimates", estimates)
        return self

    def states(self, inputs: Sequences) -> Tensor:
        return self.processor(self.processor.windows(inputs), self.estimates)

    def center_states(self, states: Tensor, inputs: Sequences) -> tuple[Tensor, Tensor]:
        if not self.shared.schema.isolates_tokens:
            return states, states
        return states, self.processor(self.processor.isolated(inputs.values), self.estimates)

    def center_loss(self, prediction: Tensor, next_states: Tensor, inputs: Sequences) -> Tensor:
        by_token = self.processor.pointwise or self.shared.schema.isolates_tokens
        return losses.contrastive(prediction, next_states, inputs.values if by_token else np.arange(inputs.size))


class PaperObjective(TokenObjective):
    def center_loss(self, prediction: Tensor, next_states: Tensor, inputs: Sequences) -> Tensor:
        return functional.mse_loss(prediction.float(), next_states.float())


class VectorObjective(Objective):
    """Each step of a batch is `[2, features]`: its standardised frame, and its innovation."""

    def states(self, inputs: Sequences) -> Tensor:
        if self.shared.action_model is None:
            return self._column(inputs, 1)
        return projected(self.shared, self._column(inputs, 0), inputs)

    def center_states(self, states: Tensor, inputs: Sequences) -> tuple[Tensor, Tensor]:
        innovations = self._column(inputs, 1)
        return innovations, innovations

    def center_loss(self, prediction: Tensor, next_states: Tensor, inputs: Sequences) -> Tensor:
        return mixture_surprise(prediction, next_states).mean() / next_states.shape[1]

    def _column(self, inputs: Sequences, column: int) -> Tensor:
        return self.shared.prototypes.new_tensor(inputs.values[:, column])
