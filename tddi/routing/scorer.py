"""The discrepancy of steps and sequences under every context."""

from collections.abc import Iterator, Sequence

import numpy as np

from tddi.data.sequences import Sequences
from tddi.nets.context import Context
from tddi.nets.inference import inference
from tddi.nets.shared import Shared
from tddi.nets.windows import take
from tddi.routing.hypotheses import Hypotheses, Hypothesiser

# Steps times contexts held at once. Shared windows are found within a chunk, so larger is faster.
_TOKEN_CHUNK, _WINDOW_CHUNK = 2**22, 2**18
_CENTER_BATCH = 4096


class Scorer:
    """A read-only view of the shared networks and of some contexts."""

    def __init__(self, shared: Shared, contexts: Sequence[Context]) -> None:
        self.shared, self.count = shared, len(contexts)
        pointwise = contexts[0].pointwise
        with inference(shared.device):
            self.hypotheses = Hypothesiser(shared, contexts)
        self.chunk = max(1, (_TOKEN_CHUNK if pointwise else _WINDOW_CHUNK) // self.count)

    def discrepancy(self, sequences: Sequences) -> np.ndarray:
        """The sum of both terms over each sequence, `[sequences, contexts]`."""
        totals = np.zeros((len(sequences), self.count))
        for steps, top_down, bottom_up in self._chunks(sequences):
            add_by_row(totals, sequences.rows[steps], top_down + bottom_up)
        return totals

    def terms(self, sequences: Sequences, history_from: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The top-down and the bottom-up term, each `[steps, contexts]`.

        With `history_from`, Center reads that context's states whichever it judges: the oracle step.
        """
        top_down, bottom_up = np.empty((2, sequences.size, self.count), np.float32)
        for steps, *terms in self._chunks(sequences, history_from):
            top_down[steps], bottom_up[steps] = terms
        return top_down, bottom_up

    def _chunks(
        self, sequences: Sequences, history_from: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for start in range(0, sequences.size, self.chunk):
            steps = np.arange(start, min(start + self.chunk, sequences.size))
            with inference(self.shared.device):
                hypotheses = self.hypotheses(sequences, steps)
                top_down = self._top_down(hypotheses, hypotheses.judged[hypotheses.kinds], history_from)
            window_of = hypotheses.window_of
            yield steps, top_down[window_of], hypotheses.surprise[hypotheses.kinds[window_of]]

    def _top_down(self, hypotheses: Hypotheses, wanted: np.ndarray, history_from: int | None) -> np.ndarray:
        """The top-down term of `[windows, contexts]` where `wanted`, and 0 elsewhere."""
        top_down = np.zeros(wanted.shape, np.float32)
        pairs = np.flatnonzero(wanted)
        for start in range(0, len(pairs), _CENTER_BATCH):
            windows, contexts = np.divmod(pairs[start : start + _CENTER_BATCH], self.count)
            kinds = hypotheses.windows[windows]
            states = hypotheses.state_of[kinds, contexts[:, None]]
            if history_from is not None:
                states[:, :-1] = hypotheses.state_of[kinds[:, :-1], history_from]
            top_down[windows, contexts] = self.shared.top_down(take(hypotheses.states, states)).cpu().numpy()
        return top_down


def add_by_row(totals: np.ndarray, sorted_rows: np.ndarray, values: np.ndarray) -> None:
    """Add each of `values` to its row of `totals`."""
    starts = np.flatnonzero(np.diff(sorted_rows, prepend=-1))
    totals[sorted_rows[starts]] += np.add.reduceat(values, starts, dtype=np.float64)
