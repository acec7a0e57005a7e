"""The macro states of the same steps under every context."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tddi.data.arrays import distinct
from tddi.data.sequences import OUTSIDE, Sequences
from tddi.nets.shared import Shared
from tddi.nets.token_context import TokenContext
from tddi.routing.tokens import TokenIndex

_FEW_STEPS = 64


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """What it takes to score some steps. Steps of one *kind* have the same state in any one context.

    Attributes:
        states: `[states, width]`; the first is the zeros before a sequence.
        state_of: `[1 + kinds, contexts]`, rows of `states`; the first kind is "before the sequence".
        keys: `[kinds]`, the token of each kind.
        entries: `[kinds, contexts]`, its place in the `TokenIndex`.
        windows: `[len(center.reach) + 1, steps]`, rows of `state_of`; the current step is last.
    """

    states: Tensor
    state_of: np.ndarray
    keys: np.ndarray
    entries: np.ndarray
    windows: np.ndarray

    @property
    def kinds(self) -> np.ndarray:
        """The row of `keys` and `entries` for each step."""
        return self.windows[-1] - 1


class Hypothesiser:
    """Runs every context's processor. One that reads a single token is run once, into a table of distinct states."""

    def __init__(self, shared: Shared, contexts: Sequence[TokenContext]) -> None:
        self.shared, self.contexts, self.index = shared, contexts, TokenIndex(shared, contexts)
        self.reach = np.array([*shared.center.reach, 0])[:, None]
        self.table: Tensor | None = None
        self.codes: np.ndarray | None = None
        if contexts[0].pointwise:
            states = [context.processor(context.embedding[:, None]) for context in contexts]
            self.row_of_entry = distinct(np.concatenate([_hashes(part) for part in states]))[1]
            self.table = states[0].new_zeros(self.row_of_entry.max() + 2, states[0].shape[1])
            for part, rows in zip(states, np.split(self.row_of_entry, self.index.unseen[:-1] + 1), strict=True):
                self.table[1 + rows] = part
            self.codes = None if shared.memory is None else shared.memory.codes(self.table)

    def __call__(self, sequences: Sequences, steps: np.ndarray) -> Hypotheses:
        # `Sequences.windows` with the steps last, which is quicker, and for offsets that never look ahead.
        inside = sequences.positions.take(steps) + self.reach >= 0
        needed, windows = _needed((steps + self.reach + 1) * inside, sequences.size)
        keys = sequences.values.take(needed)
        if self.table is not None and len(keys) > _FEW_STEPS:
            keys, kinds = distinct(keys)
            windows = np.append(0, kinds + 1).take(windows)
        entries = self.index.entries(keys)
        states, rows = (
            (self.table, self.row_of_entry.take(entries)) if self.table is not None else self._run(sequences, needed)
        )
        state_of = np.zeros((1 + len(rows), len(self.contexts)), np.int64)
        np.add(rows, 1, out=state_of[1:])
        return Hypotheses(states, state_of, keys, entries, windows)

    def _run(self, sequences: Sequences, steps: np.ndarray) -> tuple[Tensor, np.ndarray]:
        around = sequences.windows(self.shared.processor.reach, steps)
        keys = sequences.values[around]
        states = [c.read(np.where(around == OUTSIDE, OUTSIDE, c.tokens(keys))) for c in self.contexts]
        table = torch.cat([torch.zeros_like(states[0][:1]), *states])
        return table, np.arange(len(states) * len(steps)).reshape(len(states), -1).T


def _hashes(states: Tensor) -> np.ndarray:
    """Equal where states are equal to the bit."""
    bits = states.cpu().numpy().view(np.int32)
    return bits @ np.random.default_rng(0).integers(2**63, size=bits.shape[1])


def _needed(windows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For windows of 1 + a step, or 0 outside: steps that include those read, and the windows as 1 + an index there."""
    if size <= windows.size:
        return np.arange(size), windows
    first = windows.min(where=windows > 0, initial=size) - 1
    places = np.maximum(windows - first, 0)
    used = np.bincount(places.ravel()) > 0
    used[0] = False
    return first - 1 + np.flatnonzero(used), np.cumsum(used).take(places)
