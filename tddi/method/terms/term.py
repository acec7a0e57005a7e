"""What a term of the discrepancy is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from tddi.data.arrays import add_by_row, distinct
from tddi.data.sequences import Sequences
from tddi.method.context import Context, Statistics
from tddi.method.shared import Shared

SequenceScorer = Callable[[Sequences], np.ndarray]
"""A term of whole sequences, ready for one list of contexts. It gives `[sequences, contexts]`."""


class Term:
    """One summand of the discrepancy, with statistics of its own in each context.

    Subclass it, and write `fit`, `merge` and `score`. Statistics are a dict of NumPy arrays, which the model saves.

    Attributes:
        name: What `describe` and `weights=` call it. A term replaces the default one of the same name.
        weight: Its factor in the discrepancy.
        history: None for a term of whole sequences. For a term of steps, how many earlier steps a score depends on.
        novelty_weight: The factor of a term of steps in the score behind "unknown".
    """

    name: str
    weight: float = 1.0
    history: int | None = None
    novelty_weight: float = 1.0

    @property
    def per_step(self) -> bool:
        return self.history is not None

    def fit(self, sequences: Sequences) -> Statistics:
        """The statistics of some sequences of one context."""
        return {}

    def merge(self, first: Statistics, second: Statistics) -> Statistics:
        """The statistics of two bodies of data together. The arguments must stay as they are."""
        if first or second:
            raise NotImplementedError(f"the term {self.name!r} keeps statistics, so it needs a merge method")
        return {}

    def score(self, statistics: Sequence[Statistics], sequences: Sequences) -> np.ndarray:
        """`[sequences, contexts]` or, with a `history`, `[steps, contexts]`. Lower is better."""
        raise NotImplementedError(f"the term {self.name!r} needs a score method")

    def add(self, statistics: Statistics | None, sequences: Sequences) -> Statistics:
        """A context's statistics after it has learned more sequences."""
        added = self.fit(sequences)
        return added if statistics is None else self.merge(statistics, added)

    def scorer(self, hypotheses: "Hypotheses") -> "StepScorer | SequenceScorer":
        """The term, ready for one list of contexts. Override it to build tables once, not in every call."""
        score = partial(self._checked_score, hypotheses.statistics(self))
        return score if self.history is None else _PlainStepScorer(score, self.history)

    def _checked_score(self, statistics: Sequence[Statistics], sequences: Sequences) -> np.ndarray:
        scores = np.asarray(self.score(statistics, sequences), np.float64)
        unit, rows = ("sequences", len(sequences)) if self.history is None else ("steps", sequences.size)
        if scores.shape != (shape := (rows, len(statistics))):
            raise ValueError(f"the term {self.name!r} must give [{unit}, contexts], {shape}, but gave {scores.shape}")
        if not np.isfinite(scores).all():
            raise ValueError(f"the term {self.name!r} gave NaN or infinity")
        return scores


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """The contexts that compete for an input, and what their terms compute once and share."""

    shared: Shared
    contexts: Sequence[Context]
    _processors: dict[type, Any] = field(default_factory=dict)
    _scorers: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.contexts)

    def statistics(self, term: Term) -> list[Statistics]:
        return [context.statistics[term.name] for context in self.contexts]

    def scorer(self, term: Term) -> Any:
        if term.name not in self._scorers:
            self._scorers[term.name] = term.scorer(self)
        return self._scorers[term.name]

    def processors(self, side_by_side: type) -> Any:
        """All their processors as a `TokenProcessors` or a `VectorProcessors`."""
        if side_by_side not in self._processors:
            self._processors[side_by_side] = side_by_side(self.shared, [own.processor for own in self.contexts])
        return self._processors[side_by_side]


@dataclass(eq=False)
class Chunk:
    """Some steps that are scored at once.

    Attributes:
        steps: Their indices in `sequences`, in order.
        wanted: `[steps, contexts]`. A term may give anything for the other cells.
        oracle: The column of the context whose states Center reads whichever it judges, as in the paper.
        evidence: How much each step counts, `[steps, 1]`, unless all count in full.
        shared_work: What one term has computed and another needs too.
    """

    sequences: Sequences
    steps: np.ndarray
    wanted: np.ndarray | None = None
    oracle: int | None = None
    evidence: np.ndarray | None = None
    shared_work: Any = None

    @cached_property
    def rows(self) -> np.ndarray:
        return self.sequences.rows[self.steps]

    @cached_property
    def tokens(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct keys, and each step's index among them."""
        return distinct(self.sequences.values[self.steps])

    def with_history(self, history: int) -> tuple[Sequences, int]:
        """All steps from `history` before the first of the chunk to its last, and the number of those earlier ones."""
        if len(self.steps) == self.sequences.size:
            return self.sequences, 0
        start = max(0, self.steps[0] - history)
        return self.sequences.span(start, self.steps[-1] + 1), self.steps[0] - start


class StepScorer(ABC):
    """A term of steps, ready for one list of contexts.

    Attributes:
        reach: The offsets of the steps that a step's score depends on.
        most_steps, most_cells: The limits of a chunk, in steps and in steps times contexts.
    """

    reach = range(1)
    most_steps = most_cells = 2**21

    @abstractmethod
    def __call__(self, chunk: Chunk) -> np.ndarray:
        """`[steps, contexts]`, before the term's weight."""

    def units(self, chunk: Chunk) -> np.ndarray | None:
        """For a term that measures novelty by something finer than a step, how many of those each step holds."""
        return None

    def counted(self, chunk: Chunk) -> np.ndarray:
        """The scores, each as far as its step is evidence."""
        return self(chunk) if chunk.evidence is None else self(chunk) * chunk.evidence

    def add_to(self, totals: np.ndarray, chunk: Chunk) -> None:
        """Add each step's scores to its sequence's row of `totals`."""
        add_by_row(totals, chunk.rows, self.counted(chunk))


class _PlainStepScorer(StepScorer):
    def __init__(self, score: SequenceScorer, history: int) -> None:
        self.score, self.reach = score, range(-history, 1)

    def __call__(self, chunk: Chunk) -> np.ndarray:
        sequences, earlier = chunk.with_history(-self.reach[0])
        return self.score(sequences)[earlier:]
