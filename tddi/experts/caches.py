"""Keep what a model computed under one adapter from being used under another."""

from collections.abc import Mapping
from typing import Any

import torch

from tddi.experts.batches import is_cache, is_empty

# The names under which Hugging Face models take and return their caches.
CACHES = ("past_key_values", "cache_params", "mems", "state")
_MARK = "_tddi_adapters"


def mark_caches(adapters: list[str], kwargs: Mapping[str, Any], output: Any) -> None:
    """Note the rows' adapters on the caches that a call filled or returned. A copy keeps the note."""
    values = [*_caches_in(kwargs), *_caches_in(output)]
    if isinstance(output, Mapping) and output.get("encoder_last_hidden_state") is not None:
        values.append(output["encoder_last_hidden_state"])
    for value in values:
        setattr(value, _MARK, adapters)


def check_caches(adapters: list[str], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
    for cache in (*_caches_in(args), *_caches_in(kwargs)):
        if not (is_cache(cache) and is_empty(cache)):
            _check("the cache", getattr(cache, _MARK, None), adapters)
    encoded = kwargs.get("encoder_outputs")
    if encoded is not None and hasattr(encoded[0], _MARK):
        _check("encoder_outputs", getattr(encoded[0], _MARK), adapters)


def _check(subject: str, made_under: list[str] | None, adapters: list[str]) -> None:
    if made_under is None:
        raise ValueError(f"{subject} was not made by a routed call, so its adapters are unknown; pass whole sequences")
    # The cache of one adapter may have been repeated or cut to another number of rows.
    if made_under != adapters and len({*made_under, *adapters}) > 1:
        raise ValueError(
            f"{subject} was made under the adapters {made_under}, but the rows now need {adapters}; "
            "pass whole sequences without it, or keep route_on as it was"
        )


def _caches_in(values: Any) -> list[Any]:
    """A cache that is a list of tensors is known by its first."""
    if not isinstance(values, Mapping):
        return [value for value in values if is_cache(value)] if isinstance(values, tuple) else []
    named = [values.get(name) for name in CACHES]
    firsts = [value[0] for value in named if isinstance(value, tuple | list) and value]
    return [*filter(is_cache, values.values()), *(first for first in firsts if isinstance(first, torch.Tensor))]
