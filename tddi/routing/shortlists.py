"""The contexts that could still win a sequence after a cheap look at it."""

from functools import partial
from typing import Any, cast

import numpy as np

from tddi.data.arrays import add_by_row
from tddi.data.sequences import Sequences
from tddi.devices import inference
from tddi.method.discrepancy import Discrepancy, Scores
from tddi.method.terms.frames import FrameScorer, FrameTopDownScorer
from tddi.method.terms.term import Chunk
from tddi.method.terms.top_down import TopDownScorer
from tddi.routing.calibration import Calibration
from tddi.routing.temperature import USUAL_LENGTH

# Contexts that repeat a domain raise the temperature, and the others would then never be pruned.
_MOST_TOKEN_TEMPERATURE = 8
_LEAST_SWING = 0.1
PAIRS_AT_ONCE = 2**21
_PARTS, _LEAST_LAGS = 4, 2
_TRUST_IN_TILES, _DOUBT = 0.75, 0.6


class TokenShortlist:
    """The other terms are cheap, so they are summed before Center runs.

    Attributes:
        alive: `[sequences, contexts]`: whether a context could come within `margin` of the best.
    """

    def __init__(
        self, discrepancy: Discrepancy, calibration: Calibration, sequences: Sequences, margin: np.ndarray
    ) -> None:
        self.discrepancy, self.sequences, self.usual_top_down = discrepancy, sequences, calibration.usual_top_down
        cooling = _MOST_TOKEN_TEMPERATURE / float(calibration.step_temperature(USUAL_LENGTH))
        self.margin = margin if discrepancy.profile else margin * min(1, cooling)
        self.scorer = cast(TopDownScorer, discrepancy.step_scorers["top_down"])
        self.judged = np.zeros((len(sequences), discrepancy.count))
        cheap = [name for name in discrepancy.terms if name != "top_down"]
        self.cheap_terms = discrepancy.sums(sequences, cheap, on_chunk=partial(self.scorer.count_judged, self.judged))
        self.cheap = np.zeros_like(self.judged) + discrepancy.total(self.cheap_terms)
        # A context may gain from Center what it usually does, and the leader may lose as much.
        swing = self.judged * np.maximum(-self._pace(self.margin), _LEAST_SWING)
        self.alive = self.cheap - swing <= (self.cheap + swing).min(1, keepdims=True) + self.margin

    def sums(self, rows: np.ndarray) -> Scores:
        """The terms of some sequences, with an infinite top-down term where a context is out."""
        top_down = self._top_down(rows) / self.scorer.term.weight
        return {"top_down": top_down} | {name: sums[rows] for name, sums in self.cheap_terms.items()}

    def _pace(self, margin: np.ndarray) -> np.ndarray:
        """Each context's usual top-down term a step. One that was never calibrated may do anything."""
        return np.maximum(self.usual_top_down, -margin)

    def _top_down(self, rows: np.ndarray) -> np.ndarray:
        sequences = self.sequences if len(rows) == len(self.sequences) else self.sequences.select(rows)
        alive = self.alive[rows]
        top_down = np.where(alive, 0, np.inf)
        # With less weight, Center settles too little early.
        if self.scorer.term.weight >= 1 and alive.sum() > len(rows):
            alive = self._race(top_down, sequences, rows)
            top_down[alive] = 0
        self._add_top_down(top_down, sequences, np.flatnonzero(alive.any(1).repeat(sequences.lengths)), alive)
        return top_down

    def _add_top_down(self, totals: np.ndarray, sequences: Sequences, steps: np.ndarray, alive: np.ndarray) -> None:
        """Add the weighted term of `steps` to `totals` where `alive`; both are `[sequences, contexts]`."""
        for chunk in self.discrepancy.chunks(sequences, steps):
            chunk.wanted = alive.take(chunk.rows, axis=0)
            add_by_row(totals, chunk.rows, self.discrepancy.total(self.discrepancy.at(chunk, ["top_down"])))

    def _race(self, top_down: np.ndarray, sequences: Sequences, rows: np.ndarray) -> np.ndarray:
        """Fill in `top_down` in rounds of growing length. Returns the dropped contexts that deserve another try."""
        cheap, margin, listed = self.cheap[rows], self.margin[rows], self.alive[rows]
        alive = listed & (cheap <= cheap.min(1, keepdims=True, where=listed, initial=np.inf) + margin)
        dropped_at, start, longest = np.zeros(alive.shape, np.int32), 0, sequences.lengths.max()
        while start < longest:
            end = start + max(1, start // 2) if alive.sum() > len(rows) else longest
            steps = np.flatnonzero((sequences.positions >= start) & (sequences.positions < end))
            self._add_top_down(top_down, sequences, steps, alive)
            unfinished = np.flatnonzero(sequences.lengths > end)
            places, contexts = np.nonzero(alive[unfinished])
            own = unfinished[places]
            scores, leading = top_down[own, contexts] + cheap[own, contexts], np.full(len(sequences), np.inf)
            np.minimum.at(leading, own, scores)
            behind = scores > leading[own] + margin[own, 0]
            alive[own[behind], contexts[behind]], dropped_at[own[behind], contexts[behind]] = False, end
            start = end

        # The leader may have started well and ended badly. Whoever could come close at its usual pace is revived.
        so_far = top_down + cheap
        best = so_far.min(1, keepdims=True, where=alive, initial=np.inf)
        unread = np.minimum(sequences.lengths[:, None] - dropped_at, self.judged[rows])
        top_down[~alive] = np.inf
        return ~alive & (so_far + unread * np.minimum(self._pace(margin), 0) < best + margin / 2)


class VectorShortlist:
    """Windows that tile a sequence show every frame once, at a fraction of the cost of one window a step."""

    def __init__(
        self, discrepancy: Discrepancy, calibration: Calibration, sequences: Sequences, margin: np.ndarray
    ) -> None:
        self.discrepancy, self.sequences, self.margin = discrepancy, sequences, margin
        self.scorer = cast(FrameScorer, discrepancy.step_scorers["top_down"])
        self.costly = [name for name, scorer in discrepancy.step_scorers.items() if isinstance(scorer, FrameScorer)]
        self.cheap_terms = discrepancy.sums(sequences, [name for name in discrepancy.terms if name not in self.costly])
        lags = np.full((len(sequences), discrepancy.count), -np.inf)
        leaders = np.zeros((len(sequences), 1), np.int64)
        if self.scorer.lags >= _LEAST_LAGS and discrepancy.count > 1:
            rows = np.flatnonzero(sequences.lengths >= _PARTS * (self.scorer.lags + 1))
            for start in range(0, len(rows), size := max(1, PAIRS_AT_ONCE // (_PARTS * discrepancy.count))):
                some = rows[start : start + size]
                lags[some], leaders[some] = self._least_lags(sequences.select(some))
        cheap, most = (
            np.zeros(lags.shape) + discrepancy.total(self.cheap_terms),
            discrepancy.most_lag(sequences.lengths),
        )
        self.alive = np.minimum(lags, most) + cheap - np.take_along_axis(cheap, leaders, axis=1) <= margin
        self.alive &= cheap <= (cheap + most).min(1, keepdims=True) + margin
        # A limit on the lag is counted from the context that the frames favour, even if that one is out.
        self.scored = self.alive | (lags <= 0)

    def sums(self, rows: np.ndarray) -> Scores:
        """The terms of some sequences, with an infinite top-down term where a context was not scored."""
        terms = self.discrepancy.sums(self.sequences.select(rows), self.costly, self.scored[rows])
        terms["top_down"][~self.scored[rows]] = np.inf
        return terms | {name: sums[rows] for name, sums in self.cheap_terms.items()}

    def _least_lags(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """A cautious guess at how far each context is behind the leader, and the leader's column.

        The more the parts of a sequence disagree, the smaller the guess.
        """
        size = self.scorer.lags + 1
        counts = -(-sequences.lengths // size)
        tiles = Sequences(np.empty(counts.sum()), counts)
        # The last tile ends with the sequence, and so may overlap the one before.
        ends = np.minimum(sequences.starts[tiles.rows] + size * (tiles.positions + 1), sequences.ends[tiles.rows])
        part_of = _PARTS * tiles.rows + _PARTS * tiles.positions // counts[tiles.rows]
        sums = np.zeros((_PARTS * len(sequences), self.scorer.count))
        for start in range(0, tiles.size, self.discrepancy.chunk_size):
            some = slice(start, start + self.discrepancy.chunk_size)
            add_by_row(sums, part_of[some], self._rough(Chunk(sequences, ends[some] - 1)))
        means = (sums / np.bincount(part_of)[:, None]).reshape(len(sequences), _PARTS, -1)
        first = means.mean(1).argmin(1, keepdims=True)
        leader = np.take_along_axis(means, first[:, None], axis=2)
        # A spike can cost the leader far more than its tile shows, so its own unevenness counts too.
        doubt = _DOUBT * ((means - leader).std(1) + leader.std(1))
        return (_TRUST_IN_TILES * (means - leader).mean(1) - doubt) * sequences.lengths[:, None], first

    def _rough(self, chunk: Chunk) -> np.ndarray:
        """About the costly terms of a step near each of a chunk's, from its whole window and without Center."""
        sequences, earlier = chunk.with_history(self.scorer.lags)
        with inference(self.discrepancy.shared.device):
            explained = self.scorer.processors(sequences, chunk.steps - chunk.steps[0] + earlier)
        surprise = (explained.present + explained.past) / 2
        guesses = {"top_down": surprise, "bottom_up": surprise / self.scorer.lags}
        return self.discrepancy.total({name: guess for name, guess in guesses.items() if name in self.costly})


SHORTLISTS: dict[type, Any] = {TopDownScorer: TokenShortlist, FrameTopDownScorer: VectorShortlist}
