"""Frozen maps from 64-bit keys, and other arrays that are saved with the networks."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.arrays import MIXER

_FEW_KEYS = 256


class Sorted:
    """Sorted hashes. They are spread evenly, so their top bits say almost exactly where each one is."""

    def __init__(self, hashes: np.ndarray) -> None:
        # A last entry that nothing exceeds keeps every place in range.
        self.hashes = np.append(hashes, np.iinfo(np.int64).max)
        self._bits = len(self.hashes).bit_length() + 1

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """The place of each hash, or the one past the end where it is absent."""
        if hashes.size < _FEW_KEYS:
            places = self.hashes.searchsorted(hashes)
            places[self.hashes.take(places) != hashes] = len(self.hashes) - 1
            return places
        places, found = self._search(hashes)
        # Where half are absent, a mask would spend its time on mispredicted branches.
        return np.maximum(places, (found != hashes) * (len(self.hashes) - 1), out=places)

    def _search(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`searchsorted` without its chain of cache misses, and the hashes at those places."""
        places = self._starts.take(hashes >> (64 - self._bits)).astype(np.int64)
        found = self.hashes.take(places)
        short = np.flatnonzero(found < hashes)
        while len(short):
            places[short] = further = places.take(short) + 1
            found[short] = larger = self.hashes.take(further)
            short = short.compress(larger < hashes.take(short))
        return places, found

    @cached_property
    def _starts(self) -> np.ndarray:
        """The first place for each value of the top bits, the negative ones last."""
        half = 2 ** (self._bits - 1)
        sizes = np.bincount((self.hashes >> (64 - self._bits)) + half, minlength=2 * half)
        return np.roll((np.cumsum(sizes) - sizes).astype(np.int32), half)


class Table(nn.Module):
    """A number for each key, and `absent` for any other.

    It stays on the CPU, and is a module only so that it is saved with the networks.
    """

    def __init__(self, absent: float = 0) -> None:
        super().__init__()
        self.absent = absent
        self._hold(np.zeros(0, np.int64), np.zeros(0))

    def __len__(self) -> int:
        return len(self.numbers) - 1

    def fill(self, keys: np.ndarray, numbers: np.ndarray) -> None:
        order = np.argsort(keys * MIXER)
        self._hold(keys[order] * MIXER, numbers[order])

    def keep(self, keys: np.ndarray) -> None:
        """Drop every other key."""
        kept = np.isin(self.sorted.hashes[:-1], keys * MIXER)
        self._hold(self.sorted.hashes[:-1][kept], self.numbers[:-1][kept])

    def get(self, keys: np.ndarray) -> np.ndarray:
        return self.numbers.take(self.sorted.find(keys * MIXER))

    def _hold(self, hashes: np.ndarray, numbers: np.ndarray) -> None:
        self.sorted, self.numbers = Sorted(hashes), np.append(numbers, self.absent).astype(np.float32)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        for name, values in (("hashes", self.sorted.hashes), ("numbers", self.numbers)):
            destination[prefix + name] = torch.from_numpy(values[:-1])

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        self._hold(state_dict[f"{prefix}hashes"].numpy(), state_dict[f"{prefix}numbers"].numpy())


class Stored(nn.Module):
    """Named tensors of any shape, on the CPU. A model that was saved without them loads with none."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[str, Tensor] = {}

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: tensor for name, tensor in self.tensors.items()})

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        self.tensors = {name.removeprefix(prefix): part for name, part in state_dict.items() if name.startswith(prefix)}
