"""What a context owns: its counts, its processor and, where it needs one, its head."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tddi.data.arrays import find
from tddi.data.counts import Counts
from tddi.data.inputs import Label
from tddi.data.sequences import OUTSIDE, Sequences
from tddi.nets.windows import gather, take


class Head(nn.Module):
    """A correction to the shared output layer, with a row for each label that pretraining never saw.

    `logits = [W_shared; W_own] (f + A f) + [b_shared; min(b_shared)] + b`, for ActionModel's features `f`.
    """

    def __init__(self, output: nn.Linear, labels: Sequence[Label]) -> None:
        super().__init__()
        self.labels = list(labels)
        self.adapter = nn.Parameter(torch.zeros(output.in_features, output.in_features))
        self.rows = nn.Parameter(torch.zeros(len(labels), output.in_features))
        self.bias = nn.Parameter(torch.zeros(output.out_features + len(labels)))

    @torch.no_grad()
    def favour(self, shares: np.ndarray, output: nn.Linear) -> None:
        """Start from these label frequencies, not pretraining's."""
        self.bias.copy_(self.bias.new_tensor(np.log(shares)) - self._base_bias(output))

    def forward(self, features: Tensor, output: nn.Linear) -> tuple[Tensor, Tensor, Tensor]:
        weight, bias = torch.cat([output.weight, self.rows]), self._base_bias(output) + self.bias
        return features + functional.linear(features, self.adapter), weight, bias

    def _base_bias(self, output: nn.Linear) -> Tensor:
        return torch.cat([output.bias, output.bias.min().expand(len(self.labels))])


class Context(nn.Module):
    """One hypothesis about where a sequence comes from. It never changes once it is in a model.

    `embedding` has a row for each token of `counts.vocabulary` and a last one for any other token.
    `background_weight` is the share of pretraining's token frequencies in the bottom-up term.
    `held_out_scores` and `temperature_losses` are kept for `routing.calibration`.
    """

    def __init__(self, counts: Counts, embedding: Tensor, processor: Any, head: Head | None = None) -> None:
        super().__init__()
        self.counts = counts
        self.embedding = nn.Parameter(embedding)
        self.processor = processor
        self.head = head
        self.steps_trained = 0
        self.background_weight = 0.0
        self.held_out_scores = np.zeros((0, 5))
        self.temperature_losses = np.zeros(0)

    @property
    def labels(self) -> list[Label]:
        """The labels that only this context knows."""
        return [] if self.head is None else self.head.labels

    @property
    def pointwise(self) -> bool:
        """Whether a state depends on its own token alone."""
        return tuple(self.processor.reach) == (0,)

    def tokens(self, keys: np.ndarray) -> np.ndarray:
        """The row of `embedding` for each key."""
        return find(self.counts.vocabulary, keys)

    def forward(self, tokens: Sequences, steps: np.ndarray | None = None) -> Tensor:
        """The macro states at `steps` of sequences of embedding rows, `[steps, width]`."""
        if self.pointwise:
            rows = tokens.values if steps is None else tokens.values[steps]
            return self.processor(take(self.embedding, rows[:, None]))
        return self.read(tokens.around(self.processor.reach, steps, OUTSIDE))

    def read(self, windows: np.ndarray) -> Tensor:
        """The macro state of each window of embedding rows."""
        return self.processor(gather(self.embedding, windows))

    def states(self, sequences: Sequences) -> Tensor:
        """The macro states of sequences of keys."""
        return self(sequences.holding(self.tokens(sequences.values)))

    def read_out(self, features: Tensor, output: nn.Linear) -> tuple[Tensor, Tensor, Tensor]:
        """The input, weight and bias of the linear layer that scores the shared labels, then `labels`."""
        return (features, output.weight, output.bias) if self.head is None else self.head(features, output)
