"""What every context knows about single tokens, and so the bottom-up term."""

from collections.abc import Sequence

import numpy as np

from tddi.data.arrays import distinct, find
from tddi.data.sequences import Sequences
from tddi.nets.context import Context
from tddi.nets.shared import Shared


class TokenIndex:
    """The rows of all contexts' embeddings, numbered end to end as *entries*.

    The table from token and context to entry is sparse: a context pays only for the tokens it has seen.
    """

    def __init__(self, shared: Shared, contexts: Sequence[Context]) -> None:
        self.shared = shared
        counts, possible = [context.counts for context in contexts], shared.schema.possible_tokens
        sizes = np.array([len(own.vocabulary) + 1 for own in counts])
        self.unseen = np.cumsum(sizes) - 1
        self.owners = np.repeat(np.arange(len(contexts)), sizes)
        self.vocabulary, tokens = distinct(np.concatenate([own.vocabulary for own in counts]))
        seen = np.delete(np.arange(sizes.sum()), self.unseen)
        self.seen = Sequences(seen[np.argsort(tokens, kind="stable")], np.append(np.bincount(tokens), 0))

        self.weights = np.array([context.background_weight for context in contexts], np.float32)
        own_shares = np.concatenate([own.probabilities(possible) for own in counts], dtype=np.float32)
        self.weighted_shares = (1 - self.weights[self.owners]) * own_shares

    def entries(self, keys: np.ndarray) -> np.ndarray:
        """The entry of each key under each context, `[keys, contexts]`."""
        tokens, entries = find(self.vocabulary, keys), self.unseen[None].repeat(len(keys), axis=0)
        seen = self.seen.values[self.seen.steps_of(tokens)]
        entries[np.arange(len(keys)).repeat(self.seen.lengths[tokens]), self.owners[seen]] = seen
        return entries

    def judged(self, entries: np.ndarray) -> np.ndarray:
        """Where Center has a say. An unseen token's state is a guess: enough to go on from, but no evidence."""
        return (entries != self.unseen) | (not self.shared.parts.calibrated)

    def surprise(self, keys: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """`-log p(key)` under each context: its own counts, mixed with pretraining's."""
        if not self.shared.parts.calibrated:
            return np.zeros(entries.shape, np.float32)
        return -np.log(self.weighted_shares[entries] + self.weights * self.shared.background_shares(keys)[:, None])
