"""A model as plain data: a JSON-ready manifest, and groups of named tensors."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from tddi.contexts.observations import Observations
from tddi.contexts.windows import Inbox, Position
from tddi.data.counts import Counts
from tddi.data.moments import Moments
from tddi.data.sequences import Sequences
from tddi.data.targets import Targets
from tddi.data.tokenizer import Tokenizer
from tddi.nets.context import Context
from tddi.nets.guesser import Guesser
from tddi.nets.parts import OwnParts, assemble
from tddi.nets.shared import Schema, Shared
from tddi.nets.token_context import Head, TokenContext
from tddi.nets.vector_context import VectorContext
from tddi.settings import Settings, Training
from tddi.snapshot import Snapshot

Manifest = dict[str, Any]
Tensors = dict[str, Tensor]

_ARRAYS = ("held_out_scores", "temperature_losses", "target_scale", "gram_keys", "gram_costs")
_NUMBERS = ("steps_trained", "background_weight", "steps_seen")


@dataclass(frozen=True)
class Stored:
    settings: Settings
    tokenizer: Tokenizer
    own_parts: OwnParts
    snapshot: Snapshot | None
    inbox: Inbox


def describe(stored: Stored) -> tuple[Manifest, dict[str, Tensors]]:
    manifest: Manifest = {
        "settings": asdict(stored.settings),
        "tokenizer": asdict(stored.tokenizer),
        "own_parts": stored.own_parts.names,
        "schema": None,
        "contexts": [],
        "stream": asdict(stored.inbox.position),
        "pending": None,
    }
    groups: dict[str, Tensors] = {}
    if (snapshot := stored.snapshot) is not None:
        manifest["schema"], groups["shared"] = asdict(snapshot.shared.schema), snapshot.shared.state_dict()
        for number, (name, context) in enumerate(snapshot.contexts.items()):
            numbers = {key: getattr(context, key) for key in _NUMBERS if hasattr(context, key)}
            manifest["contexts"].append({"name": name, "labels": context.labels} | numbers)
            groups[f"context{number}"] = tensors_of(context)
    if parts := stored.inbox.parts:
        pending = Observations.join(parts)
        inputs, targets = pending.inputs, pending.targets
        groups["pending"] = _arrays(inputs, "values", "lengths") | _arrays(targets, "indices")
        groups["pending"] |= _arrays(pending, "arrivals")
        manifest["pending"] = {"names": targets.names, "per_sequence": targets.per_sequence, "task": targets.task}
        manifest["pending_words"] = inputs.words and sorted(inputs.words.items())
    return manifest, groups


def tensors_of(context: Context) -> Tensors:
    tensors = context.state_dict() | _arrays(context, *(key for key in _ARRAYS if hasattr(context, key)))
    if isinstance(context, VectorContext):
        tensors |= _arrays(context, "scale") | _within("windows", vars(context.windows))
        tensors |= _within("lessons", vars(context.lessons) if context.lessons else {})
    if isinstance(context, TokenContext):
        tensors |= _arrays(context.counts, "vocabulary", "pairs")
        tensors |= _within("grams", {view: torch.as_tensor(tally) for view, tally in context.grams.items()})
        tensors |= _within("clues", _arrays(context.guesser.counts, "vocabulary", "pairs") if context.guesser else {})
    return tensors


def settings_in(manifest: Manifest) -> Settings:
    return Settings(**manifest["settings"] | {"training": Training(**manifest["settings"]["training"])})


def rebuild(manifest: Manifest, groups: dict[str, Tensors], own_parts: OwnParts, device: torch.device) -> Stored:
    settings, snapshot = settings_in(manifest), None
    if manifest["schema"] is not None:
        schema = Schema(**manifest["schema"])
        shared = Shared(assemble(settings, own_parts, schema.features), schema)
        shared.load_state_dict(groups["shared"])
        shared.requires_grad_(False).eval().to(device)
        entries = enumerate(manifest["contexts"])
        contexts = {entry["name"]: _context(shared, entry, groups[f"context{number}"]) for number, entry in entries}
        snapshot = Snapshot(shared, contexts)
    return Stored(settings, Tokenizer(**manifest["tokenizer"]), own_parts, snapshot, _inbox(manifest, groups))


def _context(shared: Shared, entry: Manifest, tensors: Tensors) -> Context:
    arrays = {key: tensors.pop(key).numpy() for key in _ARRAYS if key in tensors}
    context = (_vector_context if shared.schema.form == "vectors" else _token_context)(shared, entry["labels"], tensors)
    context.load_state_dict(tensors)
    for key, value in (arrays | {key: entry[key] for key in _NUMBERS if key in entry}).items():
        setattr(context, key, value)
    return context.requires_grad_(False).eval().to(shared.device)


def _vector_context(shared: Shared, labels: list[Any], tensors: Tensors) -> Context:
    windows, lessons = (_taken(tensors, name, shared.device) for name in ("windows", "lessons"))
    context = VectorContext(shared.schema, tensors.pop("scale").numpy(), Moments(**windows), labels, 0)
    context.lessons = Moments(**lessons) if lessons else None
    return context


def _token_context(shared: Shared, labels: list[Any], tensors: Tensors) -> Context:
    counts = Counts(tensors.pop("vocabulary").numpy(), tensors.pop("pairs").numpy())
    head = Head(shared.output, len(labels)) if "head.bias" in tensors else None
    context = TokenContext(counts, torch.empty_like(tensors["embedding"]), shared.new_processor(), labels, head)
    context.grams = {view: tally.numpy() for view, tally in _taken(tensors, "grams").items()}
    if clues := _taken(tensors, "clues"):
        counts = Counts(clues["vocabulary"].numpy(), clues["pairs"].numpy())
        context.guesser = Guesser(counts, shared.prototypes_with(labels))
    return context


def _inbox(manifest: Manifest, groups: dict[str, Tensors]) -> Inbox:
    inbox = Inbox(Position(**manifest["stream"]))
    if manifest["pending"] is None:
        return inbox
    arrays, words = {name: tensor.numpy() for name, tensor in groups["pending"].items()}, manifest.get("pending_words")
    inputs = Sequences(arrays["values"], arrays["lengths"], words and dict(words))
    return inbox.adding(
        Observations(inputs, Targets(indices=arrays["indices"], **manifest["pending"]), arrays["arrivals"])
    )


def _arrays(owner: object, *names: str) -> Tensors:
    return {name: torch.as_tensor(getattr(owner, name)) for name in names}


def _within(group: str, tensors: Tensors) -> Tensors:
    return {f"{group}.{name}": tensor for name, tensor in tensors.items()}


def _taken(tensors: Tensors, group: str, device: torch.device | str = "cpu") -> Tensors:
    """What `_within` put there, removed."""
    keys = [key for key in tensors if key.startswith(f"{group}.")]
    return {key.removeprefix(f"{group}."): tensors.pop(key).to(device) for key in keys}
