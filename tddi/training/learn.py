"""Train one context under the frozen shared networks."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from tddi.data.counts import Counts
from tddi.data.inputs import Label, Targets
from tddi.data.sequences import Examples, Sequences
from tddi.data.tokenizer import stable_hash
from tddi.nets.context import Context, Head
from tddi.nets.shared import Shared
from tddi.training.batches import Batches, as_tokens, hold_out, label_shares
from tddi.training.job import Job, Runtime, seeded
from tddi.training.least_squares import least_squares, refitted
from tddi.training.objective import Objective

_HELD_OUT_STEPS = 2048
_LEAST_STEPS, _MOST_EPOCHS = 60, 10
# In nats a step: less is not worth a head or more training.
_LEAST_GAIN = 0.005
_MOST_NEW_LABEL_SHARE = 0.2


@dataclass(frozen=True)
class _Plan:
    batch_size: int
    rate: float
    embedding_rate: float
    check_every: int
    patience: int


_HEAD_ONLY = _Plan(batch_size=512, rate=0.3, embedding_rate=0, check_every=8, patience=1)
_FROM_LEAST_SQUARES = _Plan(batch_size=512, rate=0.3, embedding_rate=30, check_every=20, patience=3)
_FROM_SCRATCH = _Plan(batch_size=1024, rate=3, embedding_rate=4, check_every=50, patience=3)


def learn(
    shared: Shared, name: str, old: Context | None, inputs: Sequences, targets: Targets, runtime: Runtime
) -> Context:
    """A new context from these data and, without its data, from `old`, which is left as it is."""
    old_labels = [] if old is None else old.labels
    indices, new_labels = targets.among(shared.schema.labels + old_labels)
    examples = Examples(inputs, indices)
    seed = shared.parts.settings.seed, stable_hash(name), 0 if old is None else old.counts.total
    with seeded(runtime.device, *seed) as rng:
        train, held_out = hold_out(examples, _HELD_OUT_STEPS, rng)
        context = _start(shared, old, Counts.of(train), old_labels + new_labels).to(runtime.device)
        _refine(shared, context, f"context/{name}", train, held_out, rng, runtime)
        if held_out is not train:
            _absorb(shared, context, Counts.of(held_out))
    background = shared.background_shares(context.counts.vocabulary)
    context.background_weight = context.counts.background_weight(background, shared.schema.possible_tokens)
    return context.requires_grad_(False).eval()


def _start(shared: Shared, old: Context | None, counts: Counts, labels: list[Label]) -> Context:
    head = Head(shared.output, labels) if labels or shared.parts.calibrated else None
    if old is not None:
        context = Context(old.counts, old.embedding.detach().clone(), deepcopy(old.processor), head)
        context.steps_trained = old.steps_trained
        _absorb(shared, context, counts)
        if head is not None and old.head is not None:
            for new, learned in zip(head.parameters(), old.head.parameters(), strict=True):
                new.data[: len(learned)] = learned
        return context
    if shared.parts.calibrated:
        return Context(counts, least_squares(counts, shared.prototypes), deepcopy(shared.processor), head)
    embedding = torch.randn(len(counts.vocabulary) + 1, shared.parts.embedding_size)
    return Context(counts, embedding, shared.new_processor(), head)


def _absorb(shared: Shared, context: Context, counts: Counts) -> None:
    """Add counts to a context that is not in a model yet."""
    counts = context.counts + counts
    # The paper's processors learn by gradient alone.
    prototypes = shared.prototypes if shared.parts.calibrated else shared.prototypes[:0]
    context.embedding = nn.Parameter(refitted(context, counts, prototypes))
    context.counts = counts


def _refine(
    shared: Shared,
    context: Context,
    name: str,
    train: Examples,
    held_out: Examples,
    rng: np.random.Generator,
    runtime: Runtime,
) -> None:
    """Take gradient steps while the held-out part improves, and drop a head that gained nothing."""
    training, calibrated = shared.parts.settings.training, shared.parts.calibrated
    familiar = np.mean(train.labels >= len(shared.schema.labels)) < _MOST_NEW_LABEL_SHARE
    if not calibrated:
        plan, parameters = _FROM_SCRATCH, [context.embedding, *context.processor.parameters()]
        parameters += [] if context.head is None else [context.head.rows]
    elif familiar and shared.schema.labels_fix_states and context.head is not None:
        plan, parameters = _HEAD_ONLY, list(context.head.parameters())
    else:
        plan, parameters = _FROM_LEAST_SQUARES, list(context.parameters())
    # A sampled softmax never lowers the labels that are absent, and new labels must outbid them.
    shares = label_shares(train, 0, shared.schema.per_sequence) if familiar else None
    if not familiar and context.head is not None and not context.steps_trained:
        context.head.favour(label_shares(train, len(context.head.bias), shared.schema.per_sequence), shared.output)
    size = min(training.batch_size, plan.batch_size)
    steps = min(training.learn_steps, max(_LEAST_STEPS, _MOST_EPOCHS * train.size // size))
    rare = context.counts.tokens if calibrated else None
    context.requires_grad_(False)
    context.steps_trained += 1 + Job(
        name,
        Objective(shared, context, ["task"] if plan is _HEAD_ONLY else ["task", "center"], shares),
        parameters=[parameter for parameter in parameters if parameter.numel()],
        modes=[] if plan is _HEAD_ONLY else [context.processor],
        batches=Batches(as_tokens(train, context), rare, size, steps, int(rng.integers(2**63))),
        held_out=as_tokens(held_out, context),
        learning_rate=training.learning_rate * plan.rate,
        embedding_rate=plan.embedding_rate,
        check_every=plan.check_every,
        patience=plan.patience,
        least_gain=_LEAST_GAIN,
        first_step=context.steps_trained,
    ).run(runtime)
    if context.head is not None and not context.labels and not context.head.bias.any():
        context.head = None
