"""Split a window into pieces of one domain each."""

from collections.abc import Iterator, Sequence

import numpy as np

from tddi.data.arrays import distinct
from tddi.discovery.evidence import Events, coverage, excess, familiar, nats

# Two sides are foreign if they share this few events, or this few of the events of their shared tokens.
_LEAST_OVERLAP, _LEAST_AGREEMENT = 0.25, 0.65
# Fewer steps show too little of a domain to be held against another body of data.
LEAST_STEPS = 200
_LEAST_STEPS_BESIDE_A_CUT, _LEAST_FOREIGN_STEPS = 1000, 8
_FIRST_CUTS = (1 / 2, 1 / 6, 5 / 6)
_REGROUPINGS, _POWER_ITERATIONS, _EDGE = 12, 30, 3


def split(views: Sequence[Events], rows: np.ndarray) -> list[np.ndarray]:
    """Groups of `rows`, in order of their first."""
    pieces, unsplit = [], [rows]
    while unsplit:
        rows = unsplit.pop()
        sides = (_Piece(events, rows).boundary() for events in views)
        side = next((side for side in sides if side is not None), None)
        if side is None:
            pieces.append(rows)
        else:
            unsplit += [rows[side], rows[~side]]
    return sorted(pieces, key=min)


class _Piece:
    """A *side* is a mask over the piece's sequences."""

    def __init__(self, events: Events, rows: np.ndarray) -> None:
        from scipy.sparse import csr_array  # routing starts sooner without it

        sequences = events.sequences.select(rows)
        self.events, self.rows, self.sequences, self.counts = events, rows, sequences, events.counts(sequences)
        arrays = np.ones(sequences.size), sequences.values.astype(np.int32), np.append(0, sequences.ends)
        cells = csr_array(arrays, (len(sequences), len(self.counts)))
        cells.sum_duplicates()
        # A sequence that is left out of the counts takes its own with it, so cells are told apart by those too.
        keys, columns = distinct(cells.data.astype(np.int64) * len(self.counts) + cells.indices)
        self.own_counts, self.kinds = np.divmod(keys, len(self.counts))
        self.by_kind, self.by_own_count = cells.T, csr_array((cells.data, columns, cells.indptr))

    def boundary(self) -> np.ndarray | None:
        """A side that is another domain than the rest, if there is one."""
        if self.sequences.size < LEAST_STEPS or len(self.sequences) < 2:
            return None
        for seed in self._seeds():
            side = self._regrouped(seed)
            if self._is_foreign(side) and self.events.can_part(self.rows, side):
                return side
        return next((cut for cut in map(self._cut, _FIRST_CUTS) if cut is not None), None)

    def _seeds(self) -> Iterator[np.ndarray]:
        yield self._principal_side()
        yield self._dissenting_side()
        order = np.arange(len(self.sequences))
        yield order < _EDGE
        yield order[::-1] < _EDGE

    def _dissenting_side(self) -> np.ndarray:
        """The sequences with the commonest event that gives a token another label than its usual one."""
        counts, usual = self.counts[:-1], np.zeros(len(self.counts), np.int64)
        np.maximum.at(usual, self.events.tokens, counts)
        dissent = np.argmax(counts * (counts < usual[self.events.tokens]))
        return self.by_own_count @ (self.kinds == dissent) > 0

    def _principal_side(self) -> np.ndarray:
        """The sign of the slowest mode of a random walk between sequences and their events."""
        # Left to stay in its own sequence, the walk would single out sequences of rare words.
        shares, lengths = 1 / np.maximum(self.counts[self.kinds] - self.own_counts, 1), self.sequences.lengths
        staying = self.by_own_count @ (shares * self.own_counts)
        mode = np.random.default_rng(0).normal(size=len(lengths))
        for _ in range(_POWER_ITERATIONS):
            mode = (self.by_own_count @ (shares * (self.by_kind @ mode).take(self.kinds)) - staying * mode) / lengths
            mode -= mode @ lengths / self.sequences.size
        return mode > 0

    def _preference(self, side: np.ndarray) -> np.ndarray:
        """How many nats each sequence saves on `side`, with itself left out of the counts."""
        lengths, on_side, costs = self.sequences.lengths, self._counts_on(side), []
        for member, counts in ((~side, self.counts - on_side), (side, on_side)):
            total, theirs = counts.sum(), counts.take(self.kinds)
            others = theirs - self.own_counts
            parts = nats(theirs, total), nats(others, total), others > 0
            outside, inside, seen = (self.by_own_count @ part for part in parts)
            # A member also leaves the total, which makes each event that the others have seen likelier.
            shrinking = np.log(np.maximum(total - lengths, 1) / max(total, 1))
            costs.append(np.where(member, inside + seen * shrinking, outside))
        return costs[0] - costs[1]

    def _counts_on(self, side: np.ndarray) -> np.ndarray:
        return (self.by_kind @ side).astype(np.int64)

    def _regrouped(self, side: np.ndarray) -> np.ndarray:
        """Move each sequence to the side that explains it, and in doubt to that of its neighbours."""
        for _ in range(_REGROUPINGS):
            preference = self._preference(side)
            signs = np.sign(preference)
            switches = (np.sum(signs[1:] != signs[:-1]) + 0.5) / len(signs)
            moved = preference + np.log(1 / switches - 1) * np.convolve(signs, [1, 0, 1])[1:-1] > 0
            if (moved == side).all():
                break
            side = moved
        return side

    def _is_foreign(self, side: np.ndarray) -> bool:
        """Whether the sides share few events. Kinds of sentences of one domain share far more."""
        counts = self._counts_on(side)
        smaller, larger = sorted((counts, self.counts - counts), key=np.sum)
        if smaller.sum() < _LEAST_FOREIGN_STEPS * self.events.density:
            return False
        by_token = [np.bincount(self.events.tokens, part[:-1]) for part in (smaller, larger)]
        events, tokens = (np.average(familiar(*pair), weights=pair[0]) for pair in ((smaller, larger), by_token))
        return events < max(_LEAST_OVERLAP * coverage(larger), _LEAST_AGREEMENT * tokens)

    def _cut(self, share: float) -> np.ndarray | None:
        """The start of the piece, if it gives way to a close domain at some moment; the search starts at `share`."""
        ends, size = self.sequences.ends, self.sequences.size
        side = ends <= size * share
        for _ in range(3):
            last = np.argmax(np.cumsum(self._preference(side)))
            side = np.arange(len(ends)) <= last
        if min(ends[last], size - ends[last]) < _LEAST_STEPS_BESIDE_A_CUT * self.events.density:
            return None
        smaller, larger = sorted(map(self.sequences.select, (side, ~side)), key=lambda part: part.size)
        return side if excess(self.events, smaller, self.events.counts(larger)) > 0 else None
