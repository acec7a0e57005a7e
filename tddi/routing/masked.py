"""Route each step without its own token, so that a cloze prediction cannot learn its answer from the route."""

from collections.abc import Callable

import numpy as np

from tddi.data.arrays import add_by_row
from tddi.data.sequences import OUTSIDE, Sequences
from tddi.method.discrepancy import Discrepancy
from tddi.method.terms.top_down import TopDownScorer
from tddi.routing.pruning import MARGIN

Mask = Callable[[Sequences, np.ndarray], Sequences]

_LONGEST_PIECE, _CELLS_AT_ONCE = 1024, 2**19
# In nats a step: about the most that Center moves one context against another.
_SWING = 3
# Sums of whole numbers are exact, so what is taken out of them leaves no trace, not even in a tie.
_UNITS_A_NAT = 2**16


def route_steps(discrepancy: Discrepancy, sequences: Sequences, mask: Mask) -> np.ndarray:
    """The best context of each step. Terms of whole sequences have read the token, and do not count."""
    if discrepancy.count == 1 or not sequences.size:
        return np.zeros(sequences.size, np.int64)
    groups = discrepancy.filled(sequences).cut(_LONGEST_PIECE).groups(max(1, _CELLS_AT_ONCE // discrepancy.count))
    return np.concatenate([_best(discrepancy, group, mask) for group in groups])


def _best(discrepancy: Discrepancy, sequences: Sequences, mask: Mask) -> np.ndarray:
    costly = [name for name, scorer in discrepancy.step_scorers.items() if isinstance(scorer, TopDownScorer)]
    totals = _from_other_steps(
        discrepancy, sequences, [name for name in discrepancy.step_scorers if name not in costly]
    )
    alive = totals <= totals.min(1, keepdims=True) + MARGIN + _SWING * sequences.lengths[sequences.rows, None]
    wanted = np.logical_or.reduceat(alive & (alive.sum(1, keepdims=True) > 1), sequences.starts)[sequences.rows]
    totals = np.where(alive, totals + _from_other_steps(discrepancy, sequences, costly, wanted), np.inf)
    # Where that leaves doubt, the steps that read the token are scored too, with a mask in its place.
    close = totals <= totals.min(1, keepdims=True) + MARGIN
    doubtful = np.flatnonzero(close.sum(1) > 1)
    if len(doubtful):
        totals[doubtful] += _from_neighbours(discrepancy, sequences, doubtful, close[doubtful], mask)
    return np.where(close, totals, np.inf).argmin(1)


def _from_other_steps(
    discrepancy: Discrepancy, sequences: Sequences, names: list[str], wanted: np.ndarray | None = None
) -> np.ndarray:
    """For each step, some terms summed over the steps of its sequence whose scores do not depend on it."""
    steps, starts, ends = np.arange(sequences.size), sequences.starts[sequences.rows], sequences.ends[sequences.rows]
    totals = np.zeros((sequences.size, discrepancy.count))
    for name, scores in discrepancy.per_step(sequences, names, wanted).items():
        reach, units = discrepancy.step_scorers[name].reach, discrepancy.total({name: scores}) * _UNITS_A_NAT
        running = np.pad(units.clip(-(2**40), 2**40).astype(np.int64).cumsum(0), ((1, 0), (0, 0)))
        first, after = np.maximum(steps - reach[-1], starts), np.minimum(steps - reach[0] + 1, ends)
        totals += (running[first] - running[starts] + running[ends] - running[after]) / _UNITS_A_NAT
    return totals


def _from_neighbours(
    discrepancy: Discrepancy, sequences: Sequences, steps: np.ndarray, wanted: np.ndarray, mask: Mask
) -> np.ndarray:
    """For each of `steps`, the terms at the other steps that read it, once it is masked."""
    span = len(discrepancy.reach) - 1
    windows = sequences.windows(range(-span, span + 1), steps)
    inside = windows != OUTSIDE
    pieces = Sequences(sequences.values[windows[inside]], inside.sum(1), sequences.words)
    offsets = (steps[:, None] - windows)[inside]
    pieces, totals = mask(pieces, np.flatnonzero(offsets == 0)), np.zeros(wanted.shape)
    for name, scorer in discrepancy.step_scorers.items():
        reads = (offsets >= scorer.reach[0]) & (offsets <= scorer.reach[-1]) & (offsets != 0)
        if reads.any() and discrepancy.terms[name].weight:
            cells = wanted[pieces.rows] & reads[:, None]
            add_by_row(totals, pieces.rows, discrepancy.total(discrepancy.per_step(pieces, [name], cells)) * cells)
    return totals
