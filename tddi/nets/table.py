"""A frozen map from 64-bit keys to numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.arrays import MIXER

_FEW_KEYS = 256


class Table(nn.Module):
    """It stays on the CPU, and is a module only so that it is saved with the networks.

    Keys are held scrambled and sorted, so their top bits say almost exactly where each one is.
    """

    _starts: np.ndarray | None

    def __init__(self) -> None:
        super().__init__()
        self._hold(np.zeros(0, np.int64), np.zeros(0))

    def __len__(self) -> int:
        return len(self.hashes) - 1

    def fill(self, keys: np.ndarray, numbers: np.ndarray) -> None:
        order = np.argsort(keys * MIXER)
        self._hold(keys[order] * MIXER, numbers[order])

    def get(self, keys: np.ndarray, absent: float) -> np.ndarray:
        hashes = keys * MIXER
        places = self.hashes.searchsorted(hashes) if len(keys) < _FEW_KEYS else self._places(hashes)
        return np.where(self.hashes[places] == hashes, self.numbers[places], np.float32(absent))

    def _places(self, hashes: np.ndarray) -> np.ndarray:
        """`searchsorted` without its chain of cache misses."""
        bits = len(self.hashes).bit_length() + 1
        shift, middle = 64 - bits, 2 ** (bits - 1)
        if self._starts is None:
            sizes = np.bincount((self.hashes >> shift) + middle, minlength=2**bits)
            self._starts = (np.cumsum(sizes) - sizes).astype(np.int32)
        places = self._starts[(hashes >> shift) + middle].astype(np.int64)
        short = np.flatnonzero(self.hashes[places] < hashes)
        while len(short):
            places[short] += 1
            short = short[self.hashes[places[short]] < hashes[short]]
        return places

    def _hold(self, hashes: np.ndarray, numbers: np.ndarray) -> None:
        # A last entry that nothing exceeds keeps every place in range.
        self.hashes = np.append(hashes, np.iinfo(np.int64).max)
        self.numbers = np.append(numbers, 0).astype(np.float32)
        self._starts = None

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        for name in ("hashes", "numbers"):
            destination[prefix + name] = torch.from_numpy(getattr(self, name)[:-1])

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        self._hold(state_dict[f"{prefix}hashes"].numpy(), state_dict[f"{prefix}numbers"].numpy())
