"""Keep an update that lacks some classes from teaching a context that they are gone."""

import numpy as np

from tddi.data.sequences import Examples, Sequences
from tddi.statistics.counts import Counts

# A class is short if the update has under this part of its share.
_SHORT = 0.5
_MOST_DRAWN_STEPS = 50_000


def balanced(tokens: Examples, counts: Counts, rng: np.random.Generator) -> Examples:
    """Sequences with a class each, followed by bags of tokens drawn from `counts` for the classes that are short."""
    token, label, count = counts.pairs.T
    overall = np.bincount(label, count)
    present = np.bincount(tokens.labels, minlength=len(overall))
    short = present / tokens.size < _SHORT * overall / counts.total
    if not short.any():
        return tokens
    wanted = short * (overall * present[~short].sum() / overall[~short].sum() - present)
    wanted *= min(1, _MOST_DRAWN_STEPS / wanted.sum())
    inputs, labels = [tokens.inputs], [tokens.labels]
    for missing in np.flatnonzero(short):
        lengths = rng.choice(tokens.inputs.lengths, 1 + int(wanted[missing] / tokens.inputs.lengths.mean()))
        own = label == missing
        inputs.append(Sequences(rng.choice(token[own], lengths.sum(), p=count[own] / overall[missing]), lengths))
        labels.append(np.full(lengths.sum(), missing))
    return Examples(Sequences.join(inputs), np.concatenate(labels))
