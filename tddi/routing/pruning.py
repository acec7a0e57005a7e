"""Stop scoring the hypotheses that have fallen far behind."""

from collections.abc import Iterator

import numpy as np

from tddi.data.sequences import Sequences
from tddi.routing.calibration import Calibration
from tddi.routing.scorer import Terms
from tddi.routing.token_scorer import TokenScorer, token_terms

# In nats, before the temperature: odds of 22,000 to 1.
MARGIN = 10.0
# Contexts that repeat a domain raise the temperature, and the others would then never be pruned.
_MOST_TEMPERATURE = 8
_PAIRS_AT_ONCE = 2**21
# Below this many steps times contexts, rounds cost more than they save.
_LEAST_WORK = 4096


def pruned_sums(scorer: TokenScorer, calibration: Calibration, sequences: Sequences) -> Terms:
    """`Scorer.sums`, with an infinite top-down term wherever a context is `MARGIN` behind the best."""
    margin = MARGIN * np.minimum(calibration.temperature(sequences.lengths[:, None]), _MOST_TEMPERATURE)
    if sequences.size * scorer.count < _LEAST_WORK:
        top_down, bottom_up, _ = scorer.sums(sequences)
    else:
        top_down, bottom_up = np.zeros((2, len(sequences), scorer.count))
        group = max(1, _PAIRS_AT_ONCE // scorer.count)
        for rows in (slice(start, start + group) for start in range(0, len(sequences), group)):
            top_down[rows], bottom_up[rows] = _race(scorer, calibration, sequences.select(rows), margin[rows])
    top_down[_lag(top_down + bottom_up) > margin] = np.inf
    return token_terms(top_down, bottom_up)


def _race(
    scorer: TokenScorer, calibration: Calibration, sequences: Sequences, margin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cheap bottom-up term is summed first, and Center then reads on in rounds of growing length."""
    bottom_up, judged = scorer.bottom_up(sequences)
    alive = _lag(bottom_up) <= margin
    top_down, dropped_at = np.zeros_like(bottom_up), np.zeros(alive.shape, np.int32)
    for start, end in _rounds(sequences.lengths.max()):
        steps = np.flatnonzero((sequences.positions >= start) & (sequences.positions < end))
        scorer.add_top_down(top_down, sequences, steps, alive)
        unfinished = np.flatnonzero(sequences.lengths > end)
        places, contexts = np.nonzero(alive[unfinished])
        rows = unfinished[places]
        scores, leading = top_down[rows, contexts] + bottom_up[rows, contexts], np.full(len(sequences), np.inf)
        np.minimum.at(leading, rows, scores)
        behind = scores > leading[rows] + margin[rows, 0]
        alive[rows[behind], contexts[behind]], dropped_at[rows[behind], contexts[behind]] = False, end

    # The leader may have started well and ended badly. Whoever could then win at its usual pace is revived.
    so_far = top_down + bottom_up
    best = so_far.min(1, keepdims=True, where=alive, initial=np.inf)
    unread = np.minimum(sequences.lengths[:, None] - dropped_at, judged)
    revived = ~alive & (so_far + unread * calibration.usual_top_down.clip(-margin, 0) < best)
    top_down[~alive] = np.inf
    top_down[revived] = 0
    scorer.add_top_down(top_down, sequences, np.flatnonzero(revived.any(1)[sequences.rows]), revived)
    return top_down, bottom_up


def _rounds(longest: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start < longest:
        end = start + max(1, start // 2)
        yield start, end
        start = end


def _lag(discrepancy: np.ndarray) -> np.ndarray:
    return discrepancy - discrepancy.min(1, keepdims=True)
