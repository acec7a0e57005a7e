"""A model as plain data: a JSON-ready manifest, and groups of named tensors."""

from copy import copy
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from tddi.data.sequences import Sequences
from tddi.data.targets import Targets
from tddi.data.tokenizer import Tokenizer
from tddi.discovery.observations import Observations
from tddi.discovery.windows import Inbox, Position
from tddi.encoders import identity
from tddi.method.context import ARRAYS, COUNTERS, Context, group_of
from tddi.method.labels import learned_labels
from tddi.method.memory import Memory
from tddi.method.shared import Schema
from tddi.method.terms.bottom_up import NGrams, Spelling, Unigram
from tddi.method.terms.frames import FrameBottomUp, FrameTopDown, InnovationSize
from tddi.method.terms.profile import EmbeddingProfile, HashedProfile, KernelProfile
from tddi.method.terms.size import SizeCredit
from tddi.method.terms.term import Term
from tddi.method.terms.top_down import TopDown
from tddi.method.variant import OwnParts, Variant
from tddi.method.variants import VARIANTS
from tddi.settings import Settings, Training
from tddi.snapshot import Snapshot

Manifest = dict[str, Any]
Tensors = dict[str, Tensor]

# Saved models name their terms by these keys, so no stored name is ever imported.
_TERMS: dict[str, Any] = {
    term.__name__: term
    for term in (
        TopDown,
        Unigram,
        NGrams,
        Spelling,
        FrameTopDown,
        FrameBottomUp,
        InnovationSize,
        HashedProfile,
        EmbeddingProfile,
        KernelProfile,
        SizeCredit,
    )
}
_OPTIONAL = ("embeddings", "shares")


@dataclass(frozen=True)
class Contents:
    settings: Settings
    tokenizer: Tokenizer
    own_parts: OwnParts
    snapshot: Snapshot | None
    inbox: Inbox


def take_apart(contents: Contents) -> tuple[Manifest, dict[str, Tensors]]:
    manifest: Manifest = {
        "settings": asdict(contents.settings),
        "tokenizer": asdict(contents.tokenizer),
        "own_parts": contents.own_parts.names,
        "own_terms": [term.name for term in contents.own_parts.terms],
        "encoder": None if contents.own_parts.encoder is None else identity(contents.own_parts.encoder),
        "schema": None,
        "contexts": [],
        "stream": asdict(contents.inbox.position),
        "pending": None,
    }
    groups: dict[str, Tensors] = {}
    if (snapshot := contents.snapshot) is not None:
        shared = snapshot.shared
        manifest |= {"variant": snapshot.variant.name, "schema": asdict(shared.schema), "terms": term_entries(snapshot)}
        manifest |= {"sign_weights": snapshot.sign_weights, "pretrained_on": snapshot.pretrained_on}
        untrained = _untrained(snapshot.variant)
        groups["shared"] = {name: tensor for name, tensor in shared.state_dict().items() if name not in untrained}
        for number, (name, context) in enumerate(snapshot.contexts.items()):
            counters = {key: getattr(context, key) for key in COUNTERS}
            manifest["contexts"].append(
                {"name": name, "labels": context.labels, "adaptation": context.adaptation} | counters
            )
            groups[f"context{number}"] = context.tensors()
    if parts := contents.inbox.parts:
        pending = Observations.join(parts)
        inputs, targets = pending.inputs, pending.targets
        groups["pending"] = _arrays(inputs, "values", "lengths") | _arrays(targets, "indices")
        groups["pending"] |= _arrays(pending, "arrivals")
        groups["pending"] |= _arrays(inputs, *(key for key in _OPTIONAL if getattr(inputs, key) is not None))
        manifest["pending"] = {"names": targets.names, "per_sequence": targets.per_sequence, "task": targets.task}
        manifest["pending_words"] = inputs.words and sorted(inputs.words.items())
    return manifest, groups


