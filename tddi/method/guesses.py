"""A context of tokens that began without targets only guesses. When targets come, they overrule the guesses."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from tddi.data.arrays import MIXER, find
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Targets
from tddi.method import prediction
from tddi.method.context import Context
from tddi.method.shared import Shared
from tddi.method.token_processor import TokenProcessor
from tddi.statistics.counts import Counts

# A vocabulary cannot be empty, so a blank one holds a key that no input has.
_NO_TOKEN = np.iinfo(np.int64).min + 1
HEADLESS = {"like": None, "had_targets": False, "family": None, "map": None, "unsettled": None}
_MOST_JUDGED, _LEAST_JUDGED = 20_000, 10
# The share of a token's probability that labels other than its guessed ones keep.
_SLIP = 0.05


def blank_processor(shared: Shared) -> TokenProcessor:
    """One that has seen no token."""
    embedding = shared.prototypes.new_zeros(2, shared.processor.inputs)
    return TokenProcessor(Counts(np.array([_NO_TOKEN]), np.array([[0, 0, 1]])), embedding, deepcopy(shared.processor))


def is_blank(processor: TokenProcessor) -> bool:
    return bool(processor.counts.vocabulary[-1] == _NO_TOKEN)


def resumed(routed: Context, fitted: Context) -> Context:
    """The context `routed`, which had a blank processor, with the networks and statistics of `fitted`."""
    parts = {name: getattr(fitted, name) for name in ("processor", "head", "labels", "statistics", "gradient_steps")}
    return replace(routed, steps=routed.steps + fitted.steps, **parts)


def corrected(shared: Shared, context: Context, inputs: Sequences, targets: Targets) -> Context:
    """Without the guesses that these targets contradict: all of them, if they do no better than a constant.

    `input_map["guessed"]` then lists the tokens that no target has reached yet.
    """
    if not context.has_head or (not context.had_targets and _worthless(shared, context, inputs, targets)):
        bare = replace(context, processor=blank_processor(shared), head=None, labels=[], direct_statistics={})
        return replace(bare, adaptation=dict(HEADLESS), input_map={}, head_errors=np.zeros(2), gradient_steps=0)
    processor, vocabulary = context.processor, context.processor.counts.vocabulary
    guessed = context.input_map.get("guessed", vocabulary[:0] if context.had_targets else vocabulary)
    if targets.task == "classes" and not targets.per_sequence:
        given = Counts.of(Examples(inputs, targets.among(shared.schema.labels + context.labels)[0]))
        kept = np.setdiff1d(vocabulary, np.intersect1d(guessed, _contradicted(processor.counts, given)))
        vocabulary = kept if len(kept) else vocabulary
    bigrams = context.input_map.get("bigrams", processor.bigrams) if shared.schema.spelled else None
    processor = processor.renamed(vocabulary, vocabulary)
    processor.bigrams = bigrams
    input_map = {"guessed": np.setdiff1d(guessed, inputs.values)}
    return replace(context, processor=processor, input_map=input_map)


def _worthless(shared: Shared, context: Context, inputs: Sequences, targets: Targets) -> bool:
    """Whether the context's answers miss the targets by more than the best constant does."""
    numbers = targets.task == "regression"
    examples = Examples(inputs, targets.numbers if numbers else targets.among(shared.schema.labels + context.labels)[0])
    examples = examples.select(inputs.starts < _MOST_JUDGED)
    truth, answers = (
        examples.labels_of(shared.schema.per_sequence),
        prediction.answers(shared, context, examples.inputs),
    )
    if numbers:
        errors, constant = np.square(answers - truth), np.square(truth - truth.mean())
    else:
        errors, constant = answers != truth, truth != np.bincount(truth).argmax()
    return len(truth) >= _LEAST_JUDGED and bool(errors.mean() > constant.mean() > 0)


def _contradicted(guesses: Counts, given: Counts) -> np.ndarray:
    """The tokens whose `given` labels are less likely under their guessed ones than under those of all tokens."""
    token, label, count = guesses.pairs.T
    codes = guesses.vocabulary[token] * MIXER + label
    order = np.argsort(codes)
    shares = np.append((count / guesses.tokens[token])[order], 0)
    given_token, given_label, given_count = given.pairs.T
    guessed = shares[find(codes[order], given.vocabulary[given_token] * MIXER + given_label)]
    usual = np.bincount(given_label, given_count)[given_label] / given.total
    return given.vocabulary[np.bincount(given_token, given_count * np.log(_SLIP + (1 - _SLIP) * guessed / usual)) < 0]
