"""Take gradient steps on a context over tokens, while a held-out part improves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from tddi.data.sequences import Examples
from tddi.method.context import Context
from tddi.method.head import AdapterHead
from tddi.method.shared import Schema
from tddi.method.variant import Update
from tddi.training.balance import balanced
from tddi.training.batches import Batches, label_shares
from tddi.training.job import Job

if TYPE_CHECKING:
    from tddi.method.tokens import Tokens

_LEAST_STEPS, _LEAST_BATCH, _MOST_EPOCHS, _CHECKED_STEPS = 60, 128, 10, 2048
# In nats a step: less is not worth a head or more training.
_LEAST_GAIN = 0.005
_MOST_NEW_LABEL_SHARE = 0.2
_SMALL_UPDATE, _RARE_LABELS = 0.25, 0.01
_LEAST_RATE = 0.04
# By whether labels belong to sequences: only then can the old ones be kept in balance.
_RATE_FOR_NEW_LABELS = {False: 0.15, True: 1.0}
_JITTER = 0.5


@dataclass(frozen=True)
class Plan:
    """How a context trains. `rate` is a factor on the learning rate, and `embedding_rate` a further one."""

    batch_size: int
    rate: float
    embedding_rate: float
    check_every: int
    patience: int
    head_only: bool = False


_HEAD_ONLY = Plan(batch_size=512, rate=0.3, embedding_rate=0, check_every=8, patience=1, head_only=True)
_FROM_LEAST_SQUARES = Plan(batch_size=512, rate=1, embedding_rate=8, check_every=20, patience=3)


def plan(schema: Schema, context: Context, train: Examples) -> Plan | None:
    """None where the closed form has taken an update in, and gradient steps could only do harm."""
    if schema.direct_head and context.sequences and train.size < _LEAST_BATCH and context.prefers_direct_head:
        return None
    new_share = _new_label_share(schema, train)
    if new_share < _MOST_NEW_LABEL_SHARE and schema.labels_fix_states and context.head is not None:
        slight = train.size < _SMALL_UPDATE * context.steps and new_share < _RARE_LABELS
        return None if context.gradient_steps and slight else _HEAD_ONLY
    # The rate follows the update's share of the data, or a few sentences would undo what thousands taught.
    least = _RATE_FOR_NEW_LABELS[schema.per_sequence] * _brings_labels(schema, context, train)
    rate = min(1, max(2 * train.size / context.steps, least))
    return None if rate < _LEAST_RATE else replace(_FROM_LEAST_SQUARES, rate=rate)


def refine(variant: Tokens, context: Context, update: Update) -> None:
    schema, training, processor, train = variant.schema, variant.settings.training, context.processor, update.train
    familiar, chosen = _new_label_share(schema, train) < _MOST_NEW_LABEL_SHARE, variant.plan(context, train)
    if chosen is None:
        return
    if not familiar and not context.gradient_steps:
        _make_room_for_new_labels(variant, context, train)
    held_out = update.held_out
    held_out = held_out if held_out is train else held_out.select(held_out.inputs.starts < _CHECKED_STEPS)
    rows, checked, estimates = processor.training_rows(train, held_out)
    if schema.task == "classes" and schema.per_sequence and context.gradient_steps:
        rows, checked = (balanced(part, processor.counts, update.rng) for part in (rows, checked))
    # A sampled softmax never lowers the labels that are absent, and new labels must outbid them.
    shares = label_shares(rows, 0, schema.per_sequence) if familiar else None
    size = min(training.batch_size, chosen.batch_size, max(_LEAST_BATCH, rows.size))
    # Beside spelling, and with no task to learn, more steps do not route any better.
    epochs = 0 if schema.spelled and schema.task is None else _MOST_EPOCHS
    steps = min(training.learn_steps, max(_LEAST_STEPS, epochs * rows.size // size))
    rare, seed = processor.counts.tokens if variant.hides_rare_tokens else None, int(update.rng.integers(2**63))
    losses = ["task"] if chosen.head_only else variant.loss_names
    modules = [context.head] if chosen.head_only and context.head else variant.trained_modules(context)
    job = Job(
        f"context/{update.name}",
        variant.objective(variant.shared, losses, update.runtime.loss, shares).reading(context, estimates),
        modules,
        variant.parameter_groups(
            modules, training.learning_rate * chosen.rate, processor.embedding, chosen.embedding_rate
        ),
        Batches(rows, rare, size, steps, seed, has_estimates=estimates is not None),
        checked,
        chosen.check_every,
        chosen.patience,
        least_gain=_LEAST_GAIN,
        first_step=context.gradient_steps,
    )
    context.gradient_steps += 1 + replace(update.runtime, devices=1).train(job)


def _new_label_share(schema: Schema, train: Examples) -> float:
    """The share of steps whose target has no prototype from pretraining."""
    return float(np.mean(train.labels >= len(schema.labels))) if schema.task == "classes" else 1.0


def _make_room_for_new_labels(variant: Tokens, context: Context, train: Examples) -> None:
    schema, head, embedding = variant.schema, context.head, context.processor.embedding
    if schema.task == "classes" and isinstance(head, AdapterHead):
        head.favour(label_shares(train, len(head.bias), schema.per_sequence), variant.shared.action_model.output)
    if variant.lacks_prototypes(context):
        # No gradient would tell tokens apart that all start alike.
        embedding.data[:-1] += _JITTER * torch.randn_like(embedding[:-1])


def _brings_labels(schema: Schema, context: Context, train: Examples) -> bool:
    """Whether these examples are the first with some label that pretraining never saw either."""
    if not context.labels:
        return False
    _, label, count = context.processor.counts.pairs.T
    own = np.unique(train.labels[train.labels >= len(schema.labels)])
    return bool(np.any(np.bincount(train.labels)[own] == np.bincount(label, count)[own]))
