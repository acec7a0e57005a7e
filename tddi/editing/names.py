"""The places where a snapshot refers to a context by its name."""

from collections.abc import Mapping
from dataclasses import replace

from tddi.method.context import Context
from tddi.routing.trials import with_names
from tddi.snapshot import Snapshot


def referring_to(snapshot: Snapshot, names: Mapping[str, str | None]) -> Snapshot:
    """With every mention of some contexts under their new names. None stands for a forgotten context."""
    rivals = {old: new for old, new in names.items() if new is not None}
    contexts = {
        name: _with_sources(with_names(context, rivals) if rivals else context, names)
        for name, context in snapshot.contexts.items()
    }
    pretrained_on = snapshot.pretrained_on and [new for old in snapshot.pretrained_on if (new := names.get(old, old))]
    return replace(snapshot, contexts=contexts, pretrained_on=pretrained_on)


def _with_sources(context: Context, names: Mapping[str, str | None]) -> Context:
    found = context.adaptation
    if found is None or names.keys().isdisjoint(found["like"] or ()):
        return context
    like = [names.get(name, name) for name in found["like"]]
    # Only a map of tokens names its source, and it has one.
    title = "a forgotten context" if like[0] is None else repr(like[0])
    words = found["map"] and found["map"].replace(f"those of {found['like'][0]!r}", f"those of {title}")
    return replace(context, adaptation=found | {"like": list(dict.fromkeys(like)), "map": words})
