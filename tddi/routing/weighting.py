"""Fit the weights of the profile terms, and the temperature, to how held-out rows fared against the nearest rivals.

The model is a conditional logit: `p(context) = softmax(-(a_0 D_fixed + sum_k a_k T_k) / temperature of the row)`,
where `D_fixed` is the part of the discrepancy whose weights are fixed. A gamma prior with its mode at 1 keeps each `a`
positive and the loss convex. The term `k` then weighs `a_k / a_0`, and the temperature is divided by `a_0`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tddi.method.context import Context
from tddi.method.shared import Shared
from tddi.method.terms.profile import fitted_profiles, profiles
from tddi.routing.trials import RIVALS, Trials

# Each context gives its latest trials, so that a busy one does not set the weights alone.
_MOST_TRIALS = 128
_MOST_POOLED_TRIALS = 2048
# A trial meets only some of a crowd, and so misses a few of the rivals that would have beaten it.
_SOFTENING_IN_A_CROWD = 0.9
_PRIOR_STRENGTH_OF_TEMPERATURE = 8.0
_MOST_NEWTON_STEPS, _TOLERANCE = 50, 1e-4


class _Contests(NamedTuple):
    """`leads` is `[trials, rivals, terms]`, and a rival stands for `copies` contexts."""

    leads: np.ndarray
    copies: np.ndarray


def fit_weights(shared: Shared, contexts: Sequence[Context]) -> tuple[dict[str, float], float]:
    """The fitted terms' weights, and the factor on the temperature. Without trials, they are the priors' modes.

    Trials on a validation set move the temperature alone, so that they never change which context wins.
    """
    fitted = fitted_profiles(shared.terms)
    factors = np.ones(1 + len(fitted))
    if found := _pooled([context.trials for context in contexts], _MOST_TRIALS):
        first = profiles(shared.terms)[0]
        strengths = np.array([first.prior_of_fixed, *(term.prior_strength for term in fitted)])
        # Near rivals decide who wins, so only the temperature allows for the crowd of far ones.
        factors = _tempered(_most_probable(found.leads, found.copies.clip(max=1), strengths), found)
        if np.mean((found.leads @ factors < 0).any(1)) > first.sharpens_below_error:
            factors /= max(1, factors.min())
        factors *= _SOFTENING_IN_A_CROWD if len(contexts) > 1 + 2 * RIVALS else 1
    weights = {term.name: float(term.weight * own / factors[0]) for term, own in zip(fitted, factors[1:], strict=True)}
    if found := _pooled([context.validation for context in contexts], _MOST_POOLED_TRIALS):
        factors = _tempered(factors, found)
    return weights, float(1 / factors[0])


def _tempered(factors: np.ndarray, found: _Contests) -> np.ndarray:
    strength = np.array([_PRIOR_STRENGTH_OF_TEMPERATURE])
    return factors * _most_probable(found.leads @ factors[:, None], found.copies, strength)


def _pooled(trials: Sequence[Trials], most: int) -> _Contests | None:
    """Each context's latest trials against a rival."""
    contested = [(own, np.flatnonzero(own["rivals"].any(1))) for own in trials if "rivals" in own]
    if not (contested := [(own, rows) for own, rows in contested if len(rows)]):
        return None
    each = np.clip(_MOST_POOLED_TRIALS // len(contested), 1, most)
    leads, rivals, crowds = (
        np.concatenate([own[key][rows[-each:]] for own, rows in contested]) for key in ("leads", "rivals", "crowds")
    )
    copies, crowds = (rivals != 0).astype(float), crowds.clip(max=len(trials) - 1)
    drawn, nearest = copies[:, :RIVALS], copies[:, RIVALS:]
    drawn *= ((crowds - nearest.sum(1)) / drawn.sum(1).clip(1))[:, None]
    return _Contests(leads.astype(np.float32), copies)


def _most_probable(leads: np.ndarray, copies: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """The factors `a`, by Newton's method."""
    # Trials go last, which makes the sums quick.
    leads, absent = np.ascontiguousarray(leads.T, np.float64), -np.log(copies.T.clip(1e-300))
    flat = leads.reshape(len(strengths), -1)

    def loss_and_probabilities(factors: np.ndarray) -> tuple[float, np.ndarray]:
        logits = -(factors @ flat).reshape(absent.shape) - absent
        top = logits.max(0, initial=0)
        odds = np.exp(logits - top)
        totals = odds.sum(0) + np.exp(-top)
        return np.sum(top + np.log(totals)) + strengths @ (factors - np.log(factors)), odds / totals

    factors = np.ones(len(strengths))
    loss, probabilities = loss_and_probabilities(factors)
    for _ in range(_MOST_NEWTON_STEPS):
        weighted = leads * probabilities
        expected = weighted.sum(1)
        gradient = strengths * (1 - 1 / factors) - expected.sum(1)
        hessian = weighted.reshape(flat.shape) @ flat.T - expected @ expected.T + np.diag(strengths / factors**2)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _TOLERANCE:
            break
        while np.any(step >= factors) or (tried := loss_and_probabilities(factors - step))[0] > loss:
            step /= 2
        factors, (loss, probabilities) = factors - step, tried
    return factors
