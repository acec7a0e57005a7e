"""Everything that a model has learned, at one moment."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from tddi.data.sequences import Sequences
from tddi.data.targets import Targets
from tddi.nets.context import Context
from tddi.nets.shared import Shared
from tddi.routing.calibration import Calibration
from tddi.routing.pruning import route
from tddi.routing.result import Routing
from tddi.routing.scorer import Scorer
from tddi.routing.scorers import scorer_for
from tddi.settings import MAX_CONTEXTS
from tddi.training.job import Runtime
from tddi.training.learn import learn

# A fixed number, so that adding a context costs the same however many there are.
_RIVALS = 8


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model changes by swapping one snapshot for another, so a failed call leaves it as it was."""

    shared: Shared
    contexts: dict[str, Context] = field(default_factory=dict)

    @cached_property
    def scorer(self) -> Scorer:
        return scorer_for(self.shared, list(self.contexts.values()))

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.shared, list(self.contexts.values()))

    def context(self, name: str) -> Context:
        if name not in self.contexts:
            raise ValueError(f"no context is named {name!r}; the model has {list(self.contexts)}")
        return self.contexts[name]

    def column(self, name: str) -> int:
        return list(self.contexts.values()).index(self.context(name))

    def learning(self, name: str, inputs: Sequences, targets: Targets, runtime: Runtime, distinct: bool) -> Self:
        """With a new or a strengthened context; `distinct` says that the other contexts are other domains."""
        if name not in self.contexts and len(self.contexts) >= MAX_CONTEXTS:
            raise ValueError(f"the model has reached the limit of {MAX_CONTEXTS:,} contexts; forget some first")
        rivals = [context for key, context in self.contexts.items() if key != name][-_RIVALS:] if distinct else []
        context = learn(self.shared, name, self.contexts.get(name), rivals, inputs, targets, runtime)
        return replace(self, contexts={**self.contexts, name: context})

    def only(self, name: str) -> Self:
        return replace(self, contexts={name: self.context(name)})

    def without(self, name: str) -> Self:
        gone = self.context(name)
        return replace(self, contexts={key: kept for key, kept in self.contexts.items() if kept is not gone})

    def route(self, sequences: Sequences, exact: bool = False) -> Routing:
        return route(list(self.contexts), self.scorer, self.calibration, sequences, exact)
