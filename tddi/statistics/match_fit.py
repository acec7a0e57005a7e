"""How well a known bigram model predicts sequences through a map of their tokens."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tddi.data.sequences import Sequences
from tddi.statistics import matching
from tddi.statistics.bigrams import Bigrams

# In tokens: how much the known frequencies count in the estimate of the new data's own.
_STRENGTH = 300
_PIECE = 16
# The shares of the known data's predictability, and of its particular part, that a renumbering must reach. On
# treebanks, a renumbered text had 0.45 or more of that part, and all but the closest languages under 0.3.
ENOUGH, _ENOUGH_PARTICULAR = 0.45, 0.33
# In nats a token. Under it, order says too little to match by.
LEAST_PREDICTABILITY, _LEAST_PARTICULAR = 0.1, 0.02
_LEAST_PARTICULAR_SHARE = 0.3
_START_BUDGET, _STARTS, _NOISE = 1000, (2, 12), (0.1, 1.0, 3.0)


@dataclass(frozen=True, eq=False)
class Match:
    """A map from the first tokens of `new` to symbols of `known`."""

    new: Bigrams
    known: Bigrams
    found: np.ndarray

    @classmethod
    def of_keys(cls, new: Bigrams, known: Bigrams, keys: np.ndarray, known_keys: np.ndarray) -> Match:
        found = np.full(len(new.keys) + 1, known.other)
        found[new.symbols(keys)] = known.symbols(known_keys)
        return cls(new, known, found[:-1])

    @cached_property
    def matched(self) -> np.ndarray:
        """The new symbols that have a known token."""
        return np.flatnonzero(self.found != self.known.other)

    @property
    def keys(self) -> np.ndarray:
        return self.new.keys[self.matched]

    @property
    def known_keys(self) -> np.ndarray:
        return self.known.keys[self.found[self.matched]]

    @cached_property
    def fit(self) -> float:
        """The mean log-lift of the pairs that `new` has counted."""
        pairs = self.new.pairs.tocoo()
        return float(
            np.average(self._log_lifts(self._symbols[pairs.row], self._symbols[pairs.col]), weights=pairs.data)
        )

    @property
    def keeps_names(self) -> bool:
        return matching.keeps_names(self.new, self.known, self.found)

    def completed(self) -> Match:
        """With the rarer tokens too, and each token's match checked against all of its neighbours'."""
        found = matching.grown(self.new, self.known, self.found)
        return Match(self.new, self.known, matching.improved(self.new, self.known, found))

    def on(self, new: Bigrams) -> Match:
        """The same map, of other counts."""
        return self.of_keys(new, self.known, self.keys, self.known_keys)

    def share(self, symbols: np.ndarray) -> float:
        """The share of the new data that some new symbols make up."""
        return float(self.new.counts[symbols].sum() / self.new.counts[:-1].sum())

    def log_lifts(self, sequences: Sequences) -> np.ndarray:
        """For each step, `log p_known(m(o_t) | m(o_{t-1})) / p_known(m(o_t))`; 0 beside an unmatched token.

        A sequence's end is added to its last step, and the mean is that over steps and ends.
        """
        known, symbols = self.known, self._symbols[self.new.symbols(sequences.values)]
        found = self._log_lifts(sequences.holding(symbols).around((-1,), outside=known.edge)[:, 0], symbols)
        found[sequences.ends - 1] += self._log_lifts(symbols[sequences.ends - 1], np.full(len(sequences), known.edge))
        return found * sequences.size / (sequences.size + len(sequences))

    def gains(self, held_out: Sequences) -> np.ndarray:
        """The same with `p_new(o_t)` below the line: what the known model saves over the data's own frequencies.

        So a map cannot gain by sending common tokens to a rare phrase. All unmatched tokens count as one.
        """
        known, shares = self.known, self.known.shares.copy()
        shares[known.other] = 1 - shares[self.found[self.matched]].sum() - shares[known.edge]
        counts = np.bincount(self._symbols, self.new.counts)
        counts[known.other] += np.sum(self.new.counts[self.matched] == 1)
        ratios = np.log(shares * (counts.sum() + _STRENGTH) / (counts + _STRENGTH * shares))
        return self.log_lifts(held_out) + ratios[self._symbols[self.new.symbols(held_out.values)]]

    def particular_gain(self, held_out: Sequences) -> float:
        """The part of the mean of `log_lifts` that comes from pairs of `particular` symbols, less its error."""
        known, later = self.known, self._symbols[self.new.symbols(held_out.values)]
        earlier = held_out.holding(later).around((-1,), outside=known.edge)[:, 0]
        lifts = known.log_lifts[earlier, later] * known.particular[earlier] * known.particular[later]
        mean, error = mean_and_error(lifts * held_out.size / (held_out.size + len(held_out)))
        return mean - error

    def holds(self, held_out: Sequences) -> bool:
        """Whether data that the map was not fitted to is clearly about as predictable as the known model's own."""
        (mean, error), usual = mean_and_error(self.gains(held_out)), self.known.predictability
        overall = usual > LEAST_PREDICTABILITY and mean - error >= ENOUGH * usual and mean > 3 * error
        return overall and self.particular_gain(held_out) >= self.needed_particular_gain

    @property
    def needed_particular_gain(self) -> float:
        """Nothing is asked where the commonest tokens are nearly all of the data."""
        known = self.known
        if known.shares[known.particular].sum() < _LEAST_PARTICULAR_SHARE:
            return -np.inf
        return max(_ENOUGH_PARTICULAR * known.particular_predictability, _LEAST_PARTICULAR)

    def _log_lifts(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return self.known.log_lifts[earlier, later] * (earlier != self.known.other) * (later != self.known.other)

    @cached_property
    def _symbols(self) -> np.ndarray:
        return matching.all_symbols(self.new, self.known, self.found)


def core_matches(new: Bigrams, known: Bigrams, rng: np.random.Generator) -> list[Match]:
    """Maps of the commonest tokens from several starts, the likeliest first. A small vocabulary affords more."""
    starts = int(np.clip(_START_BUDGET / len(new.keys), *_STARTS))
    maps = [matching.core_map(new, known, rng, noise=_NOISE[start % len(_NOISE)]) for start in range(starts)]
    return sorted((Match(new, known, found) for found in maps), key=lambda match: -match.fit)


def mean_and_error(gains: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error. Neighbouring steps are not independent, so they count in runs."""
    runs = np.add.reduceat(gains - gains.mean(), np.arange(0, len(gains), _PIECE))
    return float(gains.mean()), float(np.sqrt(runs @ runs + _PIECE) / len(gains))
