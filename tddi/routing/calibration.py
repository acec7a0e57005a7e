"""What held-out data says of a context's scores: when they are too poor, and how sure they may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.context import Context
from tddi.method.discrepancy import Discrepancy
from tddi.method.shared import Shared
from tddi.method.variant import Variant
from tddi.routing.weighting import fit_weights

_MOST_SEQUENCES, _LEAST_SEQUENCES = 1500, 4
# The candidates: a temperature at the usual length, and the power of the length with which it grows.
# The steps of a sequence share a topic or a session, so more of them say less than independent ones would.
_GROWTHS, _TEMPERATURES = (
    grid.ravel() for grid in np.meshgrid([0, 0.25, 0.5], 2 ** (np.arange(41) / 4), indexing="ij")
)
USUAL_LENGTH = 12
_LIMIT_AT_LEAST_SPREAD = 3.0
_TEMPERATURE_STEPS, _MOST_LOSSES = 2048, 0.5
# In nats: it takes several confident mistakes to raise the temperature.
_TEMPERATURE_PRIOR = 4 * (np.log(_TEMPERATURES) + _GROWTHS)


def _temperatures(candidate: Any, lengths: Any) -> np.ndarray:
    return np.maximum(1, _TEMPERATURES[candidate] * (lengths / USUAL_LENGTH) ** _GROWTHS[candidate])


def calibrate(shared: Shared, context: Context, rivals: Sequence[Context], held_out: Sequences) -> None:
    """Record how a context that is not in a model yet scores data of its own that it has not learned."""
    alone, nothing = Discrepancy(shared, [context]), np.zeros(held_out.size)
    terms = {name: scores[:, 0] for name, scores in alone.per_step(held_out).items()}
    scores = nothing + alone.novelty_score(terms)
    top_down = nothing + alone.total({name: terms[name] for name in terms.keys() & {"top_down"}})
    later = np.where(held_out.positions > 0, scores, 0)
    sums = map(held_out.sums, (later, later**2, top_down))
    rows = np.stack([alone.evidence(held_out).clip(1), scores[held_out.starts], *sums], axis=1)
    # Older rows describe a context that knew less.
    context.held_out_scores = np.concatenate([context.held_out_scores, rows])[-_MOST_SEQUENCES:]
    if rivals:
        sample = held_out.select(held_out.starts < _TEMPERATURE_STEPS)
        contest = Discrepancy(shared, [context, *rivals])
        discrepancy = np.zeros((len(sample), contest.count)) + contest.total(contest.sums(sample, contest.step_scorers))
        # A rival that wins most of the time is the same domain, and losing to it is no overconfidence.
        discrepancy = discrepancy[:, np.mean(discrepancy < discrepancy[:, :1], axis=0) < _MOST_LOSSES]
        log_odds = (discrepancy[:, :1] - discrepancy) / _temperatures(np.s_[:, None, None], sample.lengths[:, None])
        context.temperature_losses = np.logaddexp.reduce(log_odds, axis=2).sum(1)


class Calibration:
    """The calibration of a model's contexts, side by side."""

    def __init__(self, variant: Variant, contexts: Sequence[Context]) -> None:
        rate, rules = variant.settings.false_alarm_rate, [variant.novelty_rule(own) for own in contexts]
        self._two_sided = np.array([two_sided for two_sided, _ in rules])
        norms = (_Norm.fit(own.held_out_scores, rate, *rule) for own, rule in zip(contexts, rules, strict=True))
        self._norms = np.array([list(vars(norm).values()) for norm in norms]).T
        self.weights, self._temperature_factor = fit_weights(variant.shared, contexts)
        self.usual_top_down = _Norm(*self._norms).usual_top_down
        losses = [context.temperature_losses for context in contexts if len(context.temperature_losses)]
        # Each context's losses go as far as the candidates that it tried.
        totals = [sum(column) for column in zip(_TEMPERATURE_PRIOR, *losses, strict=False)]
        self._candidate = int(np.argmin(totals))

    def temperature(self, discrepancy: Discrepancy, lengths: np.ndarray) -> np.ndarray:
        """What the discrepancy of sequences of these lengths is divided by, to give calibrated probabilities."""
        if discrepancy.profile is None:
            return self.step_temperature(lengths)
        return self._temperature_factor * discrepancy.temperatures(lengths)

    def step_temperature(self, lengths: Any) -> np.ndarray:
        """The same for the terms of steps alone."""
        return _temperatures(self._candidate, lengths)

    def novelty(self, contexts: Any, scores: Any, lengths: Any, starts: Any = 1) -> np.ndarray:
        """Standard deviations by which each summed novelty score is past its context's limit.

        `starts` is how many of the summed steps began a sequence.
        """
        norm = _Norm(*self._norms[:, contexts])
        distance = norm.standardised(scores, lengths, np.minimum(starts, lengths))
        return np.where(self._two_sided[contexts], np.abs(distance), distance) - norm.limit


@dataclass(frozen=True)
class _Norm:
    """The novelty score that is usual in a context, or in several side by side.

    A sum of `n` steps has the variance `n * own_variance + n^2 * shared_variance`: a topic moves all the steps
    of a sequence at once, so long sequences never average it out. A first step has no history, and its own mean.
    """

    first_mean: Any = 0.0
    later_mean: Any = 0.0
    own_variance: Any = 1.0
    shared_variance: Any = 0.0
    usual_length: Any = 1.0
    limit: Any = np.inf
    usual_top_down: Any = -np.inf

    @classmethod
    def fit(cls, rows: np.ndarray, false_alarm_rate: float, two_sided: bool, least_spread: float) -> "_Norm":
        if len(rows) < _LEAST_SEQUENCES:
            return cls()
        lengths, first, later, later_squares, top_down = rows.T
        steps, later_steps = lengths.sum(), np.sum(lengths - 1)
        first_mean = first.mean()
        later_mean = later.sum() / later_steps if later_steps else first_mean
        own = max((len(rows) * first.var() + later_squares.sum() - later_steps * later_mean**2) / steps, 1e-4)
        residuals = first - first_mean + later - later_mean * (lengths - 1)
        shared = max(np.sum(residuals**2 / lengths - own) / steps, own / 100, least_spread**2)
        norm = cls(first_mean, later_mean, own, shared, np.median(lengths), usual_top_down=top_down.sum() / steps)
        distances = norm.standardised(first + later, lengths, 1)
        limit = _upper_limit(np.abs(distances) if two_sided else distances, false_alarm_rate)
        return replace(norm, limit=max(limit, _LIMIT_AT_LEAST_SPREAD) if shared == least_spread**2 else limit)

    def standardised(self, scores: Any, lengths: Any, starts: Any) -> np.ndarray:
        mean = self.first_mean * starts + self.later_mean * (lengths - starts)
        # One odd token moves a short sum as far as a long one, so short sequences get the usual slack.
        steps = np.maximum(lengths, self.usual_length)
        return (scores - mean) / np.sqrt(self.own_variance * steps + self.shared_variance * steps**2)


def _upper_limit(scores: np.ndarray, rate: float) -> float:
    """What a new score exceeds with probability `rate`, if the tail is exponential. Few scores raise it."""
    ordered = np.sort(scores)[::-1]
    tail = max(min(len(scores) // 2, 10), int(min(3 * rate, 0.9) * len(scores)))
    share = (tail + 1) / (len(scores) + 1)
    return float(ordered[tail] + np.sum(ordered[:tail] - ordered[tail]) * ((share / rate) ** (1 / tail) - 1))
