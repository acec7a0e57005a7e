"""Heads that read the inputs directly, from statistics that add up.

A head on the ActionModel is only as good as the data of pretraining, and gradient steps learn little from one row at a
time. These heads depend on neither. Each reads one context's statistics alone, so other contexts never change it.
"""

from tddi.method.direct_heads.base import DirectHead
from tddi.method.direct_heads.of_sequences import SignalClassifier, SignalRegressor, TokenClassifier, TokenRegressor
from tddi.method.direct_heads.of_steps import Tagger, TokenMeans
from tddi.method.shared import Schema

_BY_NAME: dict[str, type[DirectHead]] = {
    head.__name__: head
    for head in (SignalClassifier, SignalRegressor, TokenClassifier, TokenRegressor, Tagger, TokenMeans)
}


def direct_head_of(schema: Schema) -> DirectHead | None:
    return _BY_NAME[schema.direct_head](schema) if schema.direct_head else None
