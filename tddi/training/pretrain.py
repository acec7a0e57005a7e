"""Train Center and ActionModel, with a processor whose embedding is then dropped."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.counts import Counts
from tddi.data.inputs import Form, Targets
from tddi.data.sequences import Examples, Sequences
from tddi.nets.context import Context
from tddi.nets.memory import Memory
from tddi.nets.parts import Parts
from tddi.nets.shared import Schema, Shared
from tddi.nets.windows import take
from tddi.training.batches import Batches, as_tokens, fingerprints, hold_out, label_shares
from tddi.training.job import Job, Runtime, seeded
from tddi.training.objective import Objective, Term

_LEAST_POSSIBLE_TOKENS = {"ids": 4096, "text": 100_000}
_HELD_OUT_STEPS = 4096
_LEAST_STEPS, _LEAST_BATCH = 100, 256
_CHECKS = 8
_EMBEDDING_RATE = {"default": 30, "paper": 5}
_FINE_TUNING_SHARE = 0.25
_FIXED_STATES_VARIANCE = 0.01
_CHUNK = 65_536


def pretrain(parts: Parts, inputs: Sequences, form: Form, targets: Targets, runtime: Runtime) -> Shared:
    """The shared networks, trained and frozen."""
    examples = Examples(inputs, targets.indices)
    counts = Counts.of(examples)
    possible_tokens = max(_LEAST_POSSIBLE_TOKENS[form], len(counts.vocabulary))
    with seeded(runtime.device, parts.settings.seed) as rng:
        train, held_out = hold_out(examples, _HELD_OUT_STEPS, rng)
        background = Counts.of(train)
        shares = background.probabilities(possible_tokens)
        reserved = np.setdiff1d(fingerprints(held_out.inputs), fingerprints(train.inputs))
        schema = Schema(
            form,
            targets.names,
            targets.per_sequence,
            possible_tokens,
            float(shares[-1]),
            len(reserved) / (len(train) + len(held_out)),
        )
        shared = Shared(parts, schema)
        shared.background.fill(background.vocabulary, shares[:-1])
        shared.reserved.fill(reserved, np.ones(len(reserved)))

        embedding = torch.randn(len(counts.vocabulary) + 1, parts.embedding_size)
        context = Context(counts, embedding, shared.processor)
        train, held_out = as_tokens(train, context), as_tokens(held_out, context)
        frequencies = label_shares(examples, len(schema.labels), schema.per_sequence)
        _train(shared, context, train, held_out, frequencies, rng, runtime)
        _summarise(shared, context, train.inputs)
    return shared.to(runtime.device)


def _train(
    shared: Shared,
    context: Context,
    train: Examples,
    held_out: Examples,
    shares: np.ndarray,
    rng: np.random.Generator,
    runtime: Runtime,
) -> None:
    training, calibrated = shared.parts.settings.training, shared.parts.calibrated
    nn.init.normal_(shared.output.weight, std=0.02)
    shared.output.bias.data = torch.tensor(np.log(shares), dtype=torch.float32)

    budget = training.pretrain_epochs * train.size
    size = min(training.batch_size, max(_LEAST_BATCH, int(budget / training.pretrain_steps) // 64 * 64))
    steps = min(training.pretrain_steps, max(_LEAST_STEPS, int(budget / size)))
    terms: list[Term] = ["task", "center"] if calibrated else ["task", "center", "amplitude"]
    objective = Objective(shared, context, terms, shares)
    job = Job(
        "pretrain",
        objective,
        parameters=list(objective.parameters()),
        modes=[objective],
        batches=Batches(train, context.counts.tokens if calibrated else None, size, steps, int(rng.integers(2**63))),
        held_out=held_out,
        learning_rate=training.learning_rate,
        embedding_rate=_EMBEDDING_RATE[shared.parts.settings.preset],
        check_every=-(-steps // _CHECKS),
        patience=_CHECKS,
    )
    job.run(runtime)
    if not calibrated:
        replace(
            job,
            name="fine_tune_center",
            objective=Objective(shared, context, ["center"]),
            parameters=list(shared.center.parameters()),
            modes=[shared.center],
            batches=replace(job.batches, count=1 + int(_FINE_TUNING_SHARE * steps), seed=job.batches.seed + 1),
        ).run(runtime)


@torch.no_grad()
def _summarise(shared: Shared, context: Context, tokens: Sequences) -> None:
    """Keep what later contexts need of pretraining's data: a prototype per label, and Center's table."""
    token, label, count = context.counts.pairs.T
    embeddings, weights = take(context.embedding, token), context.embedding.new_tensor(count)[:, None]
    totals = context.embedding.new_tensor(np.bincount(label, count, len(shared.prototypes)).clip(min=1))
    shared.prototypes.index_add_(0, torch.as_tensor(label, device=shared.device), weights * embeddings)
    shared.prototypes /= totals[:, None]

    def spread(centres: Tensor) -> float:
        return float((weights * (embeddings - centres).square()).sum())

    mean = (weights * embeddings).sum(0) / weights.sum()
    if spread(take(shared.prototypes, label)) >= _FIXED_STATES_VARIANCE * spread(mean):
        return
    shared.schema = replace(shared.schema, labels_fix_states=True)
    if shared.parts.remembers:
        shared.memory = memory = Memory(shared.parts.settings.width).to(shared.device)
        chunks = np.array_split(np.arange(tokens.size), 1 + tokens.size // _CHUNK)
        codes = np.concatenate([memory.codes(context(tokens, steps)) for steps in chunks])
        memory.fit(tokens.holding(codes))
