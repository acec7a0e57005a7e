"""The outcome of routing."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Routing:
    """Which context each sequence goes to.

    Attributes:
        contexts: The names that the columns stand for.
        discrepancy: `[sequences, contexts]`, summed over steps; lower is better.
    """

    contexts: list[str]
    discrepancy: np.ndarray

    @property
    def domains(self) -> list[str]:
        """The name of each sequence's best context."""
        return [self.contexts[best] for best in self.discrepancy.argmin(1)]

    @property
    def probabilities(self) -> np.ndarray:
        """`[sequences, contexts]`: the posterior under a uniform prior."""
        odds = np.exp(self.discrepancy.min(1, keepdims=True) - self.discrepancy)
        return odds / odds.sum(1, keepdims=True)
