"""The rule of `route`, without scoring the contexts that are far behind."""

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.discrepancy import Discrepancy
from tddi.routing.calibration import Calibration
from tddi.routing.result import Routing
from tddi.routing.route import route, winners_novelty
from tddi.routing.shortlists import PAIRS_AT_ONCE, SHORTLISTS

# In nats, before the temperature: odds of 22,000 to 1.
MARGIN = 10.0


def route_pruned(
    contexts: list[str], discrepancy: Discrepancy, calibration: Calibration, sequences: Sequences
) -> Routing:
    """A context that is `MARGIN` behind the best gets an infinite discrepancy."""
    shortlist = SHORTLISTS.get(type(discrepancy.step_scorers.get("top_down")))
    if shortlist is None or not discrepancy.shared.center.in_nats:
        return route(contexts, discrepancy, calibration, sequences)
    temperature = calibration.temperature(discrepancy, sequences.lengths)
    candidates = shortlist(discrepancy, calibration, sequences, MARGIN * temperature[:, None])

    evidence = discrepancy.evidence(sequences)

    def scored(rows: np.ndarray, totals: np.ndarray, novelty: np.ndarray) -> dict[str, np.ndarray]:
        size = max(1, PAIRS_AT_ONCE // discrepancy.count)
        for some in (rows[start : start + size] for start in range(0, len(rows), size)):
            terms = candidates.sums(some)
            own = np.where(candidates.alive[some], discrepancy.of_sequences(terms, sequences.lengths[some]), np.inf)
            totals[some] = np.where(own > own.min(1, keepdims=True) + candidates.margin[some], np.inf, own)
            novelty[some] = winners_novelty(discrepancy, calibration, terms, own.argmin(1), evidence[some])
        return {"discrepancy": totals, "novelty": novelty}

    # A lone candidate has won, and need not be scored unless someone asks how well it fits.
    lone = candidates.alive.sum(1) == 1
    ranks, novelty = scored(np.flatnonzero(~lone), np.where(candidates.alive, 0, np.inf), np.zeros(len(lone))).values()
    return Routing.deferred(contexts, temperature, ranks, lambda: scored(np.flatnonzero(lone), ranks.copy(), novelty))
