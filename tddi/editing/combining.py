"""Rename and merge contexts, and take in those of another model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tddi.data.copies import fingerprints_of_all
from tddi.data.targets import Label
from tddi.editing.compatibility import same_pretraining
from tddi.editing.names import referring_to
from tddi.editing.trials import merged_trials
from tddi.method.context import COUNTERS, Context
from tddi.method.variant import Variant
from tddi.routing.corrections import joined_corrections
from tddi.routing.trials import hashes, with_rivals
from tddi.settings import MAX_CONTEXTS
from tddi.snapshot import Snapshot
from tddi.training.job import Runtime


def renamed(snapshot: Snapshot, old: str, new: str) -> Snapshot:
    snapshot.context(old)
    if new != old and new in snapshot.contexts:
        raise ValueError(f"a context is named {new!r} already; merge the two, or choose another name")
    contexts = {new if name == old else name: context for name, context in snapshot.contexts.items()}
    return referring_to(replace(snapshot, contexts=contexts), {old: new})


def merged(snapshot: Snapshot, names: Sequence[str], into: str) -> Snapshot:
    """The merged context takes the place of the oldest of its parts."""
    if not len(names):
        raise ValueError("domains is empty, so there is nothing to merge")
    for name in names:
        snapshot.context(name)
    chosen = {*names, into}
    parts = {name: context for name, context in snapshot.contexts.items() if name in chosen}
    rivals = hashes(snapshot.contexts.keys() - chosen)
    context = _of_parts(snapshot.variant, [(name, with_rivals(part, rivals)) for name, part in parts.items()])
    contexts = dict((into, context) if name in parts else (name, own) for name, own in snapshot.contexts.items())
    return referring_to(replace(snapshot, contexts=contexts), dict.fromkeys(parts, into))


def extended(snapshot: Snapshot, other: Snapshot, runtime: Runtime) -> Snapshot:
    """With the contexts of a compatible snapshot. Its own shared networks serve them all."""
    if same_pretraining(snapshot.shared, other.shared):
        if snapshot.pretrained_on is not None:
            pretrained_on = list(dict.fromkeys(snapshot.pretrained_on + (other.pretrained_on or [])))
            snapshot = replace(snapshot, pretrained_on=pretrained_on)
        return with_contexts(snapshot, other.contexts)
    _check_room(snapshot, other.contexts)
    variant, contexts = snapshot.variant, {}
    for name, context in other.contexts.items():
        contexts[name] = _relabelled(variant, context, other.shared.schema.labels)
        # Merging keeps the networks of the larger part alone.
        if name not in snapshot.contexts or snapshot.contexts[name].steps < context.steps:
            contexts[name] = variant.adopted(name, contexts[name], runtime)
    return with_contexts(snapshot, contexts)


def with_contexts(snapshot: Snapshot, added: Mapping[str, Context]) -> Snapshot:
    """With contexts that suit its shared networks. Those of a name that it has are merged into its own."""
    _check_room(snapshot, added)
    contexts = dict(snapshot.contexts)
    for name, context in added.items():
        contexts[name] = _of_parts(snapshot.variant, [(name, own) for own in (contexts.get(name), context) if own])
    return replace(snapshot, contexts=contexts)


def _check_room(snapshot: Snapshot, added: Mapping[str, Context]) -> None:
    if (count := len(snapshot.contexts.keys() | added.keys())) > MAX_CONTEXTS:
        raise ValueError(f"that would make {count:,} contexts, past the limit of {MAX_CONTEXTS:,}; forget some first")


def _relabelled(variant: Variant, context: Context, shared_labels: list[Label]) -> Context:
    """A context whose only head is direct, and whose own pretraining had these labels."""
    if (head := variant.direct_head) is None:
        return context
    names = shared_labels + context.labels
    learned = sorted(head.labels(context.direct_statistics))
    labels = [names[index] for index in learned if names[index] not in variant.schema.labels]
    places = {label: place for place, label in enumerate(variant.schema.labels + labels)}
    statistics = head.merge({}, context.direct_statistics, [places.get(name, -1) for name in names])
    return replace(context, labels=labels, direct_statistics=statistics)


def _of_parts(variant: Variant, named: list[tuple[str, Context]]) -> Context:
    """One context that has learned what all the parts have. What cannot be added up is the largest part's."""
    if len(named) == 1:
        return named[0][1]
    _check_mergeable(variant, named)
    parts = sorted((part for _, part in named), key=lambda part: -part.steps)
    context, head = replace(parts[0], head_errors=np.zeros(2)), variant.direct_head
    for part in parts[1:]:
        context.labels = list(dict.fromkeys(context.labels + part.labels))
        place_of = {label: place for place, label in enumerate(variant.schema.labels + context.labels)}
        places = [place_of[label] for label in variant.schema.labels + part.labels]
        variant.merge_networks(context, part, places)
        context.statistics = {
            term.name: _arrays(term.merge(context.statistics[term.name], part.statistics[term.name]))
            for term in variant.shared.terms
        }
        if head is not None:
            context.direct_statistics = head.merge(context.direct_statistics, part.direct_statistics, places)
    if head is not None and head.predictor(context) is None:
        raise ValueError(f"{named[0][0]!r} cannot be merged: with so many labels, only a trained head answers")
    for counter in COUNTERS:
        setattr(context, counter, sum(getattr(part, counter) for part in parts))
    context.fingerprints = fingerprints_of_all([part.fingerprints for part in parts], variant.schema.form == "vectors")
    context.corrections = joined_corrections([part.corrections for part in parts])
    context.trials, context.validation = merged_trials(variant.shared, parts, context)
    losses = [part.temperature_losses for part in parts if len(part.temperature_losses)]
    context.temperature_losses = np.array([np.mean(column) for column in zip(*losses, strict=False)])
    context.freeze(variant.shared.device)
    return context


def _check_mergeable(variant: Variant, named: list[tuple[str, Context]]) -> None:
    for name, context in named:
        if context.adaptation is not None:
            raise ValueError(
                f"{name!r} cannot be merged: it was adapted, and reads its inputs through a map of its own"
            )
        if variant.schema.task and not (variant.direct_head and context.direct_statistics):
            raise ValueError(
                f"{name!r} cannot be merged: its head is fitted to a processor of its own, and two of those do not "
                "add up; learn the data under one name instead"
            )


def _arrays(statistics: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.asarray(array) for name, array in statistics.items()}
