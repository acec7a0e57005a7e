"""The contexts that could still win a sequence after a cheap look at it."""

from typing import Any

import numpy as np

from tddi.data.arrays import add_by_row
from tddi.data.sequences import Sequences
from tddi.routing.calibration import USUAL_LENGTH, Calibration
from tddi.routing.scorer import Terms
from tddi.routing.token_scorer import TokenScorer, token_terms
from tddi.routing.vector_scorer import VectorScorer

# Contexts that repeat a domain raise the temperature, and the others would then never be pruned.
_MOST_TOKEN_TEMPERATURE = 8
_LEAST_SWING = 0.1
PAIRS_AT_ONCE = 2**21
_PARTS, _LEAST_LAGS = 4, 2
_TRUST_IN_TILES, _DOUBT = 0.75, 0.6


class TokenShortlist:
    """The bottom-up term is cheap, so it is summed first.

    Attributes:
        alive: `[sequences, contexts]`: whether a context could come within `margin` of the best.
    """

    def __init__(self, scorer: TokenScorer, calibration: Calibration, sequences: Sequences, margin: np.ndarray) -> None:
        self.scorer, self.sequences, self.margin = scorer, sequences, margin
        self.bottom_up, self.judged = scorer.bottom_up(sequences)
        self.usual_top_down = calibration.usual_top_down
        # A context may gain from Center what it usually does, and the leader may lose as much.
        swing = self.judged * np.maximum(-self._pace(margin), _LEAST_SWING)
        self.alive = self.bottom_up - swing <= (self.bottom_up + swing).min(1, keepdims=True) + margin

    def sums(self, rows: np.ndarray) -> Terms:
        """The terms of some sequences, with an infinite top-down term where a context is out."""
        return token_terms(self._top_down(rows), self.bottom_up[rows])

    def _pace(self, margin: np.ndarray) -> np.ndarray:
        """Each context's usual top-down term a step. One that was never calibrated may do anything."""
        return np.maximum(self.usual_top_down, -margin)

    def _top_down(self, rows: np.ndarray) -> np.ndarray:
        sequences = self.sequences if len(rows) == len(self.sequences) else self.sequences.select(rows)
        alive = self.alive[rows]
        top_down = np.where(alive, 0, np.inf)
        # Beside n-grams, Center has too little weight to settle much early.
        if self.scorer.grams is None and alive.sum() > len(rows):
            alive = self._race(top_down, sequences, rows)
            top_down[alive] = 0
        self.scorer.add_top_down(top_down, sequences, np.flatnonzero(alive.any(1).repeat(sequences.lengths)), alive)
        return top_down

    def _race(self, top_down: np.ndarray, sequences: Sequences, rows: np.ndarray) -> np.ndarray:
        """Fill in `top_down` in rounds of growing length. Returns the dropped contexts that deserve another try."""
        bottom_up, margin, listed = self.bottom_up[rows], self.margin[rows], self.alive[rows]
        alive = listed & (bottom_up <= bottom_up.min(1, keepdims=True, where=listed, initial=np.inf) + margin)
        dropped_at, start, longest = np.zeros(alive.shape, np.int32), 0, sequences.lengths.max()
        while start < longest:
            end = start + max(1, start // 2) if alive.sum() > len(rows) else longest
            steps = np.flatnonzero((sequences.positions >= start) & (sequences.positions < end))
            self.scorer.add_top_down(top_down, sequences, steps, alive)
            unfinished = np.flatnonzero(sequences.lengths > end)
            places, contexts = np.nonzero(alive[unfinished])
            own = unfinished[places]
            scores, leading = top_down[own, contexts] + bottom_up[own, contexts], np.full(len(sequences), np.inf)
            np.minimum.at(leading, own, scores)
            behind = scores > leading[own] + margin[own, 0]
            alive[own[behind], contexts[behind]], dropped_at[own[behind], contexts[behind]] = False, end
            start = end

        # The leader may have started well and ended badly. Whoever could come close at its usual pace is revived.
        so_far = top_down + bottom_up
        best = so_far.min(1, keepdims=True, where=alive, initial=np.inf)
        unread = np.minimum(sequences.lengths[:, None] - dropped_at, self.judged[rows])
        top_down[~alive] = np.inf
        return ~alive & (so_far + unread * np.minimum(self._pace(margin), 0) < best + margin / 2)


class VectorShortlist:
    """Windows that tile a sequence show every frame once, at a fraction of the cost of one window a step."""

    def __init__(self, scorer: VectorScorer, sequences: Sequences, margin: np.ndarray) -> None:
        self.scorer, self.sequences, self.margin = scorer, sequences, margin
        self.alive = np.ones((len(sequences), scorer.count), bool)
        if scorer.lags >= _LEAST_LAGS and scorer.count > 1:
            rows = np.flatnonzero(sequences.lengths >= _PARTS * (scorer.lags + 1))
            for start in range(0, len(rows), size := max(1, PAIRS_AT_ONCE // (_PARTS * scorer.count))):
                some = rows[start : start + size]
                self.alive[some] = self._least_lag(sequences.select(some)) <= margin[some]

    def sums(self, rows: np.ndarray) -> Terms:
        alive = self.alive[rows]
        terms = self.scorer.sums(self.sequences.select(rows), alive)
        return terms._replace(top_down=np.where(alive, terms.top_down, np.inf))

    def _least_lag(self, sequences: Sequences) -> np.ndarray:
        """A cautious guess at how far each context is behind: the more the parts of a sequence disagree, the less."""
        size = self.scorer.lags + 1
        counts = -(-sequences.lengths // size)
        tiles = Sequences(np.empty(counts.sum()), counts)
        # The last tile ends with the sequence, and so may overlap the one before.
        ends = np.minimum(sequences.starts[tiles.rows] + size * (tiles.positions + 1), sequences.ends[tiles.rows])
        part_of = _PARTS * tiles.rows + _PARTS * tiles.positions // counts[tiles.rows]
        sums = np.zeros((_PARTS * len(sequences), self.scorer.count))
        for chunk in self.scorer.chunks(np.arange(tiles.size)):
            add_by_row(sums, part_of[chunk], self.scorer.rough(sequences, ends[chunk] - 1))
        means = (sums / np.bincount(part_of)[:, None]).reshape(len(sequences), _PARTS, -1)
        leader = np.take_along_axis(means, means.sum(1, keepdims=True).argmin(2, keepdims=True), axis=2)
        # A spike can cost the leader far more than its tile shows, so its own unevenness counts too.
        doubt = _DOUBT * ((means - leader).std(1) + leader.std(1))
        return (_TRUST_IN_TILES * (means - leader).mean(1) - doubt) * sequences.lengths[:, None]


def shortlist(
    scorer: Any, calibration: Calibration, sequences: Sequences, margin: float, temperature: np.ndarray
) -> TokenShortlist | VectorShortlist:
    if isinstance(scorer, VectorScorer):
        return VectorShortlist(scorer, sequences, margin * temperature)
    cooling = min(1, _MOST_TOKEN_TEMPERATURE / float(calibration.temperature(USUAL_LENGTH)))
    return TokenShortlist(scorer, calibration, sequences, margin * temperature * cooling)
