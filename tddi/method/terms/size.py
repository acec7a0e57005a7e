"""The term that keeps large contexts from taking the inputs of small ones."""

from dataclasses import dataclass

import numpy as np

from tddi.method.terms.term import Chunk, Hypotheses, StepScorer, Term


@dataclass
class SizeCredit(Term):
    """`-log(1 + large / n)` at each step, for a context of `n` steps, where `n` is at least `small`.

    A likelihood that is fitted to little data finds any input unlikely, even one of its own domain. A context of one
    or two sequences gets a half or three quarters of the credit, or it would take whatever no other explains.
    """

    name, per_step = "size", True
    weight: float = 1.0
    novelty_weight: float = 0.0
    small: int = 40
    large: int = 3000

    def scorer(self, hypotheses: Hypotheses) -> StepScorer:
        steps, sequences = np.array([(own.steps, own.sequences) for own in hypotheses.contexts], np.float32).T
        return _ConstantScorer(-np.log1p(self.large / steps.clip(self.small)) * ((sequences + 1) / 4).clip(max=1))


class _ConstantScorer(StepScorer):
    def __init__(self, scores: np.ndarray) -> None:
        self.scores = scores

    def __call__(self, chunk: Chunk) -> np.ndarray:
        return np.broadcast_to(self.scores, (len(chunk.steps), len(self.scores)))

    def add_to(self, totals: np.ndarray, chunk: Chunk) -> None:
        first, weights = chunk.rows[0], None if chunk.evidence is None else chunk.evidence[:, 0]
        evidence = np.bincount(chunk.rows - first, weights)
        totals[first : first + len(evidence)] += evidence[:, None] * self.scores
