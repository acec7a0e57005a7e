"""Everything that a model has learned at one moment, and how the next moment follows from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from tddi.data.inputs import Form
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label, Targets
from tddi.data.tokenizer import stable_hash
from tddi.devices import seeded
from tddi.method.context import Context
from tddi.method.discrepancy import Discrepancy
from tddi.method.shared import Schema, Shared
from tddi.method.variant import OwnParts, Update, Variant
from tddi.method.variants import variant_for
from tddi.routing.calibration import Calibration, calibrate
from tddi.routing.pruning import route_pruned
from tddi.routing.result import Routing
from tddi.routing.route import route
from tddi.settings import MAX_CONTEXTS, Settings
from tddi.statistics.moments import standard_scale
from tddi.training.job import Runtime

# A fixed number, so that adding a context costs the same however many there are.
_RIVALS = 8


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model changes by swapping one snapshot for another, so a failed call leaves it as it was."""

    variant: Variant
    contexts: dict[str, Context] = field(default_factory=dict)

    @classmethod
    def pretrained(
        cls, settings: Settings, own: OwnParts, inputs: Sequences, form: Form, targets: Targets, runtime: Runtime
    ) -> Self:
        """With the shared networks trained and frozen, and no context."""
        answers, labels, _ = _encoded(targets, [], None)
        schema, examples = Schema(form, labels, targets.per_sequence, targets.task), Examples(inputs, answers)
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
        return Discrepancy(self.shared, list(self.contexts.values()))

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(
            list(self.contexts.values()), self.shared.settings.false_alarm_rate, self.variant.two_sided_novelty
        )

    def context(self, name: str) -> Context:
        if name not in self.contexts:
            raise ValueError(f"no context is named {name!r}; the model has {list(self.contexts)}")
        return self.contexts[name]

    def column(self, name: str) -> int:
        return list(self.contexts.values()).index(self.context(name))

    def route(self, sequences: Sequences, exact: bool = False) -> Routing:
        return (route if exact else route_pruned)(list(self.contexts), self.discrepancy, self.calibration, sequences)

    def learning(self, name: str, inputs: Sequences, targets: Targets, runtime: Runtime, distinct: bool) -> Self:
        """With a new or a strengthened context; `distinct` says that the other contexts are other domains."""
        if name not in self.contexts and len(self.contexts) >= MAX_CONTEXTS:
            raise ValueError(f"the model has reached the limit of {MAX_CONTEXTS:,} contexts; forget some first")
        variant, old = self.variant, self.contexts.get(name)
        rivals = [context for key, context in self.contexts.items() if key != name][-_RIVALS:] if distinct else []
        answers, labels, target_scale = _encoded(targets, variant.schema.labels, old)
        with seeded(runtime.device, variant.settings.seed, stable_hash(name), old.steps if old else 0) as rng:
            train, held_out = variant.split(Examples(inputs, answers), rng)
            context = variant.fit(Update(name, old, labels, train, held_out, rng, runtime))
            context.target_scale = target_scale
            if held_out is not train:
                if variant.has_unknown:
                    calibrate(self.shared, context, rivals, held_out.inputs)
                variant.absorb(context, held_out)
        # Training cuts long sequences into pieces, which these terms must not take for sequences.
        if of_sequences := [term for term in self.shared.terms if not term.per_step]:
            context.statistics |= variant.statistics(old, inputs, of_sequences)
        context.freeze(runtime.device)
        return replace(self, contexts={**self.contexts, name: context})

    def only(self, name: str) -> Self:
        return replace(self, contexts={name: self.context(name)})

    def without(self, name: str) -> Self:
        gone = self.context(name)
        return replace(self, contexts={key: kept for key, kept in self.contexts.items() if kept is not gone})


def _encoded(
    targets: Targets, shared_labels: list[Label], old: Context | None
) -> tuple[np.ndarray, list[Label], np.ndarray]:
    """Each step's label index or standardised number; and the `labels` and `target_scale` that those refer to."""
    if targets.task == "regression":
        scale = standard_scale(targets.numbers[:, None])[:, 0] if old is None else old.target_scale
        return (targets.numbers - scale[0]) / scale[1], [], scale
    own = [] if old is None else old.labels
    indices, new = targets.among(shared_labels + own) if targets.task else (targets.indices, [])
    return indices, own + new, np.array([0.0, 1.0])
