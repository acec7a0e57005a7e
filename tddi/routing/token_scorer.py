"""The discrepancy of tokens."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from tddi.data.arrays import add_by_row, distinct, without_repeats
from tddi.data.sequences import Sequences
from tddi.nets.grams import SHAPES
from tddi.nets.inference import inference
from tddi.nets.shared import Shared
from tddi.nets.token_context import TokenContext
from tddi.nets.windows import take
from tddi.routing.grams import GramIndex
from tddi.routing.hypotheses import Hypotheses, Hypothesiser
from tddi.routing.scorer import Scorer, Terms

# Steps times contexts held at once. Repeated windows are found within a chunk, so larger is faster.
_TOKEN_CHUNK, _GRAM_CHUNK, _WINDOW_CHUNK = 2**21, 2**20, 2**18
_MOST_GRAM_STEPS = 2**17
_CENTER_BATCH = 4096
# Rare words are common in any domain, so for "unknown" the bottom-up term counts half.
_STRANGENESS_OF_BOTTOM_UP = 0.5


def token_terms(top_down: np.ndarray, bottom_up: np.ndarray) -> Terms:
    return Terms(top_down, bottom_up, top_down + _STRANGENESS_OF_BOTTOM_UP * bottom_up)


class TokenScorer(Scorer):
    def __init__(self, shared: Shared, contexts: Sequence[TokenContext]) -> None:
        with inference(shared.device):
            self.hypothesiser = Hypothesiser(shared, contexts)
        self.grams = GramIndex(contexts, shared.schema.spelled) if shared.schema.grams else None
        chunk = (_TOKEN_CHUNK if contexts[0].pointwise else _WINDOW_CHUNK) // len(contexts)
        earliest = min(shared.processor.reach) + min(shared.center.reach)
        if self.grams is not None:
            chunk = min(chunk, _GRAM_CHUNK // len(contexts), _MOST_GRAM_STEPS)
            earliest = min(earliest, 1 - SHAPES.order)
        super().__init__(shared, len(contexts), chunk, range(earliest, max(shared.processor.reach) + 1))

    def at(
        self, sequences: Sequences, steps: np.ndarray, history_from: int | None = None, wanted: np.ndarray | None = None
    ) -> Terms:
        with inference(self.shared.device):
            hypotheses = self.hypothesiser(sequences, steps)
            top_down = self._top_down(hypotheses, wanted, history_from)
        if self.grams is not None:
            return token_terms(top_down, self._grams(sequences, steps))
        surprise = self.hypothesiser.index.surprise(hypotheses.keys, hypotheses.entries)
        return token_terms(top_down, surprise[hypotheses.kinds])

    def bottom_up(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """Each sequence's bottom-up term, and how many of its steps Center would judge."""
        index, (surprise, judged) = self.hypothesiser.index, np.zeros((2, len(sequences), self.count))
        for steps in self.chunks(np.arange(sequences.size)):
            keys, kinds = distinct(sequences.values[steps])
            entries = index.entries(keys)
            if self.grams is None:
                add_by_row(surprise, sequences.rows[steps], index.surprise(keys, entries), kinds)
            else:
                add_by_row(surprise, sequences.rows[steps], self._grams(sequences, steps))
            add_by_row(judged, sequences.rows[steps], index.judged(entries), kinds)
        return surprise, judged

    def add_top_down(self, totals: np.ndarray, sequences: Sequences, steps: np.ndarray, alive: np.ndarray) -> None:
        """Add the top-down term of `steps` to `totals` where `alive`; both are `[sequences, contexts]`."""
        for chunk in self.chunks(steps):
            rows = sequences.rows[chunk]
            with inference(self.shared.device):
                add_by_row(totals, rows, self._top_down(self.hypothesiser(sequences, chunk), alive.take(rows, axis=0)))

    def _grams(self, sequences: Sequences, steps: np.ndarray) -> np.ndarray:
        assert self.grams is not None
        run, earlier = self.with_history(sequences, steps)
        return self.grams.surprise(run)[earlier:]

    def _judge(self, states: Tensor, windows: np.ndarray) -> np.ndarray:
        """The top-down term of windows of rows of `states`."""
        top_down, codes = np.empty(len(windows), np.float32), self.hypothesiser.codes
        for start in range(0, len(windows), _CENTER_BATCH):
            batch = windows[start : start + _CENTER_BATCH]
            known = None if codes is None else codes.take(batch)
            top_down[start : start + len(batch)] = self.shared.top_down(take(states, batch), known)
        return top_down

    def _top_down(
        self, hypotheses: Hypotheses, wanted: np.ndarray | None, history_from: int | None = None
    ) -> np.ndarray:
        """The top-down term of `[steps, contexts]` where `wanted`, and 0 elsewhere."""
        judged = self.hypothesiser.index.judged(hypotheses.entries).take(hypotheses.kinds, axis=0)
        cells = np.flatnonzero(judged if wanted is None else judged & wanted)
        steps, contexts = np.divmod(cells, self.count)
        places = (hypotheses.windows * self.count).take(steps, axis=1)
        places[:-1] += contexts if history_from is None else history_from
        places[-1] += contexts
        # Phrases recur, and contexts of one domain give the same states.
        windows, kinds = without_repeats(hypotheses.state_of.take(places).T)
        top_down = np.zeros(judged.shape, np.float32)
        top_down.ravel()[cells] = self._judge(hypotheses.states, windows).take(kinds)
        return top_down
