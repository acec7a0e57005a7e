"""Put the experts' outputs back together, in the order of the batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np
import torch

from tddi.experts.batches import Array, count_rows, is_cache, like


@dataclass(frozen=True, eq=False)
class Share:
    """The rows that one expert gets, and its weight in each. The fallback has no domain."""

    domain: str | None
    rows: np.ndarray
    weights: np.ndarray


class Joiner:
    """Joins outputs that have one structure, given in the order of `shares`. `labels` counts each row's."""

    def __init__(self, shares: list[Share], count: int, labels: torch.Tensor | None = None) -> None:
        self.shares, self.count = shares, count
        # Of the outputs end to end: the row and weight of each, and where each row's best is.
        self.rows = np.concatenate([share.rows for share in shares])
        self.weights = np.concatenate([share.weights for share in shares])
        order = np.lexsort((-self.weights, self.rows))
        self.best = order[np.searchsorted(self.rows[order], np.arange(count))]
        self.labels = labels

    def join(self, parts: list[Any], path: str = "output") -> Any:
        first = parts[0]
        # A cache only makes sense to the expert that filled it.
        if any(map(is_cache, parts)):
            return None
        if self._is_list_of_rows(parts):
            items = [item for part in parts for item in part]
            return type(first)(items[place] for place in self.best)
        self._check_alike(parts, path)
        if isinstance(first, float | np.floating) or (isinstance(first, Array) and not first.ndim):
            return self._mean(parts)
        if isinstance(first, Array):
            return self._stacked(parts)
        if is_dataclass(first) and not isinstance(first, type):
            names = [field.name for field in fields(first) if field.init]
            return replace(first, **self._named(names, parts, getattr, path))
        if isinstance(first, Mapping):
            return like(first, self._named(list(first), parts, lambda part, name: part.get(name), path))
        if isinstance(first, tuple | list):
            columns = enumerate(zip(*parts, strict=True))
            return like(first, [self.join(list(column), f"{path}[{place}]") for place, column in columns])
        if count_rows(first) is not None:
            raise TypeError(f"{path} is a {type(first).__name__}; experts must give a tensor, an array or a list")
        if any(part != first for part in parts):
            raise TypeError(f"{path} is of type {type(first).__name__} and differs by expert, so it cannot be joined")
        return first

    def _named(self, names: list[Any], parts: list[Any], get: Callable[..., Any], path: str) -> dict[Any, Any]:
        return {name: self.join([get(part, name) for part in parts], f"{path}[{name!r}]") for name in names}

    def _stacked(self, parts: list[Any]) -> Array:
        if isinstance(parts[0], np.ndarray):
            if parts[0].dtype.kind != "f":
                return np.concatenate(parts)[self.best]
            return np.asarray(self._stacked([torch.from_numpy(part.copy()) for part in parts]))
        stacked = torch.cat([part.to(parts[0].device) for part in parts])
        if len(stacked) == self.count or not stacked.is_floating_point():
            return stacked[self.best]
        weights = torch.from_numpy(self.weights).to(stacked).view(-1, *[1] * (stacked.ndim - 1))
        rows = torch.from_numpy(self.rows).to(stacked.device)
        return stacked.new_zeros(self.count, *stacked.shape[1:]).index_add(0, rows, stacked * weights)

    def _mean(self, parts: list[Any]) -> Any:
        """Each expert's scalar counts for its rows, or for its labels, which is what a mean loss divides by."""
        sizes = np.ones(self.count)
        if self.labels is not None and len(self.labels) == self.count and self.labels.any():
            sizes = self.labels.numpy(force=True)
        weights = [float(share.weights @ sizes[share.rows] / sizes.sum()) for share in self.shares]
        # An expert without labels has a loss of NaN.
        return sum(weight * part for weight, part in zip(weights, parts, strict=True) if weight)

    def _is_list_of_rows(self, parts: list[Any]) -> bool:
        """Whether each part lists an item per row, as opposed to several batches, such as one per layer."""
        sized = [(part, len(share.rows)) for part, share in zip(parts, self.shares, strict=True)]
        if not all(type(part) in (list, tuple) and count_rows(part) == size for part, size in sized):
            return False
        batches = (isinstance(item, Array) and count_rows(item) == size for part, size in sized for item in part)
        return len(set(map(len, parts))) > 1 or not all(batches)

    def _check_alike(self, parts: list[Any], path: str) -> None:
        for share, part in zip(self.shares, parts, strict=True):
            if isinstance(part, Array) and part.ndim and len(part) != len(share.rows):
                raise ValueError(
                    f"{_expert(share)} got {len(share.rows)} rows, but its {path} has the shape {list(part.shape)}; "
                    "outputs must have the batch first"
                )
            if _outline(part) != _outline(parts[0]):
                raise ValueError(
                    f"{path} is {_outline(parts[0])} from {_expert(self.shares[0])}, "
                    f"but {_outline(part)} from {_expert(share)}"
                )


def _outline(value: Any) -> str:
    kind = type(value).__name__
    if isinstance(value, Array) and value.ndim:
        return f"{kind}[{', '.join(['rows', *map(str, value.shape[1:])])}]"
    if isinstance(value, Mapping):
        names = [str(name) for name, item in value.items() if not is_cache(item)]
        return f"{kind}({', '.join(sorted(names))})"
    return f"{kind} of {len(value)}" if isinstance(value, tuple | list) else kind


def _expert(share: Share) -> str:
    name = "the fallback" if share.domain is None else f"the expert {share.domain!r}"
    return f"{name} (row {share.rows[0]})"
