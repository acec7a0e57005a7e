"""A context's own read-out of the ActionModel's features."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tddi.statistics.moments import Moments

# The ridge penalty: as many examples as this, of the features' mean variance; and at least this share of all.
_PENALTY, _LEAST_PENALTY = 5.0, 1e-3

Layer = tuple[Tensor, Tensor, Tensor]
"""The input, weight and bias of a linear layer. A sampled softmax needs them apart."""


class Head(nn.Module, ABC):
    """Scores pretraining's labels and then the context's own, or gives a number."""

    @abstractmethod
    def forward(self, features: Tensor, output: nn.Linear) -> Layer: ...

    def tensors(self) -> dict[str, Tensor]:
        """What is saved."""
        return self.state_dict()


def read_out(head: Head | None, features: Tensor, output: nn.Linear) -> Layer:
    """A context without a head uses the shared output layer as it is."""
    return (features, output.weight, output.bias) if head is None else head(features, output)


class AdapterHead(Head):
    """A trained correction to the shared output layer, with a row for each label that pretraining never saw.

    `logits = [W_shared; W_own] (f + A f) + [b_shared; min(b_shared)] + b`, for the ActionModel's features `f`.
    """

    def __init__(self, output: nn.Linear, new_labels: int) -> None:
        super().__init__()
        self.adapter = nn.Parameter(output.bias.new_zeros(output.in_features, output.in_features))
        self.rows = nn.Parameter(output.bias.new_zeros(new_labels, output.in_features))
        self.bias = nn.Parameter(output.bias.new_zeros(output.out_features + new_labels))

    @torch.no_grad()
    def favour(self, shares: np.ndarray, output: nn.Linear) -> None:
        """Start from these label frequencies, not pretraining's."""
        self.bias.copy_(self.bias.new_tensor(np.log(shares)) - self._base_bias(output))

    def forward(self, features: Tensor, output: nn.Linear) -> Layer:
        weight, bias = torch.cat([output.weight, self.rows]), self._base_bias(output) + self.bias
        return features + functional.linear(features, self.adapter), weight, bias

    def _base_bias(self, output: nn.Linear) -> Tensor:
        return torch.cat([output.bias, output.bias.min().expand(len(self.rows))])


class RidgeHead(Head):
    """Ridge regression: `W = (S_ff + penalty I)^-1 S_fy`, for the scatter `S` of features `f` and targets `y`.

    Attributes:
        moments: Of the features, followed by the targets or their one-hot codes.
    """

    def __init__(self, moments: Moments) -> None:
        super().__init__()
        self.moments = moments
        self._solution: tuple[Tensor, Tensor] | None = None

    def forward(self, features: Tensor, output: nn.Linear) -> Layer:
        self._solution = self._solution or self._solve(output.in_features)
        return features, *self._solution

    def tensors(self) -> dict[str, Tensor]:
        return dict(vars(self.moments))

    def _solve(self, size: int) -> tuple[Tensor, Tensor]:
        mean, scatter = self.moments.mean[0].double(), self.moments.scatter[0].double()
        gram = scatter[:size, :size].clone()
        share = max(_PENALTY / float(self.moments.count), _LEAST_PENALTY)
        gram.diagonal().add_(share * gram.diagonal().mean() + 1e-9)
        weight = torch.linalg.solve(gram, scatter[:size, size:]).T
        return weight.float(), (mean[size:] - weight @ mean[:size]).float()
