"""Make a context over tokens from counts, which add up, and then refine it."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data import spelling
from tddi.data.arrays import MIXER, find
from tddi.data.counts import Counts
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label
from tddi.nets.grams import Reading, cost_table
from tddi.nets.guesser import Guesser
from tddi.nets.least_squares import least_squares
from tddi.nets.shared import Shared
from tddi.nets.token_context import Head, TokenContext
from tddi.nets.windows import take
from tddi.routing.answers import best_targets
from tddi.training.batches import hold_out, hold_out_reserved
from tddi.training.job import Runtime
from tddi.training.refine import refine

_CHECKED_STEPS = 2048
_CALIBRATION_STEPS, _CALIBRATION_RUN = 16_384, 16


def split(shared: Shared, examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
    most_steps, run = (_CALIBRATION_STEPS, _CALIBRATION_RUN) if shared.parts.calibrated else (_CHECKED_STEPS, 1)
    return hold_out_reserved(examples, shared) or hold_out(examples, most_steps, rng, run)


def fit(
    shared: Shared,
    name: str,
    old: TokenContext | None,
    labels: list[Label],
    train: Examples,
    held_out: Examples,
    rng: np.random.Generator,
    runtime: Runtime,
) -> TokenContext:
    context = _start(shared, old, labels, train).to(runtime.device)
    # Only gradient steps skip what is known; leaving it out of the counts would bias them.
    lessons = _mistakes(shared, old, train) if old is not None and shared.parts.settings.skip_known else train
    if len(lessons):
        checked = held_out if held_out is train else held_out.select(held_out.inputs.starts < _CHECKED_STEPS)
        refine(shared, context, name, lessons, checked, rng, runtime)
    if context.head is not None and not context.labels and not context.head.bias.any():
        context.head = None
    return context


def absorb(shared: Shared, context: TokenContext, examples: Examples) -> None:
    """Add examples to the counts of a context that is not in a model yet."""
    before, counts = context.counts, context.counts + Counts.of(examples)
    # The paper's processors learn by gradient alone.
    prototypes = shared.prototypes_with(context.labels) if shared.parts.calibrated else shared.prototypes[:0]
    learned = context.embedding.detach() - least_squares(before, prototypes)
    rows = np.append(context.tokens(counts.vocabulary), len(before.vocabulary))
    context.counts, context.embedding = counts, nn.Parameter(least_squares(counts, prototypes) + take(learned, rows))
    _count_the_rest(shared, context, examples, before, prototypes)


def _start(shared: Shared, old: TokenContext | None, labels: list[Label], train: Examples) -> TokenContext:
    head = Head(shared.output, len(labels)) if labels or (shared.parts.calibrated and shared.schema.task) else None
    if old is not None:
        context = TokenContext(old.counts, old.embedding.detach().clone(), deepcopy(old.processor), labels, head)
        context.steps_trained, context.grams, context.guesser = old.steps_trained, old.grams, old.guesser
        absorb(shared, context, train)
        if head is not None and old.head is not None:
            for new, learned in zip(head.parameters(), old.head.parameters(), strict=True):
                new.data[: len(learned)] = learned
        return context
    counts = Counts.of(train)
    if not shared.parts.calibrated:
        embedding = torch.randn(len(counts.vocabulary) + 1, shared.parts.embedding_size)
        return TokenContext(counts, embedding, shared.new_processor(), labels, head)
    prototypes = shared.prototypes_with(labels)
    context = TokenContext(counts, least_squares(counts, prototypes), deepcopy(shared.processor), labels, head)
    _count_the_rest(shared, context, train, None, prototypes)
    return context


def _count_the_rest(
    shared: Shared, context: TokenContext, examples: Examples, before: Counts | None, prototypes: Tensor
) -> None:
    """Bring the bottom-up term and the guesser up to `context.counts`, which were `before` without `examples`."""
    schema = shared.schema
    if not schema.grams:
        background = shared.background.get(context.counts.vocabulary)
        context.background_weight = context.counts.background_weight(background, schema.possible_tokens)
        return
    context.grams = Reading.of(examples.inputs, schema.spelled).tallies(context.grams)
    context.gram_keys, context.gram_costs = cost_table(context.grams)
    if schema.spelled and schema.task == "classes":
        teach_guesser(context, examples.inputs, before, prototypes)


def teach_guesser(context: TokenContext, text: Sequences, before: Counts | None, prototypes: Tensor) -> None:
    """Unseen words are like rare ones, so a word counts once with each label, however frequent it is."""
    keys, labels = _pairs(context.counts)
    if before is not None:
        known = np.sort(np.dot([MIXER, 1], _pairs(before)))
        new = find(known, keys * MIXER + labels) == len(known)
        keys, labels = keys[new], labels[new]
    clues = spelling.clues(text.spell(keys), keys)
    counts = Counts.tally(clues.ravel(), labels.repeat(clues.shape[1]))
    context.guesser = Guesser(counts if context.guesser is None else context.guesser.counts + counts, prototypes)


def _pairs(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    return counts.vocabulary[counts.pairs[:, 0]], counts.pairs[:, 1]


def _mistakes(shared: Shared, context: TokenContext, examples: Examples) -> Examples:
    """The sequences of which a context gets some label wrong."""
    guesses, inputs = best_targets(shared, context, examples.inputs), examples.inputs
    per_step = guesses[inputs.rows] if shared.schema.per_sequence else guesses
    return examples.select(inputs.sums(per_step != examples.labels) > 0)
