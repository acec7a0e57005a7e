"""The outcome of routing."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Routing:
    """Which context each sequence goes to.

    Attributes:
        contexts: The names that the columns stand for.
        discrepancy: `[sequences, contexts]`, summed over steps; lower is better, and pruned is infinite.
        novelty: `[sequences]`, standard deviations past the best context's limit for "unknown".
        temperature: `[sequences]`, what the discrepancy is divided by to give calibrated probabilities.
    """

    contexts: list[str]
    discrepancy: np.ndarray
    novelty: np.ndarray
    temperature: np.ndarray

    @property
    def domains(self) -> list[str]:
        """The name of each sequence's best context, even where it is unknown."""
        return [self.contexts[best] for best in self.discrepancy.argmin(1)]

    @property
    def probabilities(self) -> np.ndarray:
        """`[sequences, contexts]`: the posterior under a uniform prior."""
        odds = np.exp((self.discrepancy.min(1, keepdims=True) - self.discrepancy) / self.temperature[:, None])
        return odds / odds.sum(1, keepdims=True)

    @property
    def unknown(self) -> np.ndarray:
        """For each sequence, whether even its best context fails to explain it."""
        return self.novelty > 0
