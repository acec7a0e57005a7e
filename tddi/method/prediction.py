"""One context's answers: its macro states, the ActionModel's features of them, and its head's targets."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.data.sequences import Sequences
from tddi.devices import inference
from tddi.method.action_model import pool
from tddi.method.context import Context
from tddi.method.head import read_out
from tddi.method.shared import Shared

_STEPS_AT_ONCE = 1024


def macro_states(shared: Shared, context: Context, sequences: Sequences) -> list[np.ndarray]:
    with inference(shared.device):
        return list(sequences.holding(context.processor.states(shared, sequences).cpu().numpy()))


def features(shared: Shared, context: Context, sequences: Sequences) -> Iterator[Tensor]:
    """The ActionModel's output for each step or sequence, a few at a time."""
    for group in sequences.groups(4 * _STEPS_AT_ONCE):
        states = context.processor.states(shared, group)
        chunks = np.array_split(np.arange(group.size), 1 + group.size // _STEPS_AT_ONCE)
        parts = ((shared.action_model.features(states, group, steps), steps) for steps in chunks)
        if shared.schema.per_sequence:
            yield reduce(torch.add, (pool(part, group, steps) for part, steps in parts))
        else:
            yield from (part for part, _ in parts)


def encoded_targets(shared: Shared, context: Context, sequences: Sequences) -> np.ndarray:
    """For each step or, as the model was trained, each sequence: a label's index, or a standardised number."""
    answers = []
    with inference(shared.device):
        for part in features(shared, context, sequences):
            scores = functional.linear(*read_out(context.head, part, shared.action_model.output)).cpu().numpy()
            answers.append(scores[:, 0] if shared.schema.task == "regression" else scores.argmax(1))
    return np.concatenate(answers)


def targets(shared: Shared, context: Context, sequences: Sequences) -> np.ndarray:
    """`encoded_targets` as the labels and numbers that users gave."""
    encoded = encoded_targets(shared, context, sequences)
    if shared.schema.task == "regression":
        return context.target_scale[0] + context.target_scale[1] * encoded
    return np.array(shared.schema.labels + context.labels, dtype=object)[encoded]
