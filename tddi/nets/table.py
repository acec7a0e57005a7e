"""Frozen maps from 64-bit keys."""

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
        places = self.nearest(hashes)
        return np.where(self.hashes[places] == hashes, places, len(self.hashes) - 1)

    def nearest(self, hashes: np.ndarray) -> np.ndarray:
        return self.hashes.searchsorted(hashes) if len(hashes) < _FEW_KEYS else self._places(hashes)

    def _places(self, hashes: np.ndarray) -> np.ndarray:
        """`searchsorted` without its chain of cache misses."""
        places = self._starts[self._bucket(hashes)].astype(np.int64)
        short = np.flatnonzero(self.hashes[places] < hashes)
        while len(short):
            places[short] += 1
            short = short[self.hashes[places[short]] < hashes[short]]
        return places

    @cached_property
    def _starts(self) -> np.ndarray:
        sizes = np.bincount(self._bucket(self.hashes), minlength=2**self._bits)
        return (np.cumsum(sizes) - sizes).astype(np.int32)

    def _bucket(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes >> (64 - self._bits)) + 2 ** (self._bits - 1)


class Table(nn.Module):
    """A number for each key. It stays on the CPU, and is a module only so that it is saved with the networks."""

    def __init__(self) -> None:
        super().__init__()
        self._hold(np.zeros(0, np.int64), np.zeros(0))

    def __len__(self) -> int:
        return len(self.numbers) - 1

    def fill(self, keys: np.ndarray, numbers: np.ndarray) -> None:
        order = np.argsort(keys * MIXER)
        self._hold(keys[order] * MIXER, numbers[order])

    def get(self, keys: np.ndarray, absent: float) -> np.ndarray:
        hashes = keys * MIXER
        places = self.sorted.nearest(hashes)
        return np.where(self.sorted.hashes[places] == hashes, self.numbers[places], np.float32(absent))

    def _hold(self, hashes: np.ndarray, numbers: np.ndarray) -> None:
        self.sorted, self.numbers = Sorted(hashes), np.append(numbers, 0).astype(np.float32)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        for name, values in (("hashes", self.sorted.hashes), ("numbers", self.numbers)):
            destination[prefix + name] = torch.from_numpy(values[:-1])

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        self._hold(state_dict[f"{prefix}hashes"].numpy(), state_dict[f"{prefix}numbers"].numpy())
