"""The outcome of routing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tddi.settings import check_count

Measure = Callable[[], dict[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Routing:
    """Which context each sequence goes to.

    Attributes:
        contexts: The names that the columns stand for.
        discrepancy: `[sequences, contexts]`, summed over steps; lower is better, and pruned is infinite.
        novelty: `[sequences]`, standard deviations past the limit for "unknown".
        temperature: `[sequences]`, what the discrepancy is divided by to give calibrated probabilities.
        p_values: `[sequences]`, the share of a known domain's sequences that are at least as novel. It is NaN, and
            `novelty` is minus infinity, if the model has learned too little to judge.
        priors: `[contexts]`, how likely each is before the input is seen, unless all are alike.
    """

    contexts: list[str]
    discrepancy: np.ndarray
    novelty: np.ndarray
    temperature: np.ndarray
    p_values: np.ndarray
    priors: np.ndarray | None = None

    @classmethod
    def deferred(cls, contexts: list[str], temperature: np.ndarray, ranks: np.ndarray, measure: Measure) -> Self:
        """A routing that calls `measure` for its other fields when they are first read.

        `ranks` differs from the discrepancy by a constant in each row, which is enough to choose a context.
        """
        routing = cls.__new__(cls)
        vars(routing).update(contexts=contexts, temperature=temperature, _ranks=ranks, _measure=measure)
        return routing

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dataclass_fields__:
            raise AttributeError(f"a Routing has no {name!r}")
        return self.__getstate__()[name]

    def __getstate__(self) -> dict[str, Any]:
        if measure := vars(self).get("_measure"):
            vars(self).update(measure(), _measure=None)
        return vars(self)

    @property
    def best(self) -> np.ndarray:
        """The column of each sequence's best context, even where it is unknown."""
        return self._ranking.argmin(1)

    @property
    def domains(self) -> list[str]:
        """The name of each sequence's best context."""
        return list(map(self.contexts.__getitem__, self.best.tolist()))

    @property
    def probabilities(self) -> np.ndarray:
        """`[sequences, contexts]`: the posterior."""
        ranking = self._ranking
        odds = np.exp((ranking.min(1, keepdims=True) - ranking) / self.temperature[:, None])
        return odds / odds.sum(1, keepdims=True)

    def ranked(self, count: int) -> np.ndarray:
        """`[sequences, count]`: the columns of each sequence's likeliest contexts, best first."""
        check_count("count", count)
        return self._ranking.argsort(1, kind="stable")[:, :count]

    def top(self, count: int) -> list[dict[str, float]]:
        """For each sequence, the names and probabilities of its likeliest contexts. Pruned ones are left out."""
        columns = self.ranked(count)
        chances, ranks = (
            np.take_along_axis(own, columns, axis=1).tolist() for own in (self.probabilities, self._ranking)
        )
        return [
            {self.contexts[column]: chance for column, chance, rank in zip(*row, strict=True) if rank < np.inf}
            for row in zip(columns.tolist(), chances, ranks, strict=True)
        ]

    @property
    def unknown(self) -> np.ndarray:
        """For each sequence, whether even its best context fails to explain it."""
        return self.novelty > 0

    @property
    def judged(self) -> np.ndarray:
        """For each sequence, whether the model had learned enough to tell if it is unknown."""
        return ~np.isnan(self.p_values)

    @property
    def _ranking(self) -> np.ndarray:
        ranks = getattr(self, "_ranks" if hasattr(self, "_ranks") else "discrepancy")
        if self.priors is None:
            return ranks
        with np.errstate(divide="ignore"):
            return ranks - self.temperature[:, None] * np.log(self.priors)
