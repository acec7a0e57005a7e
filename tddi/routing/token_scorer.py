"""The discrepancy of tokens."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from tddi.data.arrays import add_by_row, distinct, distinct_rows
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
# Under this many steps times contexts, looking for repeats costs more than it saves.
_FEW = 1024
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
            chunk, earliest = (
                min(chunk, _GRAM_CHUNK // len(contexts), _MOST_GRAM_STEPS),
                min(earliest, 1 - SHAPES.order),
            )
        super().__init__(shared, len(contexts), chunk, range(earliest, max(shared.processor.reach) + 1))

    def at(self, sequences: Sequences, steps: np.ndarray, history_from: int | None = None) -> Terms:
        index, table = self.hypothesiser.index, self.hypothesiser.table
        with inference(self.shared.device):
            if table is not None and history_from is None and sequences.size * self.count < _FEW:
                keys, entries, kinds = sequences.values, index.entries(sequences.values), steps
                reach = np.array([*self.shared.center.reach, 0])
                inside = (sequences.positions[steps, None] if len(sequences) > 1 else steps[:, None]) + reach >= 0
                rows = self.hypothesiser.row_of_entry[entries[(steps[:, None] + reach) * inside]] + 1
                top_down = self._judge(table, (rows * inside[..., None]).mT.reshape(-1, len(reach)))
                top_down = top_down.reshape(-1, self.count) * index.judged(entries[steps])
            else:
                hypotheses = self.hypothesiser(sequences, steps)
                top_down = self._top_down(hypotheses, True, history_from)[hypotheses.window_of]
                keys, entries, kinds = hypotheses.keys, hypotheses.entries, hypotheses.kinds[hypotheses.window_of]
        bottom_up = index.surprise(keys, entries)[kinds] if self.grams is None else self._grams(sequences, steps)
        return token_terms(top_down, bottom_up)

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
            places, contexts = np.nonzero(alive[rows])
            with inference(self.shared.device):
                hypotheses = self.hypothesiser(sequences, chunk)
                windows = hypotheses.window_of[places]
                wanted = np.zeros((len(hypotheses.windows), self.count), bool)
                wanted[windows, contexts] = True
                top_down = self._top_down(hypotheses, wanted)[windows, contexts]
            np.add.at(totals.reshape(-1), rows[places] * self.count + contexts, top_down.astype(np.float64))

    def _grams(self, sequences: Sequences, steps: np.ndarray) -> np.ndarray:
        assert self.grams is not None
        run, earlier = self.with_history(sequences, steps)
        return self.grams.surprise(run)[earlier:]

    def _judge(self, states: Tensor, windows: np.ndarray) -> np.ndarray:
        """The top-down term of windows of rows of `states`."""
        top_down = np.empty(len(windows), np.float32)
        for start in range(0, len(windows), _CENTER_BATCH):
            batch = slice(start, start + _CENTER_BATCH)
            top_down[batch] = self.shared.top_down(take(states, windows[batch]))
        return top_down

    def _top_down(
        self, hypotheses: Hypotheses, wanted: np.ndarray | bool, history_from: int | None = None
    ) -> np.ndarray:
        """The top-down term of `[windows, contexts]` where `wanted`, and 0 elsewhere."""
        top_down = np.zeros((len(hypotheses.windows), self.count), np.float32)
        windows, contexts = np.nonzero(wanted & self.hypothesiser.index.judged(hypotheses.entries)[hypotheses.kinds])
        kinds = hypotheses.windows[windows]
        states = hypotheses.state_of[kinds, contexts[:, None]]
        repeats: np.ndarray | slice = slice(None)
        if history_from is not None:
            states[:, :-1] = hypotheses.state_of[kinds[:, :-1], history_from]
        if self.hypothesiser.table is not None and len(states) > _CENTER_BATCH:
            states, repeats = distinct_rows(states)  # contexts of one domain give the same states
        top_down[windows, contexts] = self._judge(hypotheses.states, states)[repeats]
        return top_down
