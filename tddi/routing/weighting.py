"""Fit the weights of the profile terms, and the temperature, to how held-out rows fared against the nearest rivals.

The model is a conditional logit: `p(context) = softmax(-(a_0 D_fixed + sum_k a_k T_k) / temperature of the row)`,
where `D_fixed` is the part of the discrepancy whose weights are fixed. A gamma prior with its mode at 1 keeps each `a`
positive and the loss convex. The term `k` then weighs `a_k / a_0`, and the temperature is divided by `a_0`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tddi.data.sequences import Sequences
from tddi.data.tokenizer import stable_hash
from tddi.method.context import Context
from tddi.method.discrepancy import Discrepancy
from tddi.method.shared import Shared
from tddi.method.terms.profile import Profile, profiles

_RIVALS = 8
# Each context keeps its latest trials, so that a busy one does not set the weights alone.
MOST_TRIALS = 128
_MOST_POOLED_TRIALS = 2048
_PRIOR_STRENGTH_OF_FIXED = 2.0
# In log-odds. A row with the wrong domain would otherwise outweigh any number of others.
_MOST_LEAD = 30
_MOST_NEWTON_STEPS, _TOLERANCE = 50, 1e-4


def record_trials(
    shared: Shared, context: Context, tried: Context, others: Mapping[str, Context], rows: Sequences
) -> None:
    """Keep in `context` how far `tried`, which has not learned the rows, leads its nearest rivals on them."""
    profile, names = profiles(shared.terms)[0], list(others)
    if len(names) > _RIVALS:
        distances = profile.distances(
            tried.statistics[profile.name], [own.statistics[profile.name] for own in others.values()]
        )
        names = [names[place] for place in np.argsort(distances)[:_RIVALS]]
    contest = Discrepancy(shared, [tried, *(others[name] for name in names)])
    fitted = [term.name for term in _fitted(shared)]
    terms = contest.sums(rows)
    fixed = contest.of_sequences({name: terms[name] for name in terms if name not in fitted}, rows.lengths)
    scores = np.stack([fixed, *(contest.total({name: terms[name]}) for name in fitted)], axis=2)
    leads = ((scores[:, 1:] - scores[:, :1]) / contest.temperatures(rows.lengths)[:, None, None]).clip(
        -_MOST_LEAD, _MOST_LEAD
    )
    absent = (0, 0), (0, _RIVALS - len(names))
    trials = {
        "leads": np.pad(leads.astype(np.float32), (*absent, (0, 0))),
        "rivals": np.pad(np.tile([stable_hash(name) for name in names], (len(rows), 1)), absent),
    }
    context.trials = {
        key: np.concatenate([context.trials.get(key, new[:0]), new])[-MOST_TRIALS:] for key, new in trials.items()
    }


def without_rival(context: Context, name: str) -> Context:
    """With no trace of its trials against the context of that name."""
    if not context.trials or (kept := context.trials["rivals"] != stable_hash(name)).all():
        return context
    leads, rivals = context.trials["leads"] * kept[..., None], context.trials["rivals"] * kept
    rows = rivals.any(1)
    return replace(context, trials={"leads": leads[rows], "rivals": rivals[rows]} if rows.any() else {})


def fit_weights(shared: Shared, contexts: Sequence[Context]) -> tuple[dict[str, float], float]:
    """The fitted terms' weights, and the factor on the temperature. Without trials, they are the priors' modes."""
    fitted, trials = _fitted(shared), [context.trials for context in contexts if context.trials]
    factors = np.ones(1 + len(fitted))
    if trials:
        each = max(1, _MOST_POOLED_TRIALS // len(trials))
        leads, rivals = (np.concatenate([own[key][-each:] for own in trials]) for key in ("leads", "rivals"))
        factors = _most_probable(
            leads, rivals != 0, np.array([_PRIOR_STRENGTH_OF_FIXED, *(t.prior_strength for t in fitted)])
        )
        if np.mean((leads @ factors < 0).any(1)) > profiles(shared.terms)[0].sharpens_below_error:
            factors /= max(1, factors.min())
    weights = {term.name: float(term.weight * own / factors[0]) for term, own in zip(fitted, factors[1:], strict=True)}
    return weights, float(1 / factors[0])


def _fitted(shared: Shared) -> list[Profile]:
    return [term for term in profiles(shared.terms) if term.prior_strength]


def _most_probable(leads: np.ndarray, present: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """The factors `a` for leads of `[trials, rivals, terms]`, by Newton's method."""
    # Trials go last, which makes the sums quick.
    leads, absent = np.ascontiguousarray(leads.T, np.float64), np.where(present.T, 0, np.inf)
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
