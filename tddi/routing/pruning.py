"""Route without scoring the hypotheses that are far behind."""

import numpy as np

from tddi.data.sequences import Sequences
from tddi.routing.calibration import Calibration
from tddi.routing.result import Routing
from tddi.routing.scorer import Scorer, Terms
from tddi.routing.shortlists import PAIRS_AT_ONCE, shortlist

# In nats, before the temperature: odds of 22,000 to 1.
MARGIN = 10.0


def route(contexts: list[str], scorer: Scorer, calibration: Calibration, sequences: Sequences, exact: bool) -> Routing:
    """Unless `exact`, a context that is `MARGIN` behind the best gets an infinite discrepancy."""
    temperature = calibration.temperature(sequences.lengths)

    def measured(discrepancy: np.ndarray, strangeness: np.ndarray) -> dict[str, np.ndarray]:
        novelty = calibration.novelty(discrepancy.argmin(1), strangeness, sequences.lengths)
        return {"discrepancy": discrepancy, "novelty": novelty}

    if exact or not scorer.shared.parts.in_nats:
        return Routing(contexts, temperature=temperature, **measured(*_outcome(scorer.sums(sequences), np.inf)))

    candidates = shortlist(scorer, calibration, sequences, MARGIN, temperature[:, None])

    def scored(rows: np.ndarray, discrepancy: np.ndarray, strangeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = max(1, PAIRS_AT_ONCE // scorer.count)
        for some in (rows[start : start + size] for start in range(0, len(rows), size)):
            discrepancy[some], strangeness[some] = _outcome(candidates.sums(some), candidates.margin[some])
        return discrepancy, strangeness

    # A lone candidate has won, and need not be scored unless someone asks how well it fits.
    lone = candidates.alive.sum(1) == 1
    ranks, known = scored(np.flatnonzero(~lone), np.where(candidates.alive, 0, np.inf), np.zeros(len(lone)))
    return Routing.deferred(
        contexts, temperature, ranks, lambda: measured(*scored(np.flatnonzero(lone), ranks.copy(), known))
    )


def _outcome(terms: Terms, margin: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The discrepancy, infinite from `margin` behind the best; and the best context's strangeness."""
    discrepancy = terms.discrepancy
    best = np.arange(len(discrepancy)), discrepancy.argmin(1)
    discrepancy[discrepancy > discrepancy[best][:, None] + margin] = np.inf
    return discrepancy, terms.strangeness[best]
