"""What is usual for a sign of novelty in each context."""

import numpy as np

from tddi.method.sign_rules import Rule

# In trials: a context's own spread counts as much as the pooled one at so many.
_TRIALS_FOR_A_SPREAD = {"shrunk": 50, "lenient": 50, "own": 10}
# Below the usual evidence, a sign's spread is taken to grow with this power. Independent steps would give 0.5.
_GROWTH_OF_SHORT = 0.75
_LEAST_RELATIVE_SPREAD = 0.005
# A context keeps the pooled mean until its own is this many standard errors, and spreads, away.
_ERRORS_APART, _SPREADS_APART = 3, 0.5


class Norm:
    """Standardises one sign by each context's mean and spread, which lean on the pooled ones where it has few trials.

    Attributes:
        left_out: Each trial, standardised as if it were not among them.
    """

    def __init__(self, rule: Rule, values: np.ndarray, evidence: np.ndarray, owners: np.ndarray, contexts: int) -> None:
        self._rule, self._range = rule, np.quantile(evidence.clip(1), [0.05, 0.95])
        weights = self._precision(evidence) ** 2
        self._mean = np.average(values, weights=weights)
        deviations = values - self._mean
        moments = np.array([np.ones(len(values)), weights, weights * deviations, weights * deviations**2])
        sums = np.array([np.bincount(owners, moment, contexts) for moment in moments])
        self._least = max(rule.least_spread, _LEAST_RELATIVE_SPREAD * abs(self._mean), 1e-6) ** 2
        # One trial's worth of the total variance serves where every context has a single trial.
        within = (_scatter(sums).sum() + moments[3].mean()) / (np.sum((sums[0] - 1).clip(0)) + 1)
        self._within = max(within, self._least)
        self._means, self._spreads = self._of_contexts(sums)
        if rule.mean == "lenient":
            self._means[sums[0] == 0] = np.nan  # a broad context that came first may never lead by much
        means, spreads = self._of_contexts(sums[:, owners] - moments)
        self.left_out = (values - means) / spreads * np.sqrt(weights)

    def __call__(self, values: np.ndarray, evidence: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        deviations = np.atleast_2d((values - self._means[contexts]) / self._spreads[contexts])
        return deviations.mean(0) * self._precision(evidence)

    def _precision(self, evidence: np.ndarray) -> np.ndarray:
        """One over a sequence's spread, relative to that of the longest trials."""
        low, high = self._range
        return (evidence.clip(low, high) / high) ** self._rule.growth * (evidence / low).clip(max=1) ** _GROWTH_OF_SHORT

    def _of_contexts(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts, weights, kind = sums[0].round(), sums[1].clip(1e-9), self._rule.mean
        shift, freedom, pooled = sums[2] / weights, (counts - 1).clip(0), _TRIALS_FOR_A_SPREAD[kind]
        variance = ((_scatter(sums) + pooled * self._within) / (freedom + pooled)).clip(self._least)
        # Signs have long tails, so the mean of one or two trials proves nothing.
        error = self._within / weights * counts.clip(1) / (counts - 2).clip(1e-3)
        apart = (shift**2 - _ERRORS_APART**2 * error - _SPREADS_APART**2 * self._within).clip(0)
        trust = np.where(freedom > 0, 1.0, np.nan) if kind == "own" else apart / (apart + error)
        if kind == "lenient":
            return self._mean + (trust * shift).clip(0), np.sqrt(variance.clip(self._within))
        return self._mean + trust * shift, np.sqrt(variance * (1 + trust / counts.clip(1)))


def _scatter(sums: np.ndarray) -> np.ndarray:
    return (sums[3] - sums[2] ** 2 / sums[1].clip(1e-9)).clip(0)
