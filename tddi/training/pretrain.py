"""Train Center and ActionModel, with a processor that is then dropped."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.counts import Counts
from tddi.data.inputs import Form
from tddi.data.moments import standard_scale
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Targets
from tddi.nets.least_squares import least_squares
from tddi.nets.memory import Memory
from tddi.nets.mixture import standardised
from tddi.nets.parts import OwnParts, Parts, assemble
from tddi.nets.shared import Schema, Shared
from tddi.nets.token_context import TokenContext
from tddi.nets.windows import take
from tddi.routing.vector_scorer import VectorScorer
from tddi.settings import Settings
from tddi.training.batches import Batches, fingerprints, hold_out, label_shares
from tddi.training.job import Job, Runtime, seeded
from tddi.training.learn import encoded
from tddi.training.objective import Objective, Term, TokenObjective, VectorObjective
from tddi.training.refine import as_tokens
from tddi.training.regimes import usual_lags
from tddi.training.run import run
from tddi.training.token_contexts import teach_guesser
from tddi.training.vector_contexts import router_of

_LEAST_POSSIBLE_TOKENS = {"ids": 4096, "text": 100_000}
_HELD_OUT_STEPS = 4096
_LEAST_STEPS, _LEAST_BATCH = 100, 256
_CHECKS = 8
_EMBEDDING_RATE = {"default": 30, "paper": 5, "from prototypes": 3}
_FINE_TUNING_SHARE = 0.25
_FIXED_STATES_VARIANCE = 0.01
_CHUNK = 65_536
_MOST_VECTOR_STEPS = 200_000
# In tokens. Beside spelling, and with no task to learn, more does not route any better.
_TEXT_FOR_A_ROUTER = 20_000


def pretrain(
    settings: Settings, own: OwnParts, inputs: Sequences, form: Form, targets: Targets, runtime: Runtime
) -> Shared:
    """The shared networks, trained and frozen."""
    answers, labels, _ = encoded(targets, [])
    schema = Schema(form, labels, targets.per_sequence, task=targets.task)
    parts = assemble(settings, own, inputs.values.shape[1] if form == "vectors" else None)
    with seeded(runtime.device, settings.seed) as rng:
        train = _on_vectors if form == "vectors" else _on_tokens
        return train(parts, schema, Examples(inputs, answers), rng, runtime).to(runtime.device)


def _on_tokens(parts: Parts, schema: Schema, examples: Examples, rng: np.random.Generator, runtime: Runtime) -> Shared:
    # In cloze, Center and its table know word order better than any one context could.
    grams = parts.calibrated and not parts.settings.mask_current
    spelled = grams and examples.inputs.words is not None
    if spelled and schema.task is None and examples.size > _TEXT_FOR_A_ROUTER:
        examples = hold_out(examples, _TEXT_FOR_A_ROUTER, rng, share=1)[1]
    counts = Counts.of(examples)
    possible_tokens = max(_LEAST_POSSIBLE_TOKENS[schema.form], len(counts.vocabulary))
    train, held_out = hold_out(examples, _HELD_OUT_STEPS, rng)
    background = Counts.of(train)
    shares = background.probabilities(possible_tokens)
    reserved = np.setdiff1d(fingerprints(held_out.inputs), fingerprints(train.inputs))
    schema = replace(
        schema,
        possible_tokens=possible_tokens,
        unseen_share=float(shares[-1]),
        reserved_share=len(reserved) / (len(train) + len(held_out)),
        grams=grams,
        spelled=spelled,
    )
    shared = Shared(parts, schema)
    if not grams:
        shared.background.fill(background.vocabulary, shares[:-1])
    shared.reserved.fill(reserved, np.ones(len(reserved)))

    if grams and schema.task == "classes":
        # As later contexts will, so that the networks learn to read mixtures of prototypes.
        counts, prototypes = background, shared.random_prototypes(schema.labels)
        context = TokenContext(counts, least_squares(counts, prototypes), shared.processor, [])
        if schema.spelled:
            teach_guesser(context, train.inputs, None, prototypes)
        embedding_rate = _EMBEDDING_RATE["from prototypes"]
    else:
        embedding = torch.randn(len(counts.vocabulary) + 1, parts.embedding_size)
        context, embedding_rate = (
            TokenContext(counts, embedding, shared.processor, []),
            _EMBEDDING_RATE[parts.settings.preset],
        )
    train, held_out, guesses = as_tokens(context, train, held_out)
    terms: list[Term] = ["task", "center"] if parts.calibrated else ["task", "center", "amplitude"]
    objective = TokenObjective(shared, context, terms, _start_output(shared, examples), guesses)
    job = _job(objective, train, held_out, rng)
    rare = counts.tokens if parts.calibrated else None
    batches = replace(job.batches, token_counts=rare, guessed=guesses is not None)
    job = replace(job, batches=batches, embedding_rate=embedding_rate)
    run(job, runtime)
    if not parts.calibrated:
        fine_tuning = replace(
            job,
            name="fine_tune_center",
            objective=TokenObjective(shared, context, ["center"]),
            parameters=list(shared.center.parameters()),
            modes=[shared.center],
            batches=replace(batches, count=1 + int(_FINE_TUNING_SHARE * len(batches)), seed=batches.seed + 1),
        )
        run(fine_tuning, runtime)
    if schema.task == "classes":
        _summarise(shared, context, train.inputs)
    return shared


def _on_vectors(parts: Parts, schema: Schema, examples: Examples, rng: np.random.Generator, runtime: Runtime) -> Shared:
    spread, lags = standard_scale(examples.inputs.values)[1].tolist(), usual_lags(examples.inputs)
    one_step = bool(examples.inputs.lengths.max() == 1)
    shared = Shared(parts, replace(schema, lags=lags, spread=spread, one_step=one_step)).to(runtime.device)
    _start_output(shared, examples)
    train, held_out = hold_out(examples, _HELD_OUT_STEPS, rng)
    train = train.select(train.inputs.starts < _MOST_VECTOR_STEPS)
    context = router_of(shared, train.inputs, rng)
    scorer = VectorScorer(shared, [context])

    def processed(part: Examples) -> Examples:
        frames = standardised(part.inputs.values, context.scale, runtime.device)
        steps = torch.stack([frames, scorer.process(part.inputs, np.arange(part.size))[0][:, 0]], 1)
        return Examples(part.inputs.holding(steps.cpu().numpy()), part.labels)

    run(_job(VectorObjective(shared, ["task", "center"]), processed(train), processed(held_out), rng), runtime)
    return shared


def _start_output(shared: Shared, examples: Examples) -> np.ndarray | None:
    """Start the output layer at the labels' frequencies, and return those."""
    nn.init.normal_(shared.output.weight, std=0.02)
    if shared.schema.task != "classes":
        return None
    shares = label_shares(examples, len(shared.schema.labels), shared.schema.per_sequence)
    shared.output.bias.data = shared.output.bias.new_tensor(np.log(shares))
    return shares


def _job(objective: Objective, train: Examples, held_out: Examples, rng: np.random.Generator) -> Job:
    training = objective.shared.parts.settings.training
    budget = training.pretrain_epochs * train.size
    size = min(training.batch_size, max(_LEAST_BATCH, int(budget / training.pretrain_steps) // 64 * 64))
    steps = min(training.pretrain_steps, max(_LEAST_STEPS, int(budget / size)))
    return Job(
        "pretrain",
        objective,
        parameters=list(objective.parameters()),
        modes=[objective],
        batches=Batches(train, None, size, steps, int(rng.integers(2**63))),
        held_out=held_out,
        learning_rate=training.learning_rate,
        embedding_rate=0,
        check_every=-(-steps // _CHECKS),
        patience=_CHECKS,
    )


@torch.no_grad()
def _summarise(shared: Shared, context: TokenContext, tokens: Sequences) -> None:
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
