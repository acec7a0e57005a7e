"""A few rows that are added to a context correct the router, so their copies go to that context from then on.

One row moves the statistics of a large context too little to change a winner. Each context therefore keeps, for its
latest corrections, an exact hash, a hash that ignores typing or rounding, and a serial number.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tddi.data.copies import exact_and_loose_hashes
from tddi.data.sequences import Sequences
from tddi.method.context import Context
from tddi.routing.result import Routing

_MOST_ROWS_OF_A_CORRECTION = 32
_MOST_KEPT = 4096
# Added to the counts of the winner and of its rival. An uncontested correction has odds of 300 to 1.
_FOR_THE_WINNER, _FOR_THE_RIVAL = 0.5, 0.005


def corrections_with(context: Context, contexts: Iterable[Context], inputs: Sequences) -> np.ndarray:
    """The `corrections` of one of the `contexts`, once it has learned `inputs`."""
    if len(inputs) > _MOST_ROWS_OF_A_CORRECTION:
        return context.corrections
    serial = 1 + max((own.corrections[-1, 2] for own in contexts if len(own.corrections)), default=0)
    added = np.column_stack([exact_and_loose_hashes(inputs), np.full(len(inputs), serial)])
    return joined_corrections([context.corrections, added])


def joined_corrections(parts: Sequence[np.ndarray]) -> np.ndarray:
    rows = np.vstack(parts)
    return rows[np.argsort(rows[:, 2], kind="stable")[-_MOST_KEPT:]]


class Corrections:
    """Those of one list of contexts. A row that was given to several goes to the commonest, and then to the latest."""

    def __init__(self, contexts: Sequence[Context]) -> None:
        rows = np.vstack([own.corrections for own in contexts])
        owners = np.arange(len(contexts)).repeat([len(own.corrections) for own in contexts])
        order = np.argsort(-rows[:, 2], kind="stable")
        self._owners: list[dict[int, list[int]]] = [defaultdict(list), defaultdict(list)]
        for owners_of, hashes in zip(self._owners, rows[order, :2].T.tolist(), strict=True):
            for key, owner in zip(hashes, owners[order].tolist(), strict=True):
                owners_of[key].append(owner)

    def applied(self, routing: Routing, sequences: Sequences) -> Routing:
        """A corrected row's context is ahead of all others, and the row is not unknown."""
        if not (found := self._found(sequences)):
            return routing
        totals, novelty, p_values = routing.discrepancy.copy(), routing.novelty.copy(), routing.p_values.copy()
        for row, owners in found.items():
            counts = np.bincount(owners)
            winner = max(owners, key=counts.__getitem__)
            rival = np.delete(counts, winner).max(initial=0)
            lead = np.log((counts[winner] + _FOR_THE_WINNER) / (rival + _FOR_THE_RIVAL))
            best_other = np.delete(totals[row], winner).min(initial=np.inf)
            totals[row, winner] = min(totals[row, winner], best_other - lead * routing.temperature[row])
            if novelty[row] > 0:
                novelty[row], p_values[row] = 0, 1
        return replace(routing, discrepancy=totals, novelty=novelty, p_values=p_values)

    def _found(self, sequences: Sequences) -> dict[int, list[int]]:
        """For each corrected row, the columns that it was given to, latest first."""
        exact, loose = self._owners
        if not exact or not sequences.size:
            return {}
        rows, hashes = np.flatnonzero(sequences.lengths), exact_and_loose_hashes(sequences.without_empty())
        return {
            row: owners
            for row, (first, second) in zip(rows.tolist(), hashes.tolist(), strict=True)
            if (owners := exact.get(first) or loose.get(second))
        }
