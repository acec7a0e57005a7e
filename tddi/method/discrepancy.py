"""The discrepancy: how much a sequence contradicts each context."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.devices import inference
from tddi.method.context import Context
from tddi.method.shared import Shared
from tddi.method.terms.term import Chunk, Hypotheses, StepScorer

Scores = dict[str, np.ndarray]
"""Some terms before their weights, by name. Each is `[sequences, contexts]` or `[steps, contexts]`."""


class Discrepancy:
    """`D(x, context) = sum over terms of weight * term(x, context)`, for one list of contexts. Lower is better.

    A term of steps is summed along the sequence, `chunk_size` steps at a time.

    Attributes:
        reach: The offsets of the steps that a step's scores depend on.
    """

    def __init__(self, shared: Shared, contexts: Sequence[Context]) -> None:
        self.shared, self.count, self.terms = shared, len(contexts), {term.name: term for term in shared.terms}
        with inference(shared.device):
            hypotheses = Hypotheses(shared, contexts)
            scorers: dict[str, Any] = {name: term.scorer(hypotheses) for name, term in self.terms.items()}
        self.of_steps: dict[str, StepScorer] = {name: scorers[name] for name in scorers if self.terms[name].per_step}
        self.of_sequences = {name: scorers[name] for name in scorers if name not in self.of_steps}
        sizes = [min(own.most_steps, own.most_cells // self.count) for own in self.of_steps.values()]
        self.chunk_size = max(1, min(sizes, default=StepScorer.most_steps))
        offsets = [0, *(offset for own in self.of_steps.values() for offset in own.reach)]
        self.reach = range(min(offsets), max(offsets) + 1)

    def total(self, scores: Scores) -> Any:
        """The discrepancy, or the part of it that `scores` holds."""
        return sum(self.terms[name].weight * score for name, score in scores.items())

    def novelty_score(self, scores: Scores) -> Any:
        """The score behind "unknown", which weighs the terms of steps in its own way."""
        return sum(self.terms[name].novelty_weight * (name in self.of_steps) * score for name, score in scores.items())

    def sums(
        self,
        sequences: Sequences,
        names: Collection[str] | None = None,
        wanted: np.ndarray | None = None,
        on_chunk: Callable[[Chunk], None] | None = None,
    ) -> Scores:
        """The terms of each sequence. With `wanted`, `[sequences, contexts]`, the other cells mean nothing.

        `on_chunk` can use what the terms have already computed of a chunk.
        """
        sums = {name: np.zeros((len(sequences), self.count)) for name in (self.terms if names is None else names)}
        with inference(self.shared.device):
            for chunk in self.chunks(sequences):
                chunk.wanted = None if wanted is None else wanted.take(chunk.rows, axis=0)
                for name in sums.keys() & self.of_steps:
                    self.of_steps[name].add_to(sums[name], chunk)
                if on_chunk is not None:
                    on_chunk(chunk)
            if sequences.size:
                filled, without_empty = sequences.lengths > 0, sequences.without_empty()
                for name in sums.keys() & self.of_sequences:
                    sums[name][filled] = self.of_sequences[name](without_empty)
        return sums

    def per_step(
        self,
        sequences: Sequences,
        names: Collection[str] | None = None,
        wanted: np.ndarray | None = None,
        oracle: int | None = None,
    ) -> Scores:
        """The terms of steps at each step. With `wanted`, `[steps, contexts]`, the other cells mean nothing."""
        names = self.of_steps if names is None else names
        scores = {name: np.empty((sequences.size, self.count), np.float32) for name in names}
        for chunk in self.chunks(sequences):
            chunk.wanted, chunk.oracle = None if wanted is None else wanted[chunk.steps], oracle
            for name, score in self.at(chunk, names).items():
                scores[name][chunk.steps] = score
        return scores

    def at(self, chunk: Chunk, names: Collection[str]) -> Scores:
        with inference(self.shared.device):
            return {name: self.of_steps[name](chunk) for name in names}

    def chunks(self, sequences: Sequences, steps: np.ndarray | None = None) -> Iterator[Chunk]:
        steps = np.arange(sequences.size) if steps is None else steps
        return (
            Chunk(sequences, steps[start : start + self.chunk_size]) for start in range(0, len(steps), self.chunk_size)
        )
