"""The macro states of the same steps under every context."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tddi.data.arrays import distinct, distinct_rows
from tddi.data.sequences import OUTSIDE, Sequences
from tddi.nets.shared import Shared
from tddi.nets.token_context import TokenContext
from tddi.routing.tokens import TokenIndex


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """What it takes to score some steps. Steps of one *kind* have the same state in any one context.

    Attributes:
        states: `[states, width]`; the first is the zeros before a sequence.
        state_of: `[1 + kinds, contexts]`, rows of `states`; the first kind is "before the sequence".
        keys: `[kinds]`, the token of each kind.
        entries: `[kinds, contexts]`, its place in the `TokenIndex`.
        windows: `[distinct windows, len(center.reach) + 1]`, rows of `state_of`; the current step is last.
        window_of: `[steps]`, rows of `windows`.
    """

    states: Tensor
    state_of: np.ndarray
    keys: np.ndarray
    entries: np.ndarray
    windows: np.ndarray
    window_of: np.ndarray

    @property
    def kinds(self) -> np.ndarray:
        """The row of `keys` and `entries` for each window."""
        return self.windows[:, -1] - 1


class Hypothesiser:
    """Runs every context's processor. One that reads a single token is run once, into a table of distinct states."""

    def __init__(self, shared: Shared, contexts: Sequence[TokenContext]) -> None:
        self.shared, self.contexts, self.index = shared, contexts, TokenIndex(shared, contexts)
        self.table: Tensor | None = None
        if contexts[0].pointwise:
            states = [context.processor(context.embedding[:, None]) for context in contexts]
            self.row_of_entry = distinct(np.concatenate([_hashes(part) for part in states]))[1]
            self.table = states[0].new_zeros(self.row_of_entry.max() + 2, states[0].shape[1])
            for part, rows in zip(states, np.split(self.row_of_entry, self.index.unseen[:-1] + 1), strict=True):
                self.table[1 + rows] = part

    def __call__(self, sequences: Sequences, steps: np.ndarray) -> Hypotheses:
        needed, windows = _needed(sequences.windows((*self.shared.center.reach, 0), steps))
        keys, window_of = sequences.values[needed], np.arange(len(steps))
        if self.table is not None:
            keys, kinds = distinct(keys)
            windows, window_of = distinct_rows(np.append(0, kinds + 1)[windows])
        entries = self.index.entries(keys)
        states, state_of = (
            (self.table, self.row_of_entry[entries]) if self.table is not None else self._run(sequences, needed)
        )
        state_of = np.concatenate([np.zeros((1, len(self.contexts)), np.int64), state_of + 1])
        return Hypotheses(states, state_of, keys, entries, windows, window_of)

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


def _needed(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps that `windows` reads, and the windows as 1 + an index into them, or 0 outside."""
    inside = windows != OUTSIDE
    first = windows[inside].min() - 1
    places = np.where(inside, windows - first, 0)
    used = np.bincount(places.ravel()) > 0
    used[0] = False
    return first + np.flatnonzero(used), np.cumsum(used)[places]
