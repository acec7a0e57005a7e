"""The rule of `route`, without scoring the contexts that are far behind."""

import numpy as np

from tddi.data.sequences import Sequences
from tddi.routing.result import Routing
from tddi.routing.route import Judge, route
from tddi.routing.shortlists import PAIRS_AT_ONCE, SHORTLISTS

# In nats, before the temperature: odds of 22,000 to 1.
MARGIN = 10.0


def route_pruned(judge: Judge, sequences: Sequences) -> Routing:
    """A context that is `MARGIN` behind the best gets an infinite discrepancy."""
    discrepancy, calibration = judge.discrepancy, judge.calibration
    shortlist = SHORTLISTS.get(type(discrepancy.step_scorers.get("top_down")))
    if shortlist is None or not discrepancy.shared.center.in_nats:
        return route(judge, sequences)
    sequences = discrepancy.filled(sequences)
    temperature = calibration.temperature(discrepancy, sequences.lengths) / sequences.observed
    candidates = shortlist(discrepancy, calibration, sequences, MARGIN * temperature[:, None])
    evidence = discrepancy.evidence(sequences)

    def scored(rows: np.ndarray, fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        size = max(1, PAIRS_AT_ONCE // discrepancy.count)
        for some in (rows[start : start + size] for start in range(0, len(rows), size)):
            terms = candidates.sums(some)
            own = np.where(candidates.alive[some], discrepancy.of_sequences(terms, sequences.lengths[some]), np.inf)
            totals = np.where(own > own.min(1, keepdims=True) + candidates.margin[some], np.inf, own)
            novelty = judge.novelty(terms, own.argmin(1), evidence[some], sequences.observed[some])
            for name, values in (novelty | {"discrepancy": totals}).items():
                fields[name][some] = values
        return fields

    # A lone candidate has won, and need not be scored unless someone asks how well it fits.
    lone = candidates.alive.sum(1) == 1
    ranks = np.where(candidates.alive, 0, np.inf)
    fields = {"discrepancy": ranks, "novelty": np.zeros(len(lone)), "p_values": np.zeros(len(lone))}
    scored(np.flatnonzero(~lone), fields)
    return Routing.deferred(
        judge.contexts, temperature, ranks, lambda: scored(np.flatnonzero(lone), fields | {"discrepancy": ranks.copy()})
    )
