"""Whether one model's contexts mean the same in another."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import torch

from tddi.encoders import check_identity, identity
from tddi.method.shared import Shared
from tddi.method.terms.bottom_up import NGrams
from tddi.persistence.contents import Contents, term_entries
from tddi.snapshot import Snapshot

_PRETRAIN_ONCE = "pretrain one model, save it, and let each learner start from a copy"


def check(own: Contents, other: Contents, device: torch.device) -> None:
    """Raise `ValueError` unless the model `own`, which is on `device`, can take in the contexts of `other`."""
    if other.inbox.chain or (own.inbox.chain and own.snapshot is None):
        raise ValueError(
            f"{'the other' if other.inbox.chain else 'this'} model has pending observations; flush it first"
        )
    if other.snapshot is None or not other.snapshot.contexts:
        raise ValueError("the other model has no context")
    if other.snapshot.shared.device != torch.empty(0, device=device).device:
        raise ValueError(f"the other model is on {other.snapshot.shared.device}; load it with device='{device}'")
    for (what, mine), (_, theirs) in zip(_facts(own), _facts(other), strict=False):
        if mine != theirs:
            raise ValueError(f"the models differ in their {what}: this one has {mine}, and the other {theirs}")
    _check_encoders(own.own_parts.encoder, other.own_parts.encoder)
    if own.snapshot is not None and not same_pretraining(own.snapshot.shared, other.snapshot.shared):
        _check_pretrained_apart(own.snapshot)


def same_pretraining(own: Shared, other: Shared) -> bool:
    """Whether they have the same networks, with the same labels."""
    if own is other:
        return True
    mine, theirs = ([shared.prototypes, *shared.parameters()] for shared in (own, other))
    same_weights = len(mine) == len(theirs) and all(map(torch.equal, mine, theirs))
    return same_weights and own.schema.labels == other.schema.labels


def _facts(model: Contents) -> Iterator[tuple[str, Any]]:
    """What must be equal, with that of an untrained model first."""
    settings = model.settings
    yield "class", "TDDI" if settings.has_targets else "DomainRouter"
    yield "tokenizer", model.tokenizer
    yield "own parts", model.own_parts.names
    yield "own terms", [(term.name, type(term).__name__) for term in model.own_parts.terms]
    yield from ((name, asdict(settings)[name]) for name in ("preset", "mask_current", "weights"))
    if model.snapshot is None:
        return
    schema = model.snapshot.shared.schema
    yield "inputs", f"vectors of {schema.features}" if schema.features else schema.form
    yield "targets", schema.task and f"{schema.task} per {'sequence' if schema.per_sequence else 'step'}"
    yield "direct head", schema.direct_head and schema.direct_head + " alone" * schema.only_direct_head
    yield "frames of history", schema.lags
    terms = term_entries(model.snapshot)
    yield "terms", list(terms)
    # Pretraining chooses how much its own Center counts.
    yield from ((f"term {name!r}", entry) for name, entry in terms.items() if name != "top_down")


def _check_encoders(own: Any, other: Any) -> None:
    if own is other:
        return
    if (record := identity(other)) is None:
        raise ValueError("the models' encoders cannot be compared on a test sentence; give both the same object")
    try:
        check_identity(record, own)
    except ValueError as error:
        raise ValueError("the models have different encoders, whose vectors cannot be compared") from error


def _check_pretrained_apart(snapshot: Snapshot) -> None:
    shared = snapshot.shared
    if shared.action_model is not None:
        raise ValueError(f"the models' pretraining or its labels differ, and heads depend on both; {_PRETRAIN_ONCE}")
    counts_pairs = "ids" in getattr(shared.term(NGrams.name), "views", ())
    if snapshot.variant.loss_names and shared.schema.form != "vectors" and not counts_pairs:
        raise ValueError(f"the models were pretrained apart, and each context suits its own Center; {_PRETRAIN_ONCE}")
