"""Take gradient steps on a context over tokens, while a held-out part improves."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.arrays import distinct
from tddi.data.sequences import Examples
from tddi.nets.shared import Shared
from tddi.nets.token_context import TokenContext
from tddi.nets.windows import take
from tddi.training.balance import balanced
from tddi.training.batches import Batches, label_shares
from tddi.training.job import Job, Runtime
from tddi.training.objective import TokenObjective
from tddi.training.run import run

_LEAST_STEPS, _LEAST_BATCH, _MOST_EPOCHS = 60, 128, 10
# In nats a step: less is not worth a head or more training.
_LEAST_GAIN = 0.005
_MOST_NEW_LABEL_SHARE = 0.2
_SMALL_UPDATE, _RARE_LABELS = 0.25, 0.01
_LEAST_SAY = 0.04
# By whether labels belong to sequences: only then can the old ones be kept in balance.
_SAY_OF_NEW_LABELS = {False: 0.15, True: 1.0}
_JITTER = 0.5


@dataclass(frozen=True)
class _Plan:
    batch_size: int
    rate: float
    embedding_rate: float
    check_every: int
    patience: int


_HEAD_ONLY = _Plan(batch_size=512, rate=0.3, embedding_rate=0, check_every=8, patience=1)
_FROM_LEAST_SQUARES = _Plan(batch_size=512, rate=1, embedding_rate=8, check_every=20, patience=3)
_FROM_SCRATCH = _Plan(batch_size=1024, rate=3, embedding_rate=4, check_every=50, patience=3)


def refine(
    shared: Shared,
    context: TokenContext,
    name: str,
    train: Examples,
    held_out: Examples,
    rng: np.random.Generator,
    runtime: Runtime,
) -> None:
    training, calibrated, schema = shared.parts.settings.training, shared.parts.calibrated, shared.schema
    classes = schema.task == "classes"
    new_share = float(np.mean(train.labels >= len(schema.labels))) if classes else 1.0
    familiar, plan = new_share < _MOST_NEW_LABEL_SHARE, _plan(shared, context, train, new_share)
    if plan is None:
        return
    if not familiar and not context.steps_trained:
        _make_room_for_new_labels(shared, context, train)
    tokens, checked, guesses = as_tokens(context, train, held_out)
    if classes and schema.per_sequence and context.steps_trained:
        tokens, checked = (balanced(part, context.counts, rng) for part in (tokens, checked))
    # A sampled softmax never lowers the labels that are absent, and new labels must outbid them.
    shares = label_shares(tokens, 0, schema.per_sequence) if familiar else None
    size = min(training.batch_size, plan.batch_size, max(_LEAST_BATCH, tokens.size))
    # Beside spelling, and with no task to learn, more steps do not route any better.
    epochs = 0 if schema.spelled and schema.task is None else _MOST_EPOCHS
    steps = min(training.learn_steps, max(_LEAST_STEPS, epochs * tokens.size // size))
    rare, seed = context.counts.tokens if calibrated else None, int(rng.integers(2**63))
    context.requires_grad_(False)
    job = Job(
        name,
        TokenObjective(shared, context, ["task"] if plan is _HEAD_ONLY else ["task", "center"], shares, guesses),
        parameters=[parameter for parameter in _trained(shared, context, plan) if parameter.numel()],
        modes=[] if plan is _HEAD_ONLY else [context.processor],
        batches=Batches(tokens, rare, size, steps, seed, guessed=guesses is not None),
        held_out=checked,
        learning_rate=training.learning_rate * plan.rate,
        embedding_rate=plan.embedding_rate,
        check_every=plan.check_every,
        patience=plan.patience,
        least_gain=_LEAST_GAIN,
        first_step=context.steps_trained,
    )
    context.steps_trained += 1 + run(job, replace(runtime, devices=1))


def _plan(shared: Shared, context: TokenContext, train: Examples, new_share: float) -> _Plan | None:
    """None where the closed form has taken an update in, and gradient steps could only do harm."""
    if not shared.parts.calibrated:
        return _FROM_SCRATCH
    if new_share < _MOST_NEW_LABEL_SHARE and shared.schema.labels_fix_states and context.head is not None:
        slight = train.size < _SMALL_UPDATE * context.steps and new_share < _RARE_LABELS
        return None if context.steps_trained and slight else _HEAD_ONLY
    # An update gets as much say as it has data, or a few sentences would undo what thousands taught.
    least_say = _SAY_OF_NEW_LABELS[shared.schema.per_sequence] * _brings_labels(shared, context, train)
    say = min(1, max(2 * train.size / context.steps, least_say))
    return None if say < _LEAST_SAY else replace(_FROM_LEAST_SQUARES, rate=_FROM_LEAST_SQUARES.rate * say)


def _trained(shared: Shared, context: TokenContext, plan: _Plan) -> list[nn.Parameter]:
    if not shared.parts.calibrated:
        return [context.embedding, *context.processor.parameters(), *([context.head.rows] if context.head else [])]
    return list((context.head if plan is _HEAD_ONLY and context.head else context).parameters())


def _make_room_for_new_labels(shared: Shared, context: TokenContext, train: Examples) -> None:
    schema = shared.schema
    if schema.task == "classes" and context.head is not None:
        context.head.favour(label_shares(train, len(context.head.bias), schema.per_sequence), shared.output)
    if not (schema.task == "classes" and schema.grams) and (shared.parts.calibrated or context.head is not None):
        # Tokens without a prototype all start alike, and no gradient would tell them apart.
        context.embedding.data[:-1] += _JITTER * torch.randn_like(context.embedding[:-1])


def _brings_labels(shared: Shared, context: TokenContext, train: Examples) -> bool:
    """Whether these examples are the first with some label that pretraining never saw either."""
    if not context.labels:
        return False
    _, label, count = context.counts.pairs.T
    own = np.unique(train.labels[train.labels >= len(shared.schema.labels)])
    return bool(np.any(np.bincount(train.labels)[own] == np.bincount(label, count)[own]))


def as_tokens(context: TokenContext, train: Examples, held_out: Examples) -> tuple[Examples, Examples, Tensor | None]:
    """Both parts as rows of the embedding; and a guess for each known word as if unseen, then for each unseen one."""
    tokens = Examples(train.inputs.holding(context.tokens(train.inputs.values)), train.labels)
    checked, unseen = context.guessed(held_out.inputs)
    if context.guesser is None or unseen is None:
        return tokens, Examples(checked, held_out.labels), None
    token, label, _ = context.counts.pairs.T
    prototypes, known = context.guesser.prototypes, len(context.counts.vocabulary)
    sums = prototypes.new_zeros(known, prototypes.shape[1])
    sums.index_add_(0, torch.as_tensor(token, device=sums.device), take(prototypes, label))
    keys, guesses = distinct(train.inputs.values)[0], torch.zeros_like(sums)
    rows = context.tokens(keys)
    guesses[rows] = context.guesser(train.inputs.spell(keys), keys, (take(sums, rows), np.bincount(token)[rows]))
    checked = checked.holding(checked.values + known * (checked.values > known))
    return tokens, Examples(checked, held_out.labels), torch.cat([guesses, unseen])
