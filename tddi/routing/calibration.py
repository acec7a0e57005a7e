"""All that a model fits to the trials of its contexts: the weights, the temperature, and what counts as unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tddi.method.context import Context
from tddi.method.discrepancy import Discrepancy
from tddi.method.sign_rules import Rules
from tddi.method.variant import Variant
from tddi.routing.novelty import LEAST_TRIALS, Novelty
from tddi.routing.temperature import best_candidate, temperatures
from tddi.routing.trials import with_leads
from tddi.routing.weighting import fit_weights


class Calibration:
    """A context's trials on a validation set take the place of its others, except in the weights of the terms.

    Attributes:
        usual_top_down: Each context's top-down term a step, or minus infinity if it has no trials.
    """

    def __init__(
        self,
        variant: Variant,
        contexts: Sequence[Context],
        sign_weights: Mapping[str, float],
        left_out: Sequence[Context],
    ) -> None:
        """Contexts that are `left_out` of the contest lend their trials, if the others have too few to judge."""
        self._trials = [context.validation or context.trials for context in contexts]
        scarce = sum(len(own.get("evidence", ())) for own in self._trials) < 2 * LEAST_TRIALS
        lenders = left_out if scarce else ()
        self._lent = [own.validation or own.trials for own in lenders]
        self._has_steps = np.array([variant.has_steps(context) for context in (*contexts, *lenders)])
        self.variant, self._sign_weights = variant, sign_weights
        self._candidate = best_candidate(contexts)
        self.weights, self._temperature_factor = fit_weights(variant.shared, contexts)
        self.usual_top_down = np.array([own["top_down"].mean() if own else -np.inf for own in self._trials])

    @cached_property
    def novelty(self) -> Novelty:
        return self.weighted(self._sign_weights)

    @cached_property
    def step_novelty(self) -> Novelty:
        """From the terms of steps alone, for a stream."""
        return self._novelty(self.variant.step_rules)

    def weighted(self, weights: Mapping[str, float]) -> Novelty:
        """With other weights for some signs."""
        rules = self.variant.sign_rules
        return self._novelty(rules | {name: replace(rules[name], weight=weight) for name, weight in weights.items()})

    def temperature(self, discrepancy: Discrepancy, lengths: np.ndarray) -> np.ndarray:
        """What the discrepancy of sequences of these lengths is divided by, to give calibrated probabilities."""
        if discrepancy.profile is None:
            return self.step_temperature(lengths)
        return self._temperature_factor * discrepancy.temperatures(lengths)

    def step_temperature(self, lengths: Any) -> np.ndarray:
        """The same for the terms of steps alone."""
        return temperatures(self._candidate, lengths)

    def _novelty(self, rules: Rules) -> Novelty:
        trials = [with_leads(own, len(self._trials) - 1) for own in self._trials]
        return Novelty(rules, trials + self._lent, self._has_steps)
