"""Held-out parts, and batches of a fixed number of steps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tddi.data.sequences import Examples
from tddi.nets.context import Context

# Longer sequences are cut, so that a batch mixes several and some can be held out.
_LONGEST_PIECE = 256
_LEAST_PIECES_TO_HOLD_OUT = 40
_HELD_OUT_SHARE = 0.1


def hold_out(examples: Examples, most_steps: int, rng: np.random.Generator) -> tuple[Examples, Examples]:
    """A part to train on and a part to check on. Where data is too scarce to share, both are all of it."""
    pieces = examples.steps.cut(_LONGEST_PIECE)
    if len(pieces) < _LEAST_PIECES_TO_HOLD_OUT:
        whole = examples.at(pieces)
        return whole, whole
    order = rng.permutation(len(pieces))
    wanted = min(most_steps, _HELD_OUT_SHARE * pieces.size)
    count = 1 + np.searchsorted(np.cumsum(pieces.lengths[order]), wanted)
    return examples.at(pieces.select(order[count:])), examples.at(pieces.select(order[:count]))


def as_tokens(examples: Examples, context: Context) -> Examples:
    """The examples with rows of the context's embedding in place of keys."""
    return Examples(examples.inputs.holding(context.tokens(examples.inputs.values)), examples.labels)


@dataclass(frozen=True, eq=False)
class Batches:
    """`count` batches of `size` steps: shuffled sequences end to end, with no padding.

    A rare token is now and then shown as "unseen", so that the embedding's last row is trained too.
    """

    examples: Examples
    token_counts: np.ndarray
    size: int
    count: int
    seed: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Examples]:
        rng = np.random.default_rng(self.seed)
        unseen, chance = len(self.token_counts), 0.5 / self.token_counts**2
        for _, batch in zip(range(self.count), self._epochs(rng), strict=False):
            tokens = batch.inputs.values
            hidden = np.where(rng.random(len(tokens)) < chance[tokens], unseen, tokens)
            yield Examples(batch.inputs.holding(hidden), batch.labels)

    def _epochs(self, rng: np.random.Generator) -> Iterator[Examples]:
        repeats = -(-self.size // self.examples.size)
        while True:
            steps = self.examples.steps.select(rng.permutation(repeats * len(self.examples)) // repeats)
            for end in range(self.size, steps.size + 1, self.size):
                yield self.examples.at(steps.span(end - self.size, end))
