"""Everything that a model has learned at one moment, and how the next moment follows from it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

from tddi.adaptation.adapt import adapted
from tddi.adaptation.request import Request
from tddi.data.inputs import Form
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Targets
from tddi.data.tokenizer import stable_hash
from tddi.devices import seeded
from tddi.learning import encoded, learned
from tddi.method.context import Context
from tddi.method.discrepancy import Discrepancy
from tddi.method.shared import Schema, Shared
from tddi.method.variant import OwnParts, Variant
from tddi.method.variants import variant_for
from tddi.routing.calibration import Calibration
from tddi.routing.corrections import Corrections, corrections_with
from tddi.routing.pruning import route_pruned
from tddi.routing.result import Routing
from tddi.routing.route import Judge, route
from tddi.routing.trials import hashes, with_rivals
from tddi.routing.validation import sign_weights, validated
from tddi.settings import MAX_CONTEXTS, Settings
from tddi.training.job import Runtime

_CHOICES_KEPT = 64


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model changes by swapping one snapshot for another, so a failed call leaves it as it was.

    Attributes:
        pretrained_on: The contexts whose data pretraining read; None if it had data of its own.
    """

    variant: Variant
    contexts: dict[str, Context] = field(default_factory=dict)
    sign_weights: dict[str, float] = field(default_factory=dict)
    pretrained_on: list[str] | None = None
    left_out: Sequence[Context] = ()

    @classmethod
    def pretrained(
        cls, settings: Settings, own: OwnParts, inputs: Sequences, form: Form, targets: Targets, runtime: Runtime
    ) -> Self:
        """With the shared networks trained and frozen, and no context."""
        answers, labels, scale = encoded(targets, [])
        schema = Schema(form, labels, targets.per_sequence, targets.task, target_scale=scale.tolist())
        examples = Examples(inputs.without_empty(), answers)
        with seeded(runtime.device, settings.seed) as rng:
            variant = variant_for(settings, form).pretrained(settings, own, schema, examples, rng, runtime)
            # Weights that start at zero would have hidden a part that mixes rows.
            variant.shared.to(runtime.device).check_parts()
        return cls(variant)

    @property
    def shared(self) -> Shared:
        return self.variant.shared

    @cached_property
    def discrepancy(self) -> Discrepancy:
        return Discrepancy(self.shared, list(self.contexts.values()), self.calibration.weights)

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.variant, list(self.contexts.values()), self.sign_weights, self.left_out)

    def context(self, name: str) -> Context:
        if name not in self.contexts:
            raise ValueError(f"no context is named {name!r}; the model has {list(self.contexts)}")
        return self.contexts[name]

    def column(self, name: str) -> int:
        return list(self.contexts.values()).index(self.context(name))

    def judge(self, false_alarm_rate: float = Settings.false_alarm_rate) -> Judge:
        return Judge(list(self.contexts), self.discrepancy, self.calibration, false_alarm_rate)

    def route(self, sequences: Sequences, exact: bool = False, rate: float = Settings.false_alarm_rate) -> Routing:
        return self._corrections.applied((route if exact else route_pruned)(self.judge(rate), sequences), sequences)

    @cached_property
    def _corrections(self) -> Corrections:
        return Corrections(list(self.contexts.values()))

    def learning(self, name: str, inputs: Sequences, targets: Targets, runtime: Runtime, distinct: bool) -> Self:
        """With a new or a strengthened context; `distinct` says that the other contexts are other domains."""
        context = learned(
            self.variant, name, self.contexts.get(name), self._others(name), distinct, inputs, targets, runtime
        )
        return replace(self, contexts={**self.contexts, name: context})

    def correcting(self, name: str, inputs: Sequences) -> Self:
        """With a few inputs, which the context has just learned, noted as its corrections."""
        context = replace(self.contexts[name])
        context.corrections = corrections_with(context, self.contexts.values(), inputs.without_empty())
        return replace(self, contexts={**self.contexts, name: context})

    def adapting(
        self, name: str, inputs: Sequences, like: str | None, runtime: Runtime, distinct: bool, or_headless: bool
    ) -> Self:
        """With a context that has learned from inputs alone. With `or_headless`, one that only routes will do."""
        old, others = self.contexts.get(name), self._others(name)
        if old is not None and old.had_targets:
            raise ValueError(f"the context {name!r} has learned with targets; adapt under a new name, or call learn")
        if like is not None and (like == name or not self.context(like).has_head):
            raise ValueError(f"like must name another context that has a head, but got {like!r}")
        sources = {like: others[like]} if like else {key: own for key, own in others.items() if own.had_targets}
        with seeded(runtime.device, self.variant.settings.seed, stable_hash(name), old.steps if old else 0) as rng:
            inputs = inputs.without_empty()
            request = Request(self.variant, name, old, others, distinct, sources, inputs, rng, runtime, bool(like))
            context = adapted(request, or_headless)
        context.freeze(runtime.device)
        return replace(self, contexts={**self.contexts, name: context})

    def _others(self, name: str) -> dict[str, Context]:
        if name not in self.contexts and len(self.contexts) >= MAX_CONTEXTS:
            raise ValueError(f"the model has reached the limit of {MAX_CONTEXTS:,} contexts; forget some first")
        return {key: context for key, context in self.contexts.items() if key != name}

    def calibrated(self, inputs: Sequences, domains: list[str], unknown: Sequences | None) -> Self:
        if not self.variant.sign_rules:
            raise ValueError(f'the {self.variant.name} preset has no "unknown" and no temperature to calibrate')
        for name in dict.fromkeys(domains):
            self.context(name)
        checked = replace(self, contexts=validated(self.discrepancy, self.contexts, inputs, domains), sign_weights={})
        if unknown is None:
            return checked
        return replace(checked, sign_weights=sign_weights(self.discrepancy, checked.calibration, unknown))

    def only(self, name: str) -> Self:
        return replace(self, contexts={name: self.context(name)})

    def without(self, name: str) -> Self:
        gone = self.context(name)
        return self._keeping([key for key, own in self.contexts.items() if own is not gone])

    def among(self, names: Collection[str] | None) -> Self:
        """With only these contexts. Solving their read-out takes time, so the latest choices are kept."""
        if names is None:
            return self
        if isinstance(names, str):
            raise TypeError("among is one string, not a collection; put it in a list: [name]")
        if not (chosen := frozenset(names)):
            raise ValueError("among is empty, so no context could win")
        return self if chosen == self.contexts.keys() else self._choices(chosen)

    @cached_property
    def _choices(self) -> Callable[[frozenset[str]], Self]:
        return lru_cache(_CHOICES_KEPT)(self._choice)

    def _choice(self, names: frozenset[str]) -> Self:
        return replace(self._keeping(names), left_out=[own for name, own in self.contexts.items() if name not in names])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_choices"}

    def _keeping(self, names: Collection[str]) -> Self:
        kept = {name: self.context(name) for name in sorted(names, key=str)}
        rivals = hashes(kept)
        return replace(self, contexts={name: with_rivals(kept[name], rivals) for name in self.contexts if name in kept})
