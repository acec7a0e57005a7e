"""From signs of novelty to "unknown". What is usual, and the limit, come from the trials of all contexts together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tddi.routing.signs import Rule, Sign, Signs

Values = dict[str, np.ndarray]

LEAST_TRIALS = 10
# In trials: a context's own spread counts as much as the pooled one at so many.
_TRIALS_FOR_A_SPREAD = 50
# Below the usual evidence, a sign's spread is taken to grow with this power at least. Independent steps would give 0.5.
_GROWTH_OF_SHORT = 0.65
_LEAST_RELATIVE_SPREAD = 0.005
_TAIL_SHARE, _LEAST_TAIL = 0.03, 10


class Novelty:
    """The novelty score of a sequence is `sum(w z) / sqrt(sum(w^2))` over its standardised signs `z`, or any one `z`
    less its handicap if that is higher. A sequence is unknown if few trials score as high.

    Args:
        trials: Each context's signs by name, and their evidence.
        two_sided: For each context, whether too little surprise is a sign as well.
    """

    def __init__(
        self, rules: Mapping[str, Rule], trials: Sequence[tuple[Values, np.ndarray]], two_sided: np.ndarray
    ) -> None:
        owners = np.arange(len(trials)).repeat([len(evidence) for _, evidence in trials])
        evidence = np.concatenate([evidence for _, evidence in trials], dtype=np.float64)
        self.trials, self._rules, self._two_sided = len(owners), rules, two_sided
        self._norms, left_out = dict[str, _Norm](), {}
        for name, rule in rules.items():
            values = np.concatenate([own.get(name, np.nan * known) for own, known in trials], dtype=np.float64)
            if (shown := np.isfinite(values)).sum() >= LEAST_TRIALS:
                self._norms[name] = norm = _Norm(rule, values[shown], evidence[shown], owners[shown], len(trials))
                values[shown] = norm.left_out
                left_out[name] = Sign(values, owners)
        self._tail = _Tail(self._combined(left_out)) if left_out else None

    @property
    def can_judge(self) -> bool:
        return self._tail is not None

    def __call__(self, signs: Signs, evidence: np.ndarray, rate: float) -> Values:
        """The `novelty` and the `p_values` of a `Routing`."""
        if self._tail is None:
            return {"novelty": np.full(len(evidence), -np.inf), "p_values": np.full(len(evidence), np.nan)}
        scores = self._combined(
            {name: self._norms[name](signs[name], evidence) for name in self._norms if name in signs}
        )
        return {"novelty": scores - self._tail.limit(rate), "p_values": self._tail.p_values(scores)}

    def _combined(self, signs: Signs) -> np.ndarray:
        standardised = {name: sign.values for name, sign in signs.items()}
        if surprise := signs.get("surprise"):
            standardised["surprise"] = np.where(
                self._two_sided[surprise.contexts], _folded(surprise.values), surprise.values
            )
        rules, scores = [self._rules[name] for name in standardised], np.array(list(standardised.values()))
        weights = np.isfinite(scores) * np.array([[rule.weight] for rule in rules])
        scores = np.nan_to_num(scores)
        blend = (weights * scores).sum(0) / np.sqrt(np.square(weights).sum(0)).clip(1e-9)
        return np.maximum(blend, np.where(weights, scores - [[rule.handicap] for rule in rules], -np.inf).max(0))


class _Norm:
    """The mean and spread of one sign in each context, drawn toward the pooled ones where it has few trials.

    Attributes:
        left_out: Each trial, standardised as if it were not among them.
    """

    def __init__(self, rule: Rule, values: np.ndarray, evidence: np.ndarray, owners: np.ndarray, contexts: int) -> None:
        self._rule, self._range = rule, np.quantile(evidence.clip(1), [0.05, 0.95])
        weights = self._precision(evidence) ** 2
        self._mean = np.average(values, weights=weights)
        deviations = values - self._mean
        own = np.array([np.ones(len(values)), weights, weights * deviations, weights * deviations**2])
        sums = np.array([np.bincount(owners, moment, contexts) for moment in own])
        scatter, freedom = _scatter(sums).sum(), np.sum((sums[0] - 1).clip(0))
        least = (_LEAST_RELATIVE_SPREAD * self._mean) ** 2 + 1e-12
        # One trial's worth of the total variance serves where every context has a single trial.
        self._within = max((scatter + own[3].mean()) / (freedom + 1), least)
        self._means, self._spreads = self._of_contexts(sums)
        if rule.only_lenient:
            self._means[sums[0] == 0] = np.nan
        means, spreads = self._of_contexts(sums[:, owners] - own)
        self.left_out = (values - means) / spreads * np.sqrt(weights)

    def __call__(self, sign: Sign, evidence: np.ndarray) -> Sign:
        deviations = (sign.values - self._means[sign.contexts]) / self._spreads[sign.contexts]
        return Sign(deviations * self._precision(evidence), sign.contexts)

    def _precision(self, evidence: np.ndarray) -> np.ndarray:
        """One over a sequence's spread, relative to that of the longest trials."""
        low, high = self._range
        return (evidence.clip(low, high) / high) ** self._rule.growth * (evidence / low).clip(max=1) ** _GROWTH_OF_SHORT

    def _of_contexts(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts, weights = sums[0], sums[1].clip(1e-9)
        # Signs have long tails, so the mean of one or two trials proves nothing.
        shift, error = sums[2] / weights, self._within / weights * counts.clip(1) / (counts - 2).clip(1e-3)
        # A context that is far from the others, such as one in another language, is taken at its word.
        prior = (shift**2 - 9 * error - self._within / 4).clip(0)
        trust = prior / (prior + error)
        freedom = (counts - 1).clip(0)
        variance = (_scatter(sums) + _TRIALS_FOR_A_SPREAD * self._within) / (freedom + _TRIALS_FOR_A_SPREAD)
        if self._rule.only_lenient:
            return self._mean + (trust * shift).clip(0), np.sqrt(variance.clip(self._within))
        return self._mean + trust * shift, np.sqrt(variance * (1 + trust / counts.clip(1)))


def _scatter(sums: np.ndarray) -> np.ndarray:
    return (sums[3] - sums[2] ** 2 / sums[1].clip(1e-9)).clip(0)


def _folded(scores: np.ndarray) -> np.ndarray:
    """The distance from 0, moved so that its upper tail is about that of a one-sided score."""
    return np.abs(scores) - 0.3


class _Tail:
    """The chance that a new score exceeds a given one: the share of the trials that do, with an exponential tail.

    The tail's scale is uncertain, which makes it a power law. So few trials raise the limit, and the rate holds on
    average however few there are.
    """

    def __init__(self, scores: np.ndarray) -> None:
        ordered = np.sort(scores)
        self._size = max(min(len(scores) // 2, _LEAST_TAIL), int(_TAIL_SHARE * len(scores)))
        self._body = ordered[: -self._size]
        self._shares = 1 - np.arange(1, len(self._body) + 1) / (len(scores) + 1)
        self._excess = max(float(np.sum(ordered[-self._size :] - self._body[-1])), 1e-6)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        beyond = (scores - self._body[-1]).clip(0)
        return np.interp(scores, self._body, self._shares, left=1) * (1 + beyond / self._excess) ** -self._size

    def limit(self, rate: float) -> Any:
        beyond = self._excess * (max(1, self._shares[-1] / rate) ** (1 / self._size) - 1)
        return np.interp(rate, self._shares[::-1], self._body[::-1]) + beyond
