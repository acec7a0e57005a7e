"""What every context knows about single tokens, and so the bottom-up term."""

from collections.abc import Sequence

import numpy as np

from tddi.data.arrays import find
from tddi.nets.shared import Shared
from tddi.nets.token_context import TokenContext
from tddi.routing.postings import Postings


class TokenIndex:
    """The rows of all contexts' embeddings, numbered end to end as *entries*."""

    def __init__(self, shared: Shared, contexts: Sequence[TokenContext]) -> None:
        self.shared = shared
        counts, possible = [context.counts for context in contexts], shared.schema.possible_tokens
        sizes = np.array([len(own.vocabulary) + 1 for own in counts])
        self.unseen, self.postings = np.cumsum(sizes) - 1, Postings([own.vocabulary for own in counts])
        self.weights = np.array([context.background_weight for context in contexts], np.float32)
        own_shares = np.concatenate([own.probabilities(possible) for own in counts], dtype=np.float32)
        self.weighted_shares = (1 - self.weights.repeat(sizes)) * own_shares

    def entries(self, keys: np.ndarray) -> np.ndarray:
        """The entry of each key under each context, `[keys, contexts]`."""
        entries = self.unseen[None].repeat(len(keys), axis=0)
        cells, seen = self.postings.of(find(self.postings.keys, keys))
        entries[cells] = seen + cells[1]  # each earlier context has one more row than it has keys
        return entries

    def judged(self, entries: np.ndarray) -> np.ndarray:
        """Where Center has a say. An unseen token's state is a guess: enough to go on from, but no evidence."""
        return (entries != self.unseen) | (not self.shared.parts.calibrated)

    def surprise(self, keys: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """`-log p(key)` under each context: its own counts, mixed with pretraining's."""
        if not self.shared.parts.calibrated:
            return np.zeros(entries.shape, np.float32)
        return -np.log(self.weighted_shares[entries] + self.weights * self.shared.background.get(keys)[:, None])
