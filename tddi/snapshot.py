"""Everything that a model has learned, at one moment."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from tddi.nets.context import Context
from tddi.nets.shared import Shared
from tddi.routing.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model changes by swapping one snapshot for another, so a failed call leaves it as it was."""

    shared: Shared
    contexts: dict[str, Context] = field(default_factory=dict)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.shared, list(self.contexts.values()))

    def context(self, name: str) -> Context:
        if name not in self.contexts:
            raise ValueError(f"no context is named {name!r}; the model has {list(self.contexts)}")
        return self.contexts[name]

    def column(self, name: str) -> int:
        return list(self.contexts.values()).index(self.context(name))

    def adding(self, name: str, context: Context) -> Self:
        return replace(self, contexts={**self.contexts, name: context})

    def without(self, name: str) -> Self:
        gone = self.context(name)
        return replace(self, contexts={key: kept for key, kept in self.contexts.items() if kept is not gone})
