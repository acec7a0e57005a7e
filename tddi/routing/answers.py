"""One context's macro states and predictions."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.data.sequences import Sequences
from tddi.data.targets import Label
from tddi.nets.context import Context
from tddi.nets.inference import inference
from tddi.nets.shared import Shared, pool

_STEPS_AT_ONCE = 1024


def macro_states(shared: Shared, context: Context, sequences: Sequences) -> list[np.ndarray]:
    with inference(shared.device):
        return list(sequences.holding(context.states(shared, sequences).cpu().numpy()))


def best_targets(shared: Shared, context: Context, sequences: Sequences) -> np.ndarray:
    """For each step or, as the model was trained, each sequence: the likeliest label's index, or a real number."""
    regression, answers = shared.schema.task == "regression", []
    with inference(shared.device):
        for part in features(shared, context, sequences):
            scores = functional.linear(*context.read_out(part, shared.output)).cpu().numpy()
            answers.append(
                context.target_scale[0] + context.target_scale[1] * scores[:, 0] if regression else scores.argmax(1)
            )
    return np.concatenate(answers)


def predictions(shared: Shared, context: Context, sequences: Sequences) -> list[Label] | list[list[Label]]:
    """A target for each sequence, or a list of them."""
    targets = best_targets(shared, context, sequences)
    if shared.schema.task == "classes":
        targets = np.array(shared.schema.labels + context.labels, dtype=object)[targets]
    if shared.schema.per_sequence:
        return targets.tolist()
    return [row.tolist() for row in sequences.holding(targets)]


def features(shared: Shared, context: Context, sequences: Sequences) -> Iterator[Tensor]:
    """The ActionModel's output for each step or sequence, a few at a time."""
    for group in _groups(sequences):
        states = context.states(shared, group)
        chunks = np.array_split(np.arange(group.size), 1 + group.size // _STEPS_AT_ONCE)
        parts = ((shared.features(states, group, steps), steps) for steps in chunks)
        if shared.schema.per_sequence:
            yield reduce(torch.add, (pool(part, group, steps) for part, steps in parts))
        else:
            yield from (part for part, _ in parts)


def _groups(sequences: Sequences) -> Iterator[Sequences]:
    """Runs of whole sequences, of a few times `_STEPS_AT_ONCE` steps."""
    edges = np.flatnonzero(np.diff(sequences.starts // (4 * _STEPS_AT_ONCE))) + 1
    return (sequences.select(rows) for rows in np.split(np.arange(len(sequences)), edges))
