"""The discrepancy: how much a sequence contradicts each context."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.devices import inference
from tddi.method.context import Context
from tddi.method.evidence import evidence, repeats_are_usual
from tddi.method.filling import filled
from tddi.method.shared import Shared
from tddi.method.terms.profile import ProfileScorer, profiles
from tddi.method.terms.term import Chunk, Hypotheses, StepScorer

Scores = dict[str, np.ndarray]
"""Some terms before their weights, by name. Each is `[sequences, contexts]` or `[steps, contexts]`."""
SIGN = "sign."
"""Among the sums, it marks a profile's sign of novelty: `[sequences, 2]`, a value and the column of its context."""


class Discrepancy:
    """`D(x, context) = sum over terms of weight * term(x, context)`, for one list of contexts. Lower is better.

    A term of steps is summed along the sequence, `chunk_size` steps at a time.

    Attributes:
        reach: The offsets of the steps that a step's scores depend on.
    """

    def __init__(self, shared: Shared, contexts: Sequence[Context], weights: Mapping[str, float] | None = None) -> None:
        """`weights` are those that were fitted, in place of the terms' own."""
        self.shared, self.count, self.terms = shared, len(contexts), {term.name: term for term in shared.terms}
        self.weights = {name: term.weight for name, term in self.terms.items()} | dict(weights or {})
        self.profile = next(iter(profiles(shared.terms)), None)
        self.contexts, self.sizes = contexts, np.array([context.steps for context in contexts])
        self._hypotheses = Hypotheses(shared, contexts)
        self.step_scorers: dict[str, StepScorer] = self._scorers(per_step=True)
        sizes = [min(own.most_steps, own.most_cells // self.count) for own in self.step_scorers.values()]
        self.chunk_size = max(1, min(sizes, default=StepScorer.most_steps))
        offsets = [0, *(offset for own in self.step_scorers.values() for offset in own.reach)]
        self._repeat_reach = 0 if repeats_are_usual(contexts) else shared.schema.repeat_reach
        offsets += [-self._repeat_reach - 1] * bool(self._repeat_reach)
        self.reach = range(min(offsets), max(offsets) + 1)

    @cached_property
    def sequence_scorers(self) -> dict[str, Any]:
        """Solving a read-out takes time, and a stream needs none."""
        return self._scorers(per_step=False)

    def filled(self, sequences: Sequences) -> Sequences:
        """Without gaps, which no term can read."""
        return filled(sequences, [context.processor for context in self.contexts]) if sequences.has_gaps else sequences

    def temperatures(self, lengths: np.ndarray) -> np.ndarray:
        """The profile's, for a model that has one."""
        assert self.profile is not None
        return self.sequence_scorers[self.profile.name].temperatures(lengths)

    def most_lag(self, lengths: np.ndarray) -> np.ndarray | float:
        """How far the terms of steps may put a context behind the one that they favour."""
        return np.inf if self.profile is None else self.profile.most_lag(lengths, self.sizes)

    def of_sequences(self, sums: Scores, lengths: np.ndarray) -> np.ndarray:
        """The discrepancy of each sequence, from its `sums`."""
        steps = np.zeros((len(lengths), self.count)) + self.total({n: sums[n] for n in sums if n in self.step_scorers})
        steps = np.minimum(steps, steps.min(1, keepdims=True) + self.most_lag(lengths))
        return steps + self.total({name: sums[name] for name in sums if name not in self.step_scorers})

    def total(self, scores: Scores) -> Any:
        """The weighted sum of some terms."""
        return sum(self.weights[name] * score for name, score in scores.items() if name in self.weights)

    def novelty_score(self, scores: Scores) -> Any:
        """The surprise behind "unknown", which weighs the terms of steps in its own way."""
        weights = {name: self.terms[name].novelty_weight for name in self.step_scorers}
        return sum(weight * scores[name] for name, weight in weights.items() if weight)

    def lead_score(self, sums: Scores) -> np.ndarray | None:
        """The discrepancy by which a winner's lead is measured, if the model's profile makes that a sign of novelty.

        It leaves out the top-down term, which pruning spares most contexts, and the fitted weights, which change.
        """
        if self.profile is None or not self.profile.leads:
            return None
        return sum(term.weight * sums[name] for name, term in self.terms.items() if name != "top_down")  # type: ignore[return-value]

    def sums(
        self,
        sequences: Sequences,
        names: Collection[str] | None = None,
        wanted: np.ndarray | None = None,
        on_chunk: Callable[[Chunk], None] | None = None,
        measured_in: int | None = None,
    ) -> Scores:
        """The terms of each sequence. With `wanted`, `[sequences, contexts]`, the other cells mean nothing.

        `on_chunk` can use what the terms have already computed of a chunk. `measured_in` is the column of the context
        that a signal's signs are to be measured in, in place of the nearest one.
        """
        sums = {name: np.zeros((len(sequences), self.count)) for name in (self.terms if names is None else names)}
        with inference(self.shared.device):
            for chunk in self.chunks(sequences):
                chunk.wanted = None if wanted is None else wanted.take(chunk.rows, axis=0)
                for name in sums.keys() & self.step_scorers:
                    self.step_scorers[name].add_to(sums[name], chunk)
                if on_chunk is not None:
                    on_chunk(chunk)
            if sequences.size:
                filled, without_empty = sequences.lengths > 0, sequences.without_empty()
                for name in sums.keys() - self.step_scorers.keys():
                    scorer = self.sequence_scorers[name]
                    if not isinstance(scorer, ProfileScorer):
                        sums[name][filled] = scorer(without_empty)
                        continue
                    sums[name][filled], signs = scorer.with_signs(without_empty, measured_in)
                    for sign, pairs in signs.items():
                        sums[SIGN + sign] = np.tile([np.nan, 0], (len(sequences), 1))
                        sums[SIGN + sign][filled] = pairs
        return sums

    def per_step(
        self,
        sequences: Sequences,
        names: Collection[str] | None = None,
        wanted: np.ndarray | None = None,
        oracle: int | None = None,
    ) -> Scores:
        """The terms of steps at each step. With `wanted`, `[steps, contexts]`, the other cells mean nothing."""
        names = self.step_scorers if names is None else names
        scores = {name: np.empty((sequences.size, self.count), np.float32) for name in names}
        for chunk in self.chunks(sequences):
            chunk.wanted, chunk.oracle = None if wanted is None else wanted[chunk.steps], oracle
            for name, score in self.at(chunk, names).items():
                scores[name][chunk.steps] = score
        return scores

    def at(self, chunk: Chunk, names: Collection[str]) -> Scores:
        with inference(self.shared.device):
            return {name: self.step_scorers[name].counted(chunk) for name in names}

    def chunks(self, sequences: Sequences, steps: np.ndarray | None = None) -> Iterator[Chunk]:
        steps = np.arange(sequences.size) if steps is None else steps
        starts = range(0, len(steps), self.chunk_size)
        return (self.chunk(sequences, steps[start : start + self.chunk_size]) for start in starts)

    def chunk(self, sequences: Sequences, steps: np.ndarray) -> Chunk:
        if not self.shared.schema.repeat_reach:
            return Chunk(sequences, steps)
        return Chunk(sequences, steps, evidence=evidence(sequences, steps, self._repeat_reach)[:, None])

    def evidence(self, sequences: Sequences) -> np.ndarray:
        """How many `units` each sequence holds."""
        return sequences.sums(self.units(self.chunk(sequences, np.arange(sequences.size))))

    def units(self, chunk: Chunk) -> np.ndarray:
        """How much evidence of novelty each step holds: 1 or, in text, its letters; and less if it repeats."""
        finer = (units for scorer in self.step_scorers.values() if (units := scorer.units(chunk)) is not None)
        return next(finer, np.ones(len(chunk.steps))) * (1 if chunk.evidence is None else chunk.evidence[:, 0])

    def _scorers(self, per_step: bool) -> dict[str, Any]:
        with inference(self.shared.device):
            return {
                name: self._hypotheses.scorer(term) for name, term in self.terms.items() if term.per_step == per_step
            }
