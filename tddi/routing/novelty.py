"""From signs of novelty to "unknown". What is usual, and the limit, come from the trials of all contexts together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tddi.method.sign_rules import Rules
from tddi.routing.norms import Norm
from tddi.routing.signs import Sign, Signs
from tddi.statistics.tail import Tail

Values = dict[str, np.ndarray]

LEAST_TRIALS = 10
# At the usual rate, a guard raises the alarm where its own trials would seldom be, and never under so many deviations.
_USUAL_RATE, _RATE_OF_A_GUARD, _LEAST_LIMIT_OF_A_GUARD = 0.01, 0.005, 5
# It moves the upper tail of `|z|` to about that of `z`.
_FOLDING = 0.3


class Novelty:
    """A sequence is unknown if few trials have as high a score.

    The score is the blend `sum(w z) / sqrt(sum(w^2))` of its standardised signs `z`, or any one `z` less its handicap
    if that is higher.

    Args:
        trials: For each context, the signs of its trials by name, with their `evidence` and `start`.
        has_steps: For each context, whether its sequences have more than one step. A single vector at the centre of
            its domain is the most usual of all, so its surprise is never too low.
    """

    def __init__(self, rules: Rules, trials: Sequence[Values], has_steps: np.ndarray) -> None:
        counts = [len(own.get("evidence", ())) for own in trials]

        def pooled(name: str) -> np.ndarray:
            parts = [own.get(name, np.full(count, np.nan)) for own, count in zip(trials, counts, strict=True)]
            return np.concatenate(parts, dtype=np.float64)

        owners, evidence = np.arange(len(trials)).repeat(counts), pooled("evidence")
        self.trials, self._rules, self._has_steps = len(owners), rules, has_steps
        self._start = pooled("start").sum() / max(1, self.trials)
        self._norms, left_out = dict[str, Norm](), {}
        for name, rule in rules.items():
            values = self._without_starts(name, pooled(name), evidence, 1)
            if (shown := np.isfinite(values) & (evidence > 0)).sum() >= LEAST_TRIALS:
                norm = Norm(rule, values[shown], evidence[shown], owners[shown], len(trials))
                values[shown], values[~shown] = norm.left_out, np.nan
                if np.isfinite(values).sum() >= LEAST_TRIALS:
                    self._norms[name], left_out[name] = norm, self._folded(name, Sign(values, owners))
        self._handicaps = {name: rules[name].handicap for name in left_out}
        self._tail, self._alarm = None, np.inf
        if any(rules[name].weight for name in left_out):
            scores = self._combined(left_out)
            self._tail = Tail(scores[np.isfinite(scores)])
            self._alarm = self._tail.limit(_USUAL_RATE)
            for name in (name for name in left_out if rules[name].guard):
                limit = Tail(left_out[name][np.isfinite(left_out[name])]).limit(_RATE_OF_A_GUARD)
                self._handicaps[name] = max(limit, _LEAST_LIMIT_OF_A_GUARD) - self._alarm

    @property
    def can_judge(self) -> bool:
        return self._tail is not None

    def __call__(self, signs: Signs, evidence: np.ndarray, rate: float, starts: Any = 1) -> Values:
        """The `novelty` and the `p_values` of a `Routing`. In a stream, the evidence may hold several `starts`."""
        if self._tail is None:
            return {"novelty": np.full(len(evidence), -np.inf), "p_values": np.full(len(evidence), np.nan)}
        standardised = {}
        for name in self._norms.keys() & signs.keys():
            values, contexts = signs[name]
            values = self._norms[name](self._without_starts(name, values, evidence, starts), evidence, contexts)
            standardised[name] = self._folded(name, Sign(values, contexts))
        scores = self._combined(standardised)
        p_values = np.where(np.isfinite(scores), self._tail.p_values(scores), np.nan)
        return {"novelty": scores - self._tail.limit(rate), "p_values": p_values}

    def _without_starts(self, name: str, values: np.ndarray, evidence: np.ndarray, starts: Any) -> np.ndarray:
        """A first step has no history, and so surprises more. That would count against short sequences."""
        return values - self._start * np.minimum(starts, evidence) / evidence.clip(1) if name == "surprise" else values

    def _folded(self, name: str, sign: Sign) -> np.ndarray:
        two_sided = self._rules[name].two_sided & (
            self._has_steps[np.atleast_2d(sign.contexts)[-1]] | (name != "surprise")
        )
        return np.where(two_sided, np.abs(sign.values) - _FOLDING, sign.values)

    def _combined(self, standardised: Values) -> np.ndarray:
        """Minus infinity for a sequence that shows no sign."""
        names = sorted(standardised)
        scores = np.array([standardised[name] for name in names])
        shown, scores = np.isfinite(scores), np.nan_to_num(scores)
        weights = shown * np.array([[self._rules[name].weight] for name in names])
        blend = (weights * scores).sum(0) / np.sqrt(np.square(weights).sum(0)).clip(1e-9)
        alone = np.where(shown, scores - [[self._handicaps[name]] for name in names], -np.inf)
        alone[np.array([[self._rules[name].guard] for name in names]) & (alone < self._alarm)] = -np.inf
        return np.maximum(np.where(weights.any(0), blend, -np.inf), alone.max(0))
