"""How much each token counts, so that boilerplate does not outvote the words."""

from collections.abc import Sequence

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.context import Context

# Prose repeats under a tenth of its tokens so soon. Sequences over a small alphabet repeat far more.
_REPETITIVE_SHARE, _LEAST_STEPS = 0.2, 100


def count_repetitive(sequences: Sequences, reach: int) -> int:
    """How many of the sequences are full of repeats."""
    repeats = sequences.sums(sequences.repeats(reach, np.arange(sequences.size)))
    return int(np.sum(repeats > _REPETITIVE_SHARE * sequences.lengths))


def repeats_are_usual(contexts: Sequence[Context]) -> bool:
    """Whether some context's own sequences mostly repeat themselves. Repeats are then evidence like any other."""
    return any(2 * own.repetitive > own.sequences and own.steps >= _LEAST_STEPS for own in contexts)


def evidence(sequences: Sequences, steps: np.ndarray, reach: int) -> np.ndarray:
    """Each step's share, or nothing if it repeats one of the `reach` tokens before it. Of ids, a pair must repeat."""
    shares = np.ones(len(steps), np.float32) if sequences.shares is None else sequences.shares[steps]
    return shares * ~sequences.repeats(reach, steps, span=2 if sequences.words is None else 1)