def term_entries(snapshot: Snapshot) -> dict[str, Manifest]:
    """Each term's type and weights, by its name."""
    own, entries = {term.name for term in snapshot.variant.own.terms}, {}
    for term in snapshot.shared.terms:
        weights = {"weight": term.weight, "novelty_weight": term.novelty_weight}
        entries[term.name] = {"type": type(term).__name__} | (weights if term.name in own else asdict(term))  # type: ignore[call-overload]
    return entries


def settings_in(manifest: Manifest) -> Settings:
    return Settings(**manifest["settings"] | {"training": Training(**manifest["settings"]["training"])})


def rebuild(manifest: Manifest, groups: dict[str, Tensors], own_parts: OwnParts, device: torch.device) -> Contents:
    settings, snapshot = settings_in(manifest), None
    if manifest["schema"] is not None:
        variant = VARIANTS[manifest["variant"]](settings, own_parts, Schema(**manifest["schema"]))
        shared = variant.shared
        shared.terms = [_term(name, entry, own_parts) for name, entry in manifest["terms"].items()]
        shared.center.memory = Memory(settings.width) if group_of(groups["shared"], "center.memory") else None
        shared.load_state_dict(_untrained(variant) | groups["shared"])
        shared.to(device)
        entries = enumerate(manifest["contexts"])
        contexts = {entry["name"]: _context(variant, entry, groups[f"context{number}"]) for number, entry in entries}
        pretrained_on = manifest["pretrained_on"] if "pretrained_on" in manifest else _first_domain(variant, contexts)
        snapshot = Snapshot(variant, contexts, manifest["sign_weights"], pretrained_on)
    return Contents(settings, Tokenizer(**manifest["tokenizer"]), own_parts, snapshot, _inbox(manifest, groups))


def _first_domain(variant: Variant, contexts: dict[str, Context]) -> list[str] | None:
    """Earlier formats do not say what pretraining read. It was the oldest context if that has all of its labels."""
    oldest = list(contexts)[:1]
    lacking = set(range(len(variant.schema.labels))) - learned_labels(variant.shared, map(contexts.__getitem__, oldest))
    return None if lacking else oldest


def _untrained(variant: Variant) -> Tensors:
    """The weights of a Center that no term reads, which are not worth saving."""
    return {} if "center" in variant.loss_names else variant.shared.center.state_dict(prefix="center.")


def _term(name: str, entry: Manifest, own_parts: OwnParts) -> Term:
    fields = {key: value for key, value in entry.items() if key != "type"}
    own = next((copy(term) for term in own_parts.terms if term.name == name), None)
    if own is None:
        return _TERMS[entry["type"]](**fields)
    own.weight, own.novelty_weight = entry["weight"], entry["novelty_weight"]
    return own


def _context(variant: Variant, entry: Manifest, tensors: Tensors) -> Context:
    context = variant.restore(entry["labels"], tensors)
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    context.statistics = {term.name: group_of(arrays, f"terms.{term.name}") for term in variant.shared.terms}
    context.direct_statistics = group_of(arrays, "direct_head")
    context.adaptation, context.input_map = entry.get("adaptation"), group_of(arrays, "input_map")
    context.trials, context.validation = group_of(arrays, "trials"), group_of(arrays, "validation")
    for name, value in (
        {key: entry[key] for key in COUNTERS} | {key: arrays[key] for key in ARRAYS & arrays.keys()}
    ).items():
        setattr(context, name, value)
    context.freeze(variant.shared.device)
    return context


def _inbox(manifest: Manifest, groups: dict[str, Tensors]) -> Inbox:
    inbox = Inbox(Position(**manifest["stream"]))
    if manifest["pending"] is None:
        return inbox
    arrays, words = {name: tensor.numpy() for name, tensor in groups["pending"].items()}, manifest.get("pending_words")
    inputs = Sequences(arrays["values"], arrays["lengths"], words and dict(words), *map(arrays.get, _OPTIONAL))
    return inbox.adding(
        Observations(inputs, Targets(indices=arrays["indices"], **manifest["pending"]), arrays["arrivals"])
    )


def _arrays(owner: object, *names: str) -> Tensors:
    return {name: torch.as_tensor(getattr(owner, name)) for name in names}
