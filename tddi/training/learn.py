"""Train one context under the frozen shared networks."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from tddi.data.counts import Counts
from tddi.data.inputs import Label, Targets
from tddi.data.sequences import Examples, Sequences
from tddi.data.tokenizer import stable_hash
from tddi.nets.context import Context, Head
from tddi.nets.shared import Shared
from tddi.routing.answers import best_labels
from tddi.routing.calibration import calibrate
from tddi.training.batches import Batches, as_tokens, hold_out, hold_out_reserved, label_shares
from tddi.training.job import Job, Runtime, seeded
from tddi.training.least_squares import least_squares, refitted
from tddi.training.objective import Objective

_CHECKED_STEPS = 2048
_CALIBRATION_STEPS, _CALIBRATION_RUN = 16_384, 16
_LEAST_STEPS, _MOST_EPOCHS = 60, 10
# In nats a step: less is not worth a head or more training.
_LEAST_GAIN = 0.005
_MOST_NEW_LABEL_SHARE = 0.2
_SMALL_UPDATE, _RARE_LABELS = 0.25, 0.01
_JITTER = 0.5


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
    shared: Shared,
    name: str,
    old: Context | None,
    rivals: Sequence[Context],
    inputs: Sequences,
    targets: Targets,
    runtime: Runtime,
) -> Context:
    """A new context from these data and, without its data, from `old`, which is left as it is.

    Its confidence is calibrated against `rivals`.
    """
    settings, calibrated = shared.parts.settings, shared.parts.calibrated
    old_labels = [] if old is None else old.labels
    indices, new_labels = targets.among(shared.schema.labels + old_labels)
    with seeded(runtime.device, settings.seed, stable_hash(name), 0 if old is None else old.counts.total) as rng:
        most_steps, run = (_CALIBRATION_STEPS, _CALIBRATION_RUN) if calibrated else (_CHECKED_STEPS, 1)
        examples = Examples(inputs, indices)
        train, held_out = hold_out_reserved(examples, shared) or hold_out(examples, most_steps, rng, run)
        context = _start(shared, old, Counts.of(train), old_labels + new_labels).to(runtime.device)
        # Only gradient steps skip what is known; leaving it out of the counts would bias them.
        lessons = _mistakes(shared, old, train) if old is not None and settings.skip_known else train
        if len(lessons):
            checked = held_out if held_out is train else held_out.select(held_out.inputs.starts < _CHECKED_STEPS)
            _refine(shared, context, f"context/{name}", lessons, checked, rng, runtime)
        if context.head is not None and not context.labels and not context.head.bias.any():
            context.head = None
        if held_out is not train:
            if calibrated:
                calibrate(shared, context.eval(), rivals, held_out.inputs)
            _absorb(shared, context, Counts.of(held_out))
    return context.requires_grad_(False).eval()


def _mistakes(shared: Shared, context: Context, examples: Examples) -> Examples:
    """The sequences of which a context gets some label wrong."""
    guesses, inputs = best_labels(shared, context, examples.inputs), examples.inputs
    per_step = guesses[inputs.rows] if shared.schema.per_sequence else guesses
    return examples.select(inputs.sums(per_step != examples.labels) > 0)


def _start(shared: Shared, old: Context | None, counts: Counts, labels: list[Label]) -> Context:
    head = Head(shared.output, labels) if labels or shared.parts.calibrated else None
    if old is not None:
        context = Context(old.counts, old.embedding.detach().clone(), deepcopy(old.processor), head)
        context.steps_trained = old.steps_trained
        context.held_out_scores, context.temperature_losses = old.held_out_scores, old.temperature_losses
        _absorb(shared, context, counts)
        if head is not None and old.head is not None:
            for new, learned in zip(head.parameters(), old.head.parameters(), strict=True):
                new.data[: len(learned)] = learned
        return context
    if shared.parts.calibrated:
        context = Context(counts, least_squares(counts, shared.prototypes), deepcopy(shared.processor), head)
        _weigh_background(shared, context)
        return context
    embedding = torch.randn(len(counts.vocabulary) + 1, shared.parts.embedding_size)
    return Context(counts, embedding, shared.new_processor(), head)


def _weigh_background(shared: Shared, context: Context) -> None:
    background = shared.background_shares(context.counts.vocabulary)
    context.background_weight = context.counts.background_weight(background, shared.schema.possible_tokens)


def _absorb(shared: Shared, context: Context, counts: Counts) -> None:
    """Add counts to a context that is not in a model yet."""
    counts = context.counts + counts
    # The paper's processors learn by gradient alone.
    prototypes = shared.prototypes if shared.parts.calibrated else shared.prototypes[:0]
    context.embedding = nn.Parameter(refitted(context, counts, prototypes))
    context.counts = counts
    _weigh_background(shared, context)


def _refine(
    shared: Shared,
    context: Context,
    name: str,
    train: Examples,
    held_out: Examples,
    rng: np.random.Generator,
    runtime: Runtime,
) -> None:
    """Take gradient steps while the held-out part improves."""
    training, calibrated = shared.parts.settings.training, shared.parts.calibrated
    new_share = np.mean(train.labels >= len(shared.schema.labels))
    familiar = new_share < _MOST_NEW_LABEL_SHARE
    if not calibrated:
        plan, parameters = _FROM_SCRATCH, [context.embedding, *context.processor.parameters()]
        parameters += [] if context.head is None else [context.head.rows]
    elif familiar and shared.schema.labels_fix_states and context.head is not None:
        plan, parameters = _HEAD_ONLY, list(context.head.parameters())
        if context.steps_trained and train.size < _SMALL_UPDATE * context.counts.total and new_share < _RARE_LABELS:
            return  # the closed form has taken the update in, and the head has seen more than this
    else:
        plan, parameters = _FROM_LEAST_SQUARES, list(context.parameters())
    # A sampled softmax never lowers the labels that are absent, and new labels must outbid them.
    shares = label_shares(train, 0, shared.schema.per_sequence) if familiar else None
    if not familiar and context.head is not None and not context.steps_trained:
        context.head.favour(label_shares(train, len(context.head.bias), shared.schema.per_sequence), shared.output)
        # Tokens without a prototype all start alike, and no gradient would tell them apart.
        context.embedding.data[:-1] += _JITTER * torch.randn_like(context.embedding[:-1])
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
    ).run(replace(runtime, devices=1))
