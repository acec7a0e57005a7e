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
from tddi.method.direct_heads import direct_head_of
from tddi.method.filling import filled
from tddi.method.head import read_out
from tddi.method.shared import Shared
from tddi.statistics.affine import applied

_STEPS_AT_ONCE = 1024


def mapped(context: Context, sequences: Sequences) -> Sequences:
    """The inputs as the context's heads read them: the frames of an adapted signal go through its map."""
    sequences = filled(sequences, [context.processor])
    if sequences.values.ndim < 2 or "matrix" not in context.input_map:
        return sequences
    return sequences.holding(applied(context.input_map["matrix"], sequences.values))


def macro_states(shared: Shared, context: Context, sequences: Sequences) -> list[np.ndarray]:
    # Without an ActionModel they are innovations, which are of the raw frames.
    sequences = filled(sequences, [context.processor]) if shared.action_model is None else mapped(context, sequences)
    with inference(shared.device):
        return list(sequences.holding(context.processor.states(shared, sequences).cpu().numpy()))


def features(shared: Shared, context: Context, sequences: Sequences) -> Iterator[Tensor]:
    """The ActionModel's output for each step or sequence, a few at a time."""
    for group in sequences.groups(4 * _STEPS_AT_ONCE):
        states = context.processor.states(shared, mapped(context, group))
        chunks = np.array_split(np.arange(group.size), 1 + group.size // _STEPS_AT_ONCE)
        parts = ((shared.action_model.features(states, group, steps), steps) for steps in chunks)
        if shared.schema.per_sequence:
            yield reduce(torch.add, (pool(part, group, steps) for part, steps in parts))
        else:
            yield from (part for part, _ in parts)


def network_answers(shared: Shared, context: Context, sequences: Sequences) -> np.ndarray:
    """From the head on the ActionModel, for each step or each sequence: a label's index, or a number."""
    parts = []
    with inference(shared.device):
        for part in features(shared, context, sequences):
            scores = functional.linear(*read_out(context.head, part, shared.action_model.output)).cpu().numpy()
            scores[:, shared.schema.forgotten_labels] = -np.inf
            parts.append(scores[:, 0] if shared.schema.task == "regression" else scores.argmax(1))
    (mean, spread), answers = context.target_scale, np.concatenate(parts)
    return mean + spread * answers if shared.schema.task == "regression" else answers


def answers(shared: Shared, context: Context, sequences: Sequences) -> np.ndarray:
    """Those of the head that has lately done better on rows that it had not learned."""
    head = direct_head_of(shared.schema)
    if head is None or not context.prefers_direct_head:
        return network_answers(shared, context, sequences)
    if context.direct_predictor is None:
        context.direct_predictor = head.predictor(context)
    if context.direct_predictor is None:
        return network_answers(shared, context, sequences)
    with inference(shared.device):
        return context.direct_predictor(mapped(context, sequences))


def targets(shared: Shared, context: Context, sequences: Sequences) -> np.ndarray:
    """`answers` as the labels and numbers that users gave."""
    found = answers(shared, context, sequences)
    return (
        found if shared.schema.task == "regression" else np.array(shared.schema.labels + context.labels, object)[found]
    )
