"""The terms of vectors. They keep no statistics of their own: all of them read the contexts' processors."""

import math
from dataclasses import dataclass

import numpy as np
from torch.nn import functional

from tddi.data.arrays import take
from tddi.method.terms.term import Chunk, Hypotheses, StepScorer, Term
from tddi.method.vector_processor import LEAST_BATCH_STEPS, Explained, VectorProcessors
from tddi.statistics.regimes import frames_of

# Numbers in the largest array of a chunk, and of one of Center's batches.
_CHUNK, _CENTER_BATCH = 2**22, 2**17


@dataclass
class FrameTopDown(Term):
    """`-log p(o_t | earlier frames)`.

    The processor takes an innovation to be a standard Gaussian, and Center has its own density for it.

    Attributes:
        center: Center's share in the weighted geometric mean of the two.
    """

    name, per_step = "top_down", True
    weight: float = 1.0
    novelty_weight: float = 0.0
    center: float = 0.5

    def scorer(self, hypotheses: Hypotheses) -> StepScorer:
        return FrameTopDownScorer(self, hypotheses)


@dataclass
class FrameBottomUp(Term):
    """`-log p(o_{t-lags}, ..., o_{t-1}) / lags^2`: whether the frames before a step are usual in themselves.

    One `lags` makes it a surprise a frame. The other is there because the top-down term has counted those frames
    already, and more of their likelihood the longer the window is.
    """

    name, per_step = "bottom_up", True
    weight: float = 2.0
    novelty_weight: float = 0.0

    def scorer(self, hypotheses: Hypotheses) -> StepScorer:
        return _BottomUpScorer(hypotheses)


@dataclass
class InnovationSize(Term):
    """`log mean(s^2)` over a step's window. It does not route, but shows a signal that is too loud or too quiet."""

    name, per_step = "innovation_size", True
    weight: float = 0.0
    novelty_weight: float = 1.0

    def scorer(self, hypotheses: Hypotheses) -> StepScorer:
        return _SizeScorer(hypotheses)


class FrameScorer(StepScorer):
    most_steps = 4096

    def __init__(self, hypotheses: Hypotheses) -> None:
        self.center, self.processors = hypotheses.shared.center, hypotheses.processors(VectorProcessors)
        self.lags, (self.count, _, self.features) = self.processors.lags, self.processors.scales.shape
        self.reach = range(min(self.center.reach) - self.lags, 1)
        self.most_cells = max(LEAST_BATCH_STEPS * self.count, _CHUNK // self.features)

    def explained(self, chunk: Chunk) -> Explained:
        """The chunk's frames under every context, after the few earlier ones whose innovations Center reads."""
        if chunk.shared_work is None:
            sequences, earlier = chunk.with_history(-self.reach[0])
            first, wanted = max(0, earlier + min(self.center.reach)), chunk.wanted
            if wanted is not None:
                wanted = np.concatenate([wanted[:1].repeat(earlier - first, axis=0), wanted])
            chunk.shared_work = self.processors(sequences, np.arange(first, sequences.size), wanted)
        return chunk.shared_work


class FrameTopDownScorer(FrameScorer):
    def __init__(self, term: FrameTopDown, hypotheses: Hypotheses) -> None:
        super().__init__(hypotheses)
        self.center_share = term.center

    def __call__(self, chunk: Chunk) -> np.ndarray:
        present = self.explained(chunk).present[-len(chunk.steps) :]
        return present + self.center_share * self._excess(chunk) if self.center_share else present

    def _excess(self, chunk: Chunk) -> np.ndarray:
        """How much more surprising Center finds each innovation than a standard Gaussian does."""
        innovations, excess = self.explained(chunk).innovations, np.zeros((len(chunk.steps), self.count), np.float32)
        first = chunk.steps[-1] + 1 - len(innovations)
        windows = chunk.sequences.windows((*self.center.reach, 0), chunk.steps) - first
        steps, contexts = np.nonzero(np.ones(excess.shape, bool) if chunk.wanted is None else chunk.wanted)
        places = 1 + windows[steps] * self.count
        places[:, :-1] += contexts[:, None] if chunk.oracle is None else chunk.oracle
        places[:, -1] += contexts
        table = functional.pad(innovations.flatten(0, 1), (0, 0, 1, 0))
        size = max(LEAST_BATCH_STEPS, _CENTER_BATCH // self.center.outputs)
        for batch in (slice(start, start + size) for start in range(0, len(steps), size)):
            states = take(table, places[batch].clip(min=0))
            gaussian = (states[:, -1].square().sum(1) + self.features * math.log(2 * math.pi)) / 2
            excess[steps[batch], contexts[batch]] = self.center.contradiction(states) - gaussian.cpu().numpy()
        return excess


class _BottomUpScorer(FrameScorer):
    def __call__(self, chunk: Chunk) -> np.ndarray:
        has_past = chunk.sequences.positions[chunk.steps, None] > 0
        return has_past * np.float32(self.lags and 1 / self.lags) * self.explained(chunk).past[-len(chunk.steps) :]


class _SizeScorer(FrameScorer):
    def __call__(self, chunk: Chunk) -> np.ndarray:
        size, sequences = self.explained(chunk).size[-len(chunk.steps) :], chunk.sequences
        if sequences.filled is None:
            return size
        # A value that was filled in surprises nobody, so the size is that of the others.
        windows, places = frames_of(sequences, self.lags, chunk.steps)
        shares = 1 - sequences.filled[windows].mean(2)
        of_window = np.mean(shares, axis=1, where=np.arange(self.lags + 1) <= places[:, None])
        size = size - np.log(np.where(of_window > 0, of_window, 1))[:, None]
        if chunk.evidence is not None:  # a stream weighs its steps itself
            return size
        # A piece of a sequence may have no observed value.
        return size * (shares[:, -1] / sequences.observed[chunk.rows].clip(1e-12))[:, None]
