"""Find the rows in the arguments of a call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tddi.data.inputs import Inputs
from tddi.routing.result import Routing

Array = torch.Tensor | np.ndarray


@dataclass(eq=False)
class GroupCaches:
    """The caches of a batch that ran a group an adapter, for the next routed call."""

    caches: dict[str, Any]


def route_call(
    route: Callable[[Inputs], Routing], args: tuple[Any, ...], kwargs: dict[str, Any], route_on: Inputs | None
) -> Routing:
    """Route `route_on`, or else the call's `input_ids` or first argument, under its `attention_mask`."""
    if args and isinstance(args[0], Mapping):
        return route_call(route, (), {**args[0], **kwargs}, route_on)
    named = [value for name, value in kwargs.items() if name != "attention_mask"]
    given: list[Any] = [kwargs.get("input_ids"), *args, kwargs.get("inputs"), *named]
    batch = next((value for value in given if value is not None), None)
    if route_on is None:
        if count_rows(batch) is None:
            raise TypeError(f"the batch must be a tensor, an array or a list, but got {type(batch).__name__}")
        if any(is_cache(value) and not is_empty(value) for value in given):
            raise ValueError("with a cache, the batch holds only the latest steps; pass the prompt as route_on")
        try:
            return route(_unpadded(batch, kwargs.get("attention_mask")))
        except TypeError as error:
            raise TypeError(f"{error}; to route on something other than the batch, pass it as route_on=") from error
    routing = route(route_on)
    if count_rows(batch) not in (None, len(routing.best)):
        raise ValueError(f"route_on has {len(routing.best)} sequences, but the batch has {count_rows(batch)}")
    return routing


def check_router(router: Any) -> None:
    if not callable(getattr(router, "route", None)):
        raise TypeError(f"router must be a DomainRouter or a TDDI, but got {type(router).__name__}")


def count_rows(value: Any) -> int | None:
    """The length of a list, a tuple of strings, or whatever has a shape. Anything else has no rows."""
    if isinstance(shape := getattr(value, "shape", None), tuple):
        return shape[0] if shape else None
    is_texts = isinstance(value, tuple) and all(isinstance(item, str) for item in value)
    return len(value) if is_texts or isinstance(value, list) else None


def is_cache(value: Any) -> bool:
    """Whether this is a Hugging Face cache, or several."""
    return hasattr(value, "get_seq_length") or isinstance(value, GroupCaches)


def is_empty(cache: Any) -> bool:
    if isinstance(cache, GroupCaches):
        return False
    layers = getattr(cache, "layers", None)
    if layers and not any(hasattr(layer, "get_seq_length") for layer in layers):
        return not cache.has_previous_state()  # a recurrent state has no length
    return not cache.get_seq_length()


def take_rows(value: Any, rows: np.ndarray, count: int) -> Any:
    """Those rows of whatever has `count` rows, inside tuples and dicts too. The rest is left whole."""
    if is_cache(value):
        raise ValueError("the rows go to several experts, which cannot share a cache; pass whole sequences")
    if count_rows(value) == count:
        if isinstance(value, list | tuple):
            return type(value)(value[row] for row in rows)
        return getattr(value, "iloc", value)[rows]
    if isinstance(value, Mapping):
        return like(value, {name: take_rows(item, rows, count) for name, item in value.items()})
    if isinstance(value, tuple | list):
        return like(value, [take_rows(item, rows, count) for item in value])
    return value


def like(container: Any, items: Any) -> Any:
    """A container of the same type, named tuples included, with other items."""
    return container._make(items) if hasattr(container, "_make") else type(container)(items)


def _unpadded(batch: Any, mask: Any) -> Inputs:
    if isinstance(batch, torch.Tensor):
        batch = (batch.float() if batch.is_floating_point() else batch).numpy(force=True)
    if mask is None:
        is_table = isinstance(batch, np.ndarray) and batch.ndim == 2 and batch.dtype.kind == "f"
        return batch[:, None] if is_table else batch
    batch, mask = np.asarray(batch), torch.as_tensor(mask).bool().numpy(force=True)
    if mask.ndim != 2 or mask.shape != batch.shape[:2]:
        raise ValueError(
            f"attention_mask has the shape {list(mask.shape)}, not the batch's {list(batch.shape[:2])}; "
            "pass the sequences as route_on"
        )
    return [sequence[kept] for sequence, kept in zip(batch, mask, strict=True)]
