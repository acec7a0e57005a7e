"""The head that an adapted signal borrows: copies of its sources' statistics, under one list of labels."""

from collections.abc import Mapping

import numpy as np

from tddi.method.context import Context, Statistics
from tddi.method.head import RidgeHead
from tddi.method.variant import Variant


def lend_heads(variant: Variant, context: Context, sources: Mapping[str, Context], closest: str) -> list[str]:
    """Give `context` its heads, and return the names of the sources whose head answers.

    The direct head is pooled over all sources. The head on the ActionModel is that of the closest one, because each
    reads features of frames in its own scale.
    """
    nearest, shared_labels = sources[closest], variant.schema.labels
    context.labels = list(dict.fromkeys(label for own in (nearest, *sources.values()) for label in own.labels))
    context.target_scale, context.head_errors = nearest.target_scale.copy(), nearest.head_errors.copy()
    context.processor.first_scale = None
    if isinstance(nearest.head, RidgeHead):
        context.head = RidgeHead(nearest.head.moments.padded(size=len(context.labels) - len(nearest.labels)))
        context.processor.first_scale = nearest.processor.first_scale.copy()
    if (head := variant.direct_head) is None:
        return [closest]
    places = {label: place for place, label in enumerate(shared_labels + context.labels)}
    statistics: Statistics = {}
    for source in sources.values():
        renumbered = [places[label] for label in shared_labels + source.labels]
        statistics = head.merge(statistics, source.direct_statistics, renumbered)
    context.direct_statistics = {name: np.array(array) for name, array in statistics.items()}
    return list(sources) if context.prefers_direct_head else [closest]
