"""The routing rule: score a sequence under every context, and the one that it contradicts least wins."""

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.discrepancy import Discrepancy, Scores
from tddi.routing.calibration import Calibration
from tddi.routing.result import Routing


def route(contexts: list[str], discrepancy: Discrepancy, calibration: Calibration, sequences: Sequences) -> Routing:
    terms = discrepancy.sums(sequences)
    totals = discrepancy.of_sequences(terms, sequences.lengths)
    novelty = winners_novelty(discrepancy, calibration, terms, totals.argmin(1), discrepancy.evidence(sequences))
    return Routing(contexts, totals, novelty, calibration.temperature(discrepancy, sequences.lengths))


def winners_novelty(
    discrepancy: Discrepancy, calibration: Calibration, terms: Scores, best: np.ndarray, evidence: np.ndarray
) -> np.ndarray:
    """How far past its limit for "unknown" each sequence is, even under its best context."""
    winning = {name: sums[np.arange(len(best)), best] for name, sums in terms.items()}
    return calibration.novelty(best, discrepancy.novelty_score(winning), evidence)
