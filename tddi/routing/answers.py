"""One context's macro states and predictions."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.data.inputs import Label
from tddi.data.sequences import Sequences
from tddi.nets.context import Context
from tddi.nets.inference import inference
from tddi.nets.shared import Shared, pool

_STEPS_AT_ONCE = 1024


def macro_states(shared: Shared, context: Context, sequences: Sequences) -> list[np.ndarray]:
    with inference(shared.device):
        return list(sequences.holding(context.states(sequences).cpu().numpy()))


def best_labels(shared: Shared, context: Context, sequences: Sequences) -> np.ndarray:
    """The index of the likeliest label of each step or, as the model was trained, of each sequence."""
    with inference(shared.device):
        best = [
            functional.linear(*context.read_out(features, shared.output)).cpu().numpy().argmax(1)
            for group in _groups(sequences)
            for features in _features(shared, context, group)
        ]
    return np.concatenate(best)


def predictions(shared: Shared, context: Context, sequences: Sequences) -> list[Label] | list[list[Label]]:
    """A label for each sequence, or a list of them."""
    labels = np.array(shared.schema.labels + context.labels, dtype=object)[best_labels(shared, context, sequences)]
    if shared.schema.per_sequence:
        return labels.tolist()
    return [row.tolist() for row in sequences.holding(labels)]


def _groups(sequences: Sequences) -> Iterator[Sequences]:
    """Runs of whole sequences, of about `_STEPS_AT_ONCE` steps."""
    edges = np.flatnonzero(np.diff(sequences.starts // _STEPS_AT_ONCE)) + 1
    return (sequences.select(rows) for rows in np.split(np.arange(len(sequences)), edges))


def _features(shared: Shared, context: Context, sequences: Sequences) -> Iterator[Tensor]:
    states = context.states(sequences)
    chunks = np.array_split(np.arange(sequences.size), 1 + sequences.size // (4 * _STEPS_AT_ONCE))
    if not shared.schema.per_sequence:
        yield from (shared.features(states, sequences, steps) for steps in chunks)
    else:
        yield torch.stack([pool(shared.features(states, sequences, steps), sequences, steps) for steps in chunks]).sum(
            0
        )
