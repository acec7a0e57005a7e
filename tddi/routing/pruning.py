"""Route without scoring the hypotheses that are far behind."""

import numpy as np

from tddi.data.sequences import Sequences
from tddi.routing.calibration import Calibration
from tddi.routing.result import Routing
from tddi.routing.scorer import Scorer, Terms
from tddi.routing.shortlists import shortlist

# In nats, before the temperature: odds of 22,000 to 1.
MARGIN = 10.0


def route(contexts: list[str], scorer: Scorer, calibration: Calibration, sequences: Sequences, exact: bool) -> Routing:
    """Unless `exact`, a context that is `MARGIN` behind the best gets an infinite discrepancy."""
    temperature = calibration.temperature(sequences.lengths)

    def measured(terms: Terms) -> dict[str, np.ndarray]:
        discrepancy = terms.discrepancy
        best = discrepancy.argmin(1)
        novelty = calibration.novelty(best, terms.strangeness[np.arange(len(best)), best], sequences.lengths)
        return {"discrepancy": discrepancy, "novelty": novelty}

    if exact or not scorer.shared.parts.in_nats:
        return Routing(contexts, temperature=temperature, **measured(scorer.sums(sequences)))

    candidates = shortlist(scorer, calibration, sequences, MARGIN, temperature[:, None])
    terms = np.zeros((3, len(sequences), scorer.count))

    def score(rows: np.ndarray) -> Terms:
        if len(rows):
            own = candidates.sums(rows)
            lag = own.discrepancy - own.discrepancy.min(1, keepdims=True)
            terms[:, rows] = np.where(lag > candidates.margin[rows], np.inf, own.top_down), *own[1:]
        return Terms(*terms)

    # A lone candidate has won, and need not be scored unless someone asks how well it fits.
    lone = candidates.alive.sum(1) == 1
    ranks = np.where(candidates.alive, score(np.flatnonzero(~lone)).discrepancy, np.inf)
    return Routing.deferred(contexts, temperature, ranks, lambda: measured(score(np.flatnonzero(lone))))
