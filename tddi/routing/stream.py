"""Follow the domain of a live stream, one token or frame at a time."""

from collections import ChainMap, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tddi.data.gaps import is_blank
from tddi.data.sequences import Sequences
from tddi.routing.route import Judge
from tddi.routing.signs import Sign
from tddi.routing.temperature import USUAL_LENGTH


@dataclass(frozen=True, eq=False)
class Step:
    """What a stream believes after a token; `probabilities` is in the order of `Stream.contexts`."""

    domain: str
    probabilities: np.ndarray
    unknown: bool


class Stream:
    """A filter over the contexts that the model had when it was made. Its memory does not grow.

    Before each token the domain is drawn afresh with `switch_probability`. At 0, the stream agrees with
    the sum of the terms of steps. Terms of whole sequences do not count.
    """

    def __init__(self, judge: Judge, pack: Callable[[Any], Sequences], switch_probability: float) -> None:
        contexts, discrepancy, calibration = judge.contexts, judge.discrepancy, judge.calibration
        if not 0 <= switch_probability < 1:
            raise ValueError(f"switch_probability must be at least 0 and under 1, but got {switch_probability!r}")
        if not any(discrepancy.terms[name].weight for name in discrepancy.step_scorers):
            raise ValueError("a stream needs a term of steps, but all of this model's terms read whole sequences")
        if discrepancy.reach[-1] > 0:
            reach = discrepancy.shared.processor.reach
            raise ValueError(f"a stream cannot look ahead, as this model's processor does (reach {reach})")
        self.contexts, self._false_alarm_rate = contexts, judge.false_alarm_rate
        self._discrepancy, self._calibration, self._pack = discrepancy, calibration, pack
        self._recent: deque[tuple[np.ndarray, Any]] = deque(maxlen=1 - discrepancy.reach[0])
        self._temperature = calibration.step_temperature(USUAL_LENGTH)
        self._log_stay = np.log1p(-switch_probability)
        self._log_enter = np.log(switch_probability / len(contexts)) if switch_probability else -np.inf
        self._log_belief = np.full(len(contexts), -np.log(len(contexts)))
        # Per context, since it is thought to have taken over: surprise, its evidence, steps, and starts of sequences.
        self._run = np.zeros((4, len(contexts)))

    def step(self, token: Any) -> Step:
        """Take in one token or frame. A frame counts as far as its values are there, and it may lack them all."""
        features = self._discrepancy.shared.schema.features or 0
        blank = features and is_blank(token, features)
        packed = Sequences(np.full((1, features), np.nan), np.ones(1, np.int64)) if blank else self._pack(token)
        self._recent.append((packed.values, packed.words))
        values, words = zip(*self._recent, strict=True)
        recent = Sequences(np.concatenate(values), np.array([len(values)]), packed.words and ChainMap(*words))
        # A blank frame counts for nothing, so any numbers will do.
        recent = recent.holding(np.zeros_like(recent.values)) if blank else self._discrepancy.filled(recent)
        chunk = self._discrepancy.chunk(recent, recent.lengths - 1)
        if packed.has_gaps:
            chunk.evidence = 1 - np.isnan(packed.values).mean(1, keepdims=True)
        terms = self._discrepancy.at(chunk, self._discrepancy.step_scorers)

        stayed = self._log_belief + self._log_stay
        prior = np.logaddexp(stayed, self._log_enter)
        # The second factor lets old tokens fade even when no other context is there to switch to.
        kept = np.exp(stayed - prior + self._log_stay)
        steps = 1 if chunk.evidence is None else chunk.evidence.item()
        self._run = kept * self._run + [[0], [self._discrepancy.units(chunk).item()], [steps], [len(self._recent) == 1]]
        self._run[0] += self._discrepancy.novelty_score(terms)[0]

        belief = prior - self._discrepancy.total(terms)[0] / self._temperature
        self._log_belief = belief - np.logaddexp.reduce(belief)
        best = belief.argmax()
        score, evidence, run, starts = self._run[:, best, None]
        signs = {"surprise": Sign(score / evidence.clip(1), best[None])}
        novelty = self._calibration.step_novelty(signs, evidence, self._false_alarm_rate, starts)["novelty"].item()
        # The filter has one temperature; what it reports has that of the run so far, as routing would.
        odds = np.exp((belief - belief[best]) * self._temperature / self._calibration.step_temperature(run))
        return Step(self.contexts[best], odds / odds.sum(), novelty > 0)

    def end_sequence(self) -> None:
        """Say that the next token starts a new sequence, such as a sentence. The belief carries over."""
        self._recent.clear()
