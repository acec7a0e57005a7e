"""One call's learning: fit a context, try it on rows that it has not learned yet, and then add those too."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label, Targets
from tddi.data.tokenizer import stable_hash
from tddi.devices import seeded
from tddi.method import prediction
from tddi.method.context import Context
from tddi.method.evidence import count_repetitive
from tddi.method.variant import Update, Variant
from tddi.statistics.moments import standard_scale
from tddi.training.job import Runtime
from tddi.trying import Trier

# Trials need whole sequences, and a split may have cut long ones.
_MOST_PIECES_A_SEQUENCE = 1.1
# In sequences: how much of the heads' record outlasts a call, and how many are enough to compare them.
_RECORD_KEPT, _ENOUGH_TO_COMPARE = 100, 500
# A network can learn its few training rows by heart, so on those it must be better by this share of the targets.
_IN_SAMPLE_HANDICAP = 0.05


def learned(
    variant: Variant,
    name: str,
    old: Context | None,
    others: Mapping[str, Context],
    distinct: bool,
    inputs: Sequences,
    targets: Targets,
    runtime: Runtime,
) -> Context:
    """A new context from these data and, without its data, from `old`, which stays as it is.

    `distinct` says that the `others` are known to be other domains.
    """
    inputs = variant.completed(inputs, old, others.values())
    if old is not None and old.adaptation is not None and targets.task:
        old = variant.corrected(old, inputs.without_empty(), targets)
    answered = old if old and old.has_head else None
    answers, labels, scale = encoded(targets, variant.schema.labels, answered, variant.keeps_target_scale)
    examples = Examples(inputs.without_empty(), answers)
    with seeded(runtime.device, variant.settings.seed, stable_hash(name), old.steps if old else 0) as rng:
        train, held_out = variant.split(examples, rng)
        update = Update(name, old, labels, train, held_out, rng, runtime)
        context = variant.fit(update)
        context.target_scale, context.sequences = scale, context.sequences + len(examples)
        if reach := variant.schema.repeat_reach:
            context.repetitive += count_repetitive(examples.inputs, reach)
        trier = Trier(variant, update, examples, context, others, distinct)
        learning = _Learning(variant, update, context, trier)
        (learning.without_held_out if held_out is train else learning.with_held_out)(examples)
        trier.finish()
    if old is not None:
        context.corrections = old.corrections
    if targets.task and context.adaptation:
        # A context that had no head has borrowed nothing, and is now like any other.
        context.adaptation = context.adaptation | {"had_targets": True} if answered else None
    context.freeze(runtime.device)
    return context


def encoded(
    targets: Targets, shared_labels: list[Label], old: Context | None = None, keep_scale: bool = False
) -> tuple[np.ndarray, list[Label], np.ndarray]:
    """Each step's label index or standardised number; and the `labels` and `target_scale` that those refer to."""
    if targets.task == "regression":
        numbers = targets.numbers
        # Data that outweighs all before it brings its own scale, since the networks will learn mostly from it.
        scale = (
            old.target_scale
            if old and (keep_scale or old.steps > len(numbers))
            else standard_scale(numbers[:, None])[:, 0]
        )
        return (numbers - scale[0]) / scale[1], [], scale
    own = [] if old is None else old.labels
    indices, new = targets.among(shared_labels + own) if targets.task else (targets.indices, [])
    return indices, own + new, np.array([0.0, 1.0])


@dataclass(frozen=True)
class _Learning:
    """What is left to do once the variant has fitted `context` to `update.train`."""

    variant: Variant
    update: Update
    context: Context
    trier: Trier

    def with_held_out(self, examples: Examples) -> None:
        variant, context, train, held_out = self.variant, self.context, self.update.train, self.update.held_out
        pieces = (len(train) + len(held_out)) / len(examples)
        self._add_to_direct_head(self.update.old, train)
        self._compare_heads(context, held_out)
        tried = self.trier.wants_held_out(whole=pieces <= _MOST_PIECES_A_SEQUENCE)
        if tried or pieces == 1:
            variant.add_whole_sequences(context, self.update.old, train.inputs)
        if tried:
            self.trier.try_held_out()
        variant.absorb(context, held_out)
        source, rest = (context, held_out) if pieces == 1 else (self.update.old, examples)
        variant.add_whole_sequences(context, source, rest.inputs)
        self._add_to_direct_head(source, rest)

    def without_held_out(self, examples: Examples) -> None:
        variant, context, old = self.variant, self.context, self.update.old
        variant.add_whole_sequences(context, old, examples.inputs)
        self._add_to_direct_head(old, examples)
        if old is not None and old.direct_statistics:
            self._compare_heads(old, examples)
        else:
            self._compare_heads(context, examples, _IN_SAMPLE_HANDICAP)

    def _add_to_direct_head(self, source: Context | None, examples: Examples) -> None:
        if (head := self.variant.direct_head) is not None:
            statistics = {} if source is None else source.direct_statistics
            inputs = prediction.mapped(self.context, examples.inputs)
            self.context.direct_statistics = head.add(statistics, inputs, self._targets(examples))

    def _compare_heads(self, tried: Context, examples: Examples, handicap: float = 0) -> None:
        """Add the errors of the network's head and of the direct one to their record."""
        variant, context, old = self.variant, self.context, self.update.old
        if variant.direct_head is None or not variant.compares_heads(context):
            context.head_errors = np.zeros(2)
            return
        examples = examples.select(slice(_ENOUGH_TO_COMPARE))
        targets, direct = self._targets(examples), variant.direct_head.predictor(tried)
        if direct is None:
            return
        inputs = examples.inputs
        answers = prediction.network_answers(variant.shared, tried, inputs), direct(prediction.mapped(tried, inputs))
        misses = np.square(np.subtract(answers, targets, dtype=np.float64))
        misses, scale = (misses > 0, 1) if variant.schema.task == "classes" else (misses, targets.var())
        errors = misses.mean(1) + np.array([handicap * scale, 0])
        kept = min(old.sequences, _RECORD_KEPT) * old.steps / context.steps if old else 0
        context.head_errors = (kept * context.head_errors + len(examples) * errors) / (kept + len(examples))

    def _targets(self, examples: Examples) -> np.ndarray:
        targets = examples.labels_of(self.variant.schema.per_sequence)
        mean, spread = self.context.target_scale
        return mean + spread * targets if self.variant.schema.task == "regression" else targets
