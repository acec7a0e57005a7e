"""The macro states of the same steps under every context."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tddi.data.sequences import OUTSIDE, Sequences, distinct_rows, find
from tddi.nets.context import Context
from tddi.nets.shared import Shared


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """States and bottom-up terms, with steps that must score alike stored once.

    Attributes:
        states: `[entries, width]`; entry 0 is the zeros before a sequence.
        surprise: `[entries]`, the bottom-up term.
        entries: `[kinds, contexts]`, the entry of each kind of observation under each context.
        windows: `[distinct windows, len(center.reach) + 1]`, the kinds that Center reads, then the current.
        window_of: `[steps]`, the row of `windows` for each step.
    """

    states: Tensor
    surprise: np.ndarray
    entries: np.ndarray
    windows: np.ndarray
    window_of: np.ndarray


class TokenStates:
    """For processors that read one token: every context's states, computed once and then looked up."""

    def __init__(self, shared: Shared, contexts: Sequence[Context]) -> None:
        self.reach, self.count = (*shared.center.reach, 0), len(contexts)
        vocabularies = [context.counts.vocabulary for context in contexts]
        sizes = np.array([len(vocabulary) + 1 for vocabulary in vocabularies])
        self.states = shared.prototypes.new_zeros(1 + sizes.sum(), shared.parts.settings.width)
        for context, states in zip(contexts, self.states[1:].split(sizes.tolist()), strict=True):
            states.copy_(context.processor(context.embedding[:, None]))
        self.surprise = np.concatenate([np.zeros(1, np.float32), *(surprise(shared, c) for c in contexts)])

        # A sparse [token, context] table: a context pays only for the tokens that it has seen.
        self.unseen = np.cumsum(sizes)
        self.vocabulary, tokens = np.unique(np.concatenate(vocabularies), return_inverse=True)
        owners = np.repeat(np.arange(self.count), sizes - 1)
        order = np.argsort(tokens, kind="stable")
        self.seen = Sequences(order + owners[order] + 1, np.append(np.bincount(tokens), 0))
        self.owners = np.repeat(np.arange(-1, self.count), [1, *sizes])

    def entries(self, keys: np.ndarray) -> np.ndarray:
        """The entry of each key under each context, `[keys, contexts]`."""
        seen = self.seen.select(find(self.vocabulary, keys))
        entries = np.tile(self.unseen, (len(keys), 1))
        entries[seen.rows, self.owners[seen.values]] = seen.values
        return entries

    def __call__(self, sequences: Sequences, steps: np.ndarray) -> Hypotheses:
        windows = sequences.windows(self.reach, steps)
        needed, places = _needed(windows)
        keys, kinds = np.unique(sequences.values[needed], return_inverse=True)
        entries = np.concatenate([np.zeros((1, self.count), np.int64), self.entries(keys)])
        return Hypotheses(
            self.states, self.surprise, entries, *distinct_rows(np.append(0, kinds + 1)[places])
        )


class WindowStates:
    """For any processor: every context runs on the steps at hand."""

    def __init__(self, shared: Shared, contexts: Sequence[Context]) -> None:
        self.reach, self.contexts = (*shared.center.reach, 0), contexts
        self.surprises = [surprise(shared, context) for context in contexts]

    def __call__(self, sequences: Sequences, steps: np.ndarray) -> Hypotheses:
        needed, places = _needed(sequences.windows(self.reach, steps))
        around = sequences.windows(self.contexts[0].processor.reach, needed)
        states, surprises = [], [np.zeros(1, np.float32)]
        for context, token_surprise in zip(self.contexts, self.surprises, strict=True):
            states.append(
                context.read(np.where(around == OUTSIDE, OUTSIDE, context.tokens(sequences.values[around])))
            )
            surprises.append(token_surprise[context.tokens(sequences.values[needed])])
        entries = np.zeros((1 + len(needed), len(self.contexts)), np.int64)
        entries[1:] = 1 + np.arange(entries[1:].size).reshape(len(self.contexts), -1).T
        table = torch.cat([torch.zeros_like(states[0][:1]), *states])
        return Hypotheses(table, np.concatenate(surprises), entries, places, np.arange(len(steps)))


def surprise(shared: Shared, context: Context) -> np.ndarray:
    """The bottom-up term for each row of a context's embedding."""
    nats = context.counts.surprise(shared.schema.possible_tokens)
    return nats if shared.parts.calibrated else np.zeros_like(nats)


def _needed(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps that `windows` reads, and the windows as 1 + an index into them, or 0 outside."""
    inside = windows != OUTSIDE
    first = windows[inside].min() - 1
    places = np.where(inside, windows - first, 0)
    used = np.bincount(places.ravel()) > 0
    used[0] = False
    return first + np.flatnonzero(used), np.cumsum(used)[places]
