"""What a call of `adapt` asks for, and how it fails."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.context import Context
from tddi.method.variant import Variant
from tddi.training.job import Runtime


class AdaptationError(ValueError):
    """No map makes the inputs about as predictable as a known domain's."""


@dataclass(frozen=True, eq=False)
class Request:
    """Some inputs without targets, for the context `name`.

    Attributes:
        old: That context before, which stays as it is; None for a new one. It has never had targets.
        others: The model's other contexts. `distinct` says that they are known to be other domains.
        sources: The contexts whose heads may answer, by name: the one that the user named, or all that had targets.
        inputs: None of them is empty.
        named: Whether the user named the source, so that pretraining's head may not answer in its place.
    """

    variant: Variant
    name: str
    old: Context | None
    others: Mapping[str, Context]
    distinct: bool
    sources: Mapping[str, Context]
    inputs: Sequences
    rng: np.random.Generator
    runtime: Runtime
    named: bool = False
