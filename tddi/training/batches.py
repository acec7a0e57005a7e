"""Held-out parts, and batches of a fixed number of steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tddi.data.arrays import MIXER
from tddi.data.sequences import Examples, Sequences
from tddi.statistics.table import Table

# Longer sequences are cut, so that a batch mixes several and some can be held out.
LONGEST_PIECE = 256
LEAST_PIECES_TO_HOLD_OUT = 40


def hold_out(
    examples: Examples,
    most_steps: int,
    rng: np.random.Generator,
    longest_run: int = 1,
    share: float = 0.1,
    longest_piece: int = LONGEST_PIECE,
) -> tuple[Examples, Examples]:
    """A part to train on and a part to check on. Where data is too scarce to share, both are all of it.

    Neighbouring sequences share a topic, so holding out runs of them is more like meeting new data.
    """
    pieces = examples.steps.cut(longest_piece)
    if len(pieces) < LEAST_PIECES_TO_HOLD_OUT:
        whole = examples.at(pieces)
        return whole, whole
    run = min(longest_run, 1 + len(pieces) // 100)
    order = (run * rng.permutation(-(-len(pieces) // run))[:, None] + np.arange(run)).ravel()
    order = order[order < len(pieces)]
    wanted = min(most_steps, share * pieces.size)
    count = 1 + np.searchsorted(np.cumsum(pieces.lengths[order]), wanted)
    return examples.at(pieces.select(order[count:])), examples.at(pieces.select(order[:count]))


def piece_hashes(sequences: Sequences) -> np.ndarray:
    """A hash of each piece of the sequences."""
    pieces = sequences.cut(LONGEST_PIECE)
    powers = np.cumprod(np.full(LONGEST_PIECE, MIXER))
    return np.add.reduceat((pieces.values + 1) * powers[pieces.positions], pieces.starts)


def hold_out_reserved(examples: Examples, hashes: Table, share: float) -> tuple[Examples, Examples] | None:
    """If pretraining saw these examples, split off those that it held out: the others would score too well.

    `hashes` holds the hashes of those, and `share` is how much of its data they were.
    """
    reserved = hashes.get(piece_hashes(examples.inputs)) > 0
    if reserved.all() or reserved.sum() <= max(1, share * len(reserved) / 2):
        return None
    pieces = examples.steps.cut(LONGEST_PIECE)
    return examples.at(pieces.select(~reserved)), examples.at(pieces.select(reserved))


def label_shares(examples: Examples, count: int, per_sequence: bool) -> np.ndarray:
    """Each label's share of the examples; an absent label counts as half an example."""
    labels = examples.labels[examples.inputs.positions == 0] if per_sequence else examples.labels
    return np.bincount(labels, minlength=count).clip(min=0.5) / len(labels)


@dataclass(frozen=True, eq=False)
class Batches:
    """`count` batches of `size` steps: shuffled sequences end to end, with no padding.

    With `token_counts`, a rare token is at times shown as unseen: as the embedding's last row or, with
    `has_estimates`, as the row after it that estimates it from its spelling.
    """

    examples: Examples
    token_counts: np.ndarray | None
    size: int
    count: int
    seed: int
    has_estimates: bool = False

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Examples]:
        rng = np.random.default_rng(self.seed)
        for batch in islice(self._epochs(rng), self.count):
            tokens, counts = batch.inputs.values, self.token_counts
            if counts is not None:
                hidden = len(counts) + self.has_estimates * (1 + tokens)
                tokens = np.where(rng.random(len(tokens)) < 0.5 / counts[tokens] ** 2, hidden, tokens)
            yield Examples(batch.inputs.holding(tokens), batch.labels)

    def _epochs(self, rng: np.random.Generator) -> Iterator[Examples]:
        repeats = -(-self.size // self.examples.size)
        while True:
            steps = self.examples.steps.select(rng.permutation(repeats * len(self.examples)) // repeats)
            for end in range(self.size, steps.size + 1, self.size):
                yield self.examples.at(steps.span(end - self.size, end))
