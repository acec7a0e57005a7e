"""Remove a context, and everything readable that only it brought."""

from copy import copy, deepcopy
from dataclasses import replace

import numpy as np

from tddi.editing.names import referring_to
from tddi.method.labels import learned_labels
from tddi.snapshot import Snapshot
from tddi.statistics.table import Stored, Table


def forgotten(snapshot: Snapshot, name: str) -> Snapshot:
    gone, rest = snapshot.context(name), referring_to(snapshot.without(name), {name: None})
    if snapshot.pretrained_on is None:
        return rest
    # Pretraining had no data of its own, so what it keeps belongs to the contexts.
    labels = learned_labels(snapshot.shared, [gone]) - learned_labels(snapshot.shared, rest.contexts.values())
    if not (labels or name in snapshot.pretrained_on or len(snapshot.shared.background)):
        return rest
    variant = copy(snapshot.variant)
    shared = variant.shared = deepcopy(snapshot.shared)
    shared.schema = shared.schema.without_labels(labels)
    if name in snapshot.pretrained_on:
        shared.lexicon, shared.reserved, shared.schema = Stored(), Table(), replace(shared.schema, target_scale=None)
    if len(shared.background):
        vocabularies = [own.processor.counts.vocabulary for own in rest.contexts.values()]
        shared.background.keep(np.concatenate([np.zeros(0, np.int64), *vocabularies]))
    return replace(rest, variant=variant)
