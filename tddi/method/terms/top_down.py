"""The top-down term of tokens: did Center expect these macro states?"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from tddi.data.arrays import add_by_row, take, without_repeats
from tddi.method.terms.term import Chunk, Hypotheses, StepScorer, Term
from tddi.method.token_processor import TokenProcessors

_CENTER_BATCH = 4096
_CELLS_WITHOUT_A_TABLE = 2**18


@dataclass
class TopDown(Term):
    """`distance(Center(s_{t-k}, ..., s_{t-1}), s_t)` at each step, for the states `s` of each context.

    Attributes:
        memory: The share of Center's table in it. The table abstains on a state that it never saw.
        judges_unseen: Whether it counts at a token that the context has never seen, whose state is only a guess.
    """

    name, per_step = "top_down", True
    weight: float = 1.0
    novelty_weight: float = 1.0
    memory: float = 0.0
    judges_unseen: bool = False

    def scorer(self, hypotheses: Hypotheses) -> StepScorer:
        return TopDownScorer(self, hypotheses)


class TopDownScorer(StepScorer):
    def __init__(self, term: TopDown, hypotheses: Hypotheses) -> None:
        shared, self.term, self.count = hypotheses.shared, term, len(hypotheses)
        self.center, self.processors = shared.center, hypotheses.processors(TokenProcessors)
        reach, table, memory = shared.processor.reach, self.processors.table, shared.center.memory
        lookahead = 0 if shared.schema.isolates_tokens else max(0, *reach)
        self.reach = range(min(0, *reach) + min(shared.history), lookahead + 1)
        self.codes = None if table is None or memory is None else memory.codes(table)
        if table is None:
            self.most_cells = _CELLS_WITHOUT_A_TABLE

    def __call__(self, chunk: Chunk) -> np.ndarray:
        found = self.processors(chunk.sequences, chunk.steps)
        judged = found.seen | self.term.judges_unseen
        cells = np.flatnonzero(judged if chunk.wanted is None else judged & chunk.wanted)
        steps, contexts = np.divmod(cells, self.count)
        places = (found.windows * self.count).take(steps, axis=1)
        places[:-1] += contexts if chunk.oracle is None else chunk.oracle
        places[-1] += contexts
        # Phrases recur, and contexts of one domain give the same states.
        windows, kinds = without_repeats(found.state_of.take(places).T)
        scores = np.zeros(judged.shape, np.float32)
        scores.ravel()[cells] = self._judge(found.states, windows).take(kinds)
        return scores

    def count_judged(self, totals: np.ndarray, chunk: Chunk) -> None:
        """Add the number of steps at which the term counts to each sequence's row of `totals`."""
        keys, kinds = chunk.tokens
        add_by_row(totals, chunk.rows, self.processors.seen(keys) | self.term.judges_unseen, kinds)

    def _judge(self, states: Tensor, windows: np.ndarray) -> np.ndarray:
        """The term for windows of rows of `states`."""
        scores, memory = np.empty(len(windows), np.float32), self.center.memory
        for start in range(0, len(windows), _CENTER_BATCH):
            batch = windows[start : start + _CENTER_BATCH]
            score = self.center.contradiction(gathered := take(states, batch))
            if memory is not None:
                recalled = memory.log_ratio(memory.codes(gathered) if self.codes is None else self.codes.take(batch))
                score = np.where(np.isnan(recalled), score, score + self.term.memory * (recalled - score))
            scores[start : start + len(batch)] = score
        return scores
