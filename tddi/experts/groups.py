"""Split a call to a PEFT model into a group an adapter, and join what the groups give."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

from tddi.experts.batches import GroupCaches, is_cache, like, take_rows
from tddi.experts.caches import CACHES
from tddi.experts.joining import Joiner, Share

# Tensors that may be as long as the batch by chance.
_WHOLE = ("cache_position", "logits_to_keep", "eos_token_id", "suppress_tokens", "begin_suppress_tokens")
_LISTS_OF_ROWS = ("encoder_outputs", "decoder_start_token_id")


def groups_of(adapters: list[str]) -> list[Share]:
    rows = {adapter: np.flatnonzero([other == adapter for other in adapters]) for adapter in dict.fromkeys(adapters)}
    return [Share(adapter, own, np.ones(len(own))) for adapter, own in rows.items()]


def group_call(
    group: Share, count: int, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of one group. Lists are options, such as the ids that end a text, and stay whole."""

    def own(name: str, value: Any) -> Any:
        if isinstance(value, GroupCaches):
            return value.caches[str(group.domain)]
        if value is not None and (is_cache(value) or name in (*CACHES, "streamer")):
            raise ValueError(
                f"this model runs a group an adapter, and groups cannot share the {name or 'cache'} that was passed; "
                "leave it out, or pass rows of one adapter"
            )
        if name == "prefix_allowed_tokens_fn" and value is not None:
            return lambda row, ids: value(int(group.rows[row]), ids)
        has_rows = name in _LISTS_OF_ROWS or (isinstance(value, torch.Tensor) and name not in _WHOLE)
        return take_rows(value, group.rows, count) if has_rows else value

    return [own("", value) for value in args], {name: own(name, value) for name, value in kwargs.items()}


class GroupJoiner(Joiner):
    """Joins forward passes."""

    def join(self, parts: list[Any], path: str = "output") -> Any:
        if parts[0] is not None and (is_cache(parts[0]) or path in [f"output[{name!r}]" for name in CACHES]):
            return GroupCaches({str(group.domain): part for group, part in zip(self.shares, parts, strict=True)})
        # The first has rows and steps along one axis. Longformer's attentions grow with a group's global tokens.
        if isinstance(parts[0], torch.Tensor) and ("router_logits" in path or "attentions" in path):
            return self._padded(parts, 0)
        return super().join(parts, path)

    def _padded(self, parts: list[Any], padding: int) -> torch.Tensor:
        """Join tensors with several entries a row, whose other sizes may differ. A group may have none."""
        given = [(group.rows, part) for group, part in zip(self.shares, parts, strict=True) if part is not None]
        copies = len(given[0][1]) // len(given[0][0])
        sizes = map(max, zip(*(part.shape[1:] for _, part in given), strict=True))
        joined = given[0][1].new_full((self.count * copies, *sizes), padding)
        for rows, part in given:
            joined[(_entries(rows, copies), *map(slice, part.shape[1:]))] = part
        return joined


class GenerationJoiner(GroupJoiner):
    """Joins generated sequences. Groups stop at different steps, and the steps that one did not take are padded."""

    def __init__(self, groups: list[Share], count: int, settings: Mapping[str, Any]) -> None:
        super().__init__(groups, count)
        ends = [settings[name] for name in ("pad_token_id", "eos_token_id") if settings.get(name) is not None]
        self.padding = int(torch.as_tensor(ends[0]).flatten()[0]) if ends else 0
        self.beams = settings.get("num_beams") or 1

    def join(self, parts: list[Any], path: str = "output") -> Any:
        first = next((part for part in parts if part is not None), None)
        if isinstance(first, tuple) and path not in [f"output[{name!r}]" for name in CACHES]:
            steps = zip_longest(*(part or () for part in parts))
            return like(first, [self.join(list(step), f"{path}[]") for step in steps])
        if isinstance(first, Mapping):
            return like(first, {name: self.join([part[name] for part in parts], f"{path}[{name!r}]") for name in first})
        if not isinstance(first, torch.Tensor):
            return super().join(parts, path)
        if path == "output['beam_indices']":
            # They count the beams of the group; -1 stands for no step, and picks the entry that is appended.
            beams = [np.append(_entries(group.rows, self.beams), -1) for group in self.shares]
            return self._padded([part.new_tensor(own)[part] for own, part in zip(beams, parts, strict=True)], -1)
        return self._padded(parts, self.padding if path in ("output", "output['sequences']") else 0)


def _entries(rows: np.ndarray, copies: int) -> np.ndarray:
    """Where the rows are once each has been repeated in place."""
    return (rows[:, None] * copies + np.arange(copies)).ravel()
