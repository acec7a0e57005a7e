"""A context over tokens: its counts, its processor and, where it needs one, its head."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tddi.data.arrays import distinct, find
from tddi.data.counts import Counts
from tddi.data.sequences import OUTSIDE, Sequences
from tddi.data.targets import Label
from tddi.nets.context import Context
from tddi.nets.guesser import Guesser
from tddi.nets.shared import Shared
from tddi.nets.windows import gather, take


class Head(nn.Module):
    """A correction to the shared output layer, with a row for each label that pretraining never saw.

    `logits = [W_shared; W_own] (f + A f) + [b_shared; min(b_shared)] + b`, for ActionModel's features `f`.
    """

    def __init__(self, output: nn.Linear, new_labels: int) -> None:
        super().__init__()
        self.adapter = nn.Parameter(torch.zeros(output.in_features, output.in_features))
        self.rows = nn.Parameter(torch.zeros(new_labels, output.in_features))
        self.bias = nn.Parameter(torch.zeros(output.out_features + new_labels))

    @torch.no_grad()
    def favour(self, shares: np.ndarray, output: nn.Linear) -> None:
        """Start from these label frequencies, not pretraining's."""
        self.bias.copy_(self.bias.new_tensor(np.log(shares)) - self._base_bias(output))

    def forward(self, features: Tensor, output: nn.Linear) -> tuple[Tensor, Tensor, Tensor]:
        weight, bias = torch.cat([output.weight, self.rows]), self._base_bias(output) + self.bias
        return features + functional.linear(features, self.adapter), weight, bias

    def _base_bias(self, output: nn.Linear) -> Tensor:
        return torch.cat([output.bias, output.bias.min().expand(len(self.rows))])


class TokenContext(Context):
    """A context whose states come from a table of embeddings.

    Attributes:
        embedding: A row for each token of `counts.vocabulary`, and a last one for any other token.
        background_weight: The share of pretraining's token frequencies in a bottom-up term without n-grams.
        grams: The tallies of its n-grams, by view.
        gram_keys, gram_costs: The table that they give, sorted.
        guesser: For text with labels, what stands in for the embedding of an unseen word.
    """

    def __init__(
        self, counts: Counts, embedding: Tensor, processor: Any, labels: list[Label], head: Head | None = None
    ) -> None:
        super().__init__(labels)
        self.counts = counts
        self.embedding = nn.Parameter(embedding)
        self.processor = processor
        self.head = head
        self.steps_trained = 0
        self.background_weight = 0.0
        self.grams: dict[str, np.ndarray] = {}
        self.gram_keys, self.gram_costs = np.zeros(0, np.int64), np.zeros(0, np.float32)
        self.guesser: Guesser | None = None

    @property
    def steps(self) -> int:
        return self.counts.total

    @property
    def pointwise(self) -> bool:
        """Whether a state depends on its own token alone."""
        return tuple(self.processor.reach) == (0,)

    def tokens(self, keys: np.ndarray) -> np.ndarray:
        """The row of `embedding` for each key."""
        return find(self.counts.vocabulary, keys)

    def forward(self, tokens: Sequences, steps: np.ndarray | None = None, guesses: Tensor | None = None) -> Tensor:
        """The macro states at `steps` of sequences of rows of `embedding`, which `guesses` continues."""
        if self.pointwise:
            windows = (tokens.values if steps is None else tokens.values[steps])[:, None]
        else:
            windows = tokens.around(self.processor.reach, steps, OUTSIDE)
        if guesses is None:
            return self.read(windows)
        guessed = windows >= len(self.embedding)
        embedded = take(self.embedding, np.where(guessed, 0, windows).clip(min=0))
        embedded[torch.from_numpy(guessed)] = take(guesses, windows[guessed] - len(self.embedding))
        return self.processor(embedded * embedded.new_tensor(windows[..., None] != OUTSIDE))

    def read(self, windows: np.ndarray) -> Tensor:
        """The macro state of each window of embedding rows."""
        return self.processor((take if self.pointwise else gather)(self.embedding, windows))

    def guessed(self, sequences: Sequences) -> tuple[Sequences, Tensor | None]:
        """The arguments of `forward` for sequences of keys: their rows, and a guess for each unseen word."""
        rows = self.tokens(sequences.values)
        if self.guesser is None:
            return sequences.holding(rows), None
        unseen = rows == len(self.counts.vocabulary)
        keys, kinds = distinct(sequences.values[unseen])
        rows[unseen] = len(self.embedding) + kinds
        return sequences.holding(rows), self.guesser(sequences.spell(keys), keys)

    def states(self, shared: Shared, sequences: Sequences) -> Tensor:
        tokens, guesses = self.guessed(sequences)
        return self(tokens, guesses=guesses)

    def read_out(self, features: Tensor, output: nn.Linear) -> tuple[Tensor, Tensor, Tensor]:
        return (features, output.weight, output.bias) if self.head is None else self.head(features, output)
