"""Which labels contexts have learned."""

from collections.abc import Iterable

import numpy as np

from tddi.method.context import Context
from tddi.method.direct_heads import direct_head_of
from tddi.method.head import RidgeHead
from tddi.method.shared import Shared
from tddi.method.token_processor import TokenProcessor


def learned_labels(shared: Shared, contexts: Iterable[Context]) -> set[int]:
    """The indices of those of pretraining's labels that any of the contexts has had, or has borrowed with a head."""
    found, direct_head = set[int](), direct_head_of(shared.schema)
    for context in (own for own in contexts if own.has_head):
        if isinstance(context.processor, TokenProcessor):
            found.update(np.unique(context.processor.counts.pairs[:, 1]).tolist())
        if isinstance(context.head, RidgeHead):
            found.update(context.head.moments.mean[0, shared.action_model.outputs :].nonzero()[:, 0].tolist())
        if direct_head is not None:
            found.update(direct_head.labels(context.direct_statistics))
    return {place for place in found if place < len(shared.schema.labels)}
