"""The routing rule: score a sequence under every context, and the one that it contradicts least wins."""

from dataclasses import dataclass

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.discrepancy import Discrepancy, Scores
from tddi.routing.calibration import Calibration
from tddi.routing.result import Routing
from tddi.routing.signs import signs_of


@dataclass(frozen=True, eq=False)
class Judge:
    """All that routing needs of a model."""

    contexts: list[str]
    discrepancy: Discrepancy
    calibration: Calibration
    false_alarm_rate: float

    def novelty(
        self, terms: Scores, best: np.ndarray, evidence: np.ndarray, observed: np.ndarray
    ) -> dict[str, np.ndarray]:
        """How novel each sequence is, even under its best context. Only the `observed` share of it is evidence."""
        signs = signs_of(self.discrepancy, terms, best, evidence)
        return self.calibration.novelty(signs, evidence * observed, self.false_alarm_rate)


def route(judge: Judge, sequences: Sequences) -> Routing:
    discrepancy, sequences = judge.discrepancy, judge.discrepancy.filled(sequences)
    terms = discrepancy.sums(sequences)
    totals = discrepancy.of_sequences(terms, sequences.lengths)
    temperature = judge.calibration.temperature(discrepancy, sequences.lengths) / sequences.observed
    novelty = judge.novelty(terms, totals.argmin(1), discrepancy.evidence(sequences), sequences.observed)
    return Routing(judge.contexts, totals, temperature=temperature, **novelty)
