"""The two terms of the discrepancy, for steps and sequences under every context."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from tddi.data.arrays import add_by_row, distinct, distinct_rows
from tddi.data.sequences import Sequences
from tddi.nets.context import Context
from tddi.nets.inference import inference
from tddi.nets.shared import Shared
from tddi.nets.windows import take
from tddi.routing.hypotheses import Hypotheses, Hypothesiser

# Steps times contexts held at once. Repeated windows are found within a chunk, so larger is faster.
_TOKEN_CHUNK, _WINDOW_CHUNK = 2**21, 2**18
_CENTER_BATCH = 4096


class Scorer:
    """A read-only view of the shared networks and of some contexts."""

    def __init__(self, shared: Shared, contexts: Sequence[Context]) -> None:
        self.shared, self.count = shared, len(contexts)
        with inference(shared.device):
            self.hypothesiser = Hypothesiser(shared, contexts)
        self.chunk = max(1, (_TOKEN_CHUNK if contexts[0].pointwise else _WINDOW_CHUNK) // self.count)

    def terms(self, sequences: Sequences, history_from: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The top-down and the bottom-up term of each step, `[steps, contexts]`.

        With `history_from`, Center reads that context's states whichever it judges: the oracle step.
        """
        top_down, bottom_up = np.empty((2, sequences.size, self.count), np.float32)
        for steps in self._chunks(np.arange(sequences.size)):
            top_down[steps], bottom_up[steps] = self._at(sequences, steps, history_from=history_from)
        return top_down, bottom_up

    def sums(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """The two terms of each sequence, `[sequences, contexts]`, with nothing pruned."""
        top_down, bottom_up = np.zeros((2, len(sequences), self.count))
        for steps in self._chunks(np.arange(sequences.size)):
            for totals, term in zip((top_down, bottom_up), self._at(sequences, steps), strict=True):
                add_by_row(totals, sequences.rows[steps], term)
        return top_down, bottom_up

    def bottom_up(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """Each sequence's bottom-up term, and how many of its steps Center would judge."""
        index, (surprise, judged) = self.hypothesiser.index, np.zeros((2, len(sequences), self.count))
        for steps in self._chunks(np.arange(sequences.size)):
            keys, kinds = distinct(sequences.values[steps])
            entries = index.entries(keys)
            add_by_row(surprise, sequences.rows[steps], index.surprise(keys, entries), kinds)
            add_by_row(judged, sequences.rows[steps], index.judged(entries), kinds)
        return surprise, judged

    def add_top_down(self, totals: np.ndarray, sequences: Sequences, steps: np.ndarray, alive: np.ndarray) -> None:
        """Add the top-down term of `steps` to `totals` where `alive`; both are `[sequences, contexts]`."""
        for chunk in self._chunks(steps):
            rows = sequences.rows[chunk]
            places, contexts = np.nonzero(alive[rows])
            with inference(self.shared.device):
                hypotheses = self.hypothesiser(sequences, chunk)
                windows = hypotheses.window_of[places]
                wanted = np.zeros((len(hypotheses.windows), self.count), bool)
                wanted[windows, contexts] = True
                top_down = self._top_down(hypotheses, wanted)[windows, contexts]
            np.add.at(totals.reshape(-1), rows[places] * self.count + contexts, top_down.astype(np.float64))

    def latest(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two terms of the last of some keys, `[contexts]`, with the least overhead."""
        hypothesiser, index = self.hypothesiser, self.hypothesiser.index
        if hypothesiser.table is None:
            top_down, bottom_up = self._at(Sequences(keys, np.array([len(keys)])), np.array([len(keys) - 1]))
            return top_down[0], bottom_up[0]
        entries, places = index.entries(keys), np.array([*self.shared.center.reach, 0]) + len(keys) - 1
        windows = (hypothesiser.row_of_entry[entries[places.clip(min=0)].T] + 1) * (places >= 0)
        with inference(self.shared.device):
            top_down = self.shared.top_down(take(hypothesiser.table, windows))
        return top_down * index.judged(entries[-1]), index.surprise(keys[-1:], entries[-1:])[0]

    def _at(
        self, sequences: Sequences, steps: np.ndarray, history_from: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The two terms of a few steps."""
        with inference(self.shared.device):
            hypotheses = self.hypothesiser(sequences, steps)
            top_down = self._top_down(hypotheses, True, history_from)
        surprise = self.hypothesiser.index.surprise(hypotheses.keys, hypotheses.entries)
        return top_down[hypotheses.window_of], surprise[hypotheses.kinds[hypotheses.window_of]]

    def _judge(self, states: Tensor, windows: np.ndarray) -> np.ndarray:
        """The top-down term of windows of rows of `states`."""
        top_down = np.empty(len(windows), np.float32)
        for start in range(0, len(windows), _CENTER_BATCH):
            batch = slice(start, start + _CENTER_BATCH)
            top_down[batch] = self.shared.top_down(take(states, windows[batch]))
        return top_down

    def _chunks(self, steps: np.ndarray) -> Iterator[np.ndarray]:
        return (steps[start : start + self.chunk] for start in range(0, len(steps), self.chunk))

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
