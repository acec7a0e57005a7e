"""Match the tokens of one bigram model, one to one, to those of another, under which their pairs are likeliest.

This is a quadratic assignment problem. Soft assignments of the commonest tokens find its basin, and linear assignments
then take in ever rarer tokens. A *map* holds the known symbol of each new token, and `known.other` where it has none.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.special import logsumexp, softmax

from tddi.statistics.bigrams import Bigrams

_CORE, _SOFT_STEPS, _SINKHORN_STEPS = 192, 30, 10
_CANDIDATES = 8
# The shape of the gamma distribution by which a token's frequency may differ between domains. A strict one keeps
# common tokens from locking on to a rare phrase; but where most tokens keep their names, the topic has moved.
_STRICT, _LOOSE = 300.0, 4.0
# In nats: the log-prior of leaving a token unmatched.
_UNMATCHED = -4.0
# What favours a token's namesake if most tokens keep their names. It grows with the token's count, since another
# genre uses a word a little differently every time.
_NAMESAKE, _NAMESAKE_A_STEP = 12.0, 2.0


def core_map(new: Bigrams, known: Bigrams, rng: np.random.Generator, noise: float) -> np.ndarray:
    """A map of the commonest tokens, by graduated assignment from their frequencies. `noise` varies the start."""
    small, target = new.first(_CORE), known.first(_CORE * 3 // 2)
    lifts, pairs, prior = np.exp(target.log_lifts), small.pairs.toarray(), _log_prior(small, target, 2 * _LOOSE)
    soft = _balanced(3 * prior + noise * rng.normal(size=prior.shape))
    for step in range(_SOFT_STEPS):
        evidence = pairs @ np.log(soft @ lifts.T) + pairs.T @ np.log(soft @ lifts)
        # Common tokens are held back at first, or they would lock in their first guess.
        evidence *= np.minimum(1, (3 + 2 * step) / small.counts.clip(1))[:, None]
        soft = (soft + _balanced(evidence[:-2, :-1] + prior)) / 2
    found = _assigned(np.log(soft[:-2, :-1] + 1e-20))
    for _ in range(2):
        found = _assigned(scores(small, target, found))
    return np.where(found == target.other, known.other, found)


def grown(new: Bigrams, known: Bigrams, found: np.ndarray) -> np.ndarray:
    """The map of all tokens that follows from one of the commonest."""
    while len(found) < len(new.keys):
        found = improved(new.first(2 * len(found)), known, found)
    return found


def improved(
    new: Bigrams,
    known: Bigrams,
    found: np.ndarray,
    weights: np.ndarray | None = None,
    evidence: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Each token's best match while its neighbours keep theirs.

    With `weights`, each token's pairs count so much, beside the log-likelihoods `evidence`, `[new, known tokens]`.
    """
    gains = scores(new, known, found)
    if weights is not None:
        before, prior = gains[:, :-1].max(1), _prior_under(new, known, found)[:, :-1]
        gains[:, :-1] = prior + weights[:, None] * (gains[:, :-1] - prior) + evidence
        # The evidence is known only up to a constant a row, so the pairs alone say whether a token has any match.
        gains[:, -1] += gains[:, :-1].max(1) - before
    if keeps_names(new, known, found):
        gains[np.arange(len(gains)), known.symbols(new.keys)] += _NAMESAKE + _NAMESAKE_A_STEP * new.counts[:-2]
    return _assigned(gains)


def scores(new: Bigrams, known: Bigrams, found: np.ndarray) -> np.ndarray:
    """`[new tokens, known tokens + 1]`: the log-posterior of each match, and last of none, up to a constant a row.

    For the counts `n` of new pairs, the known log-lifts `L` and the map `m`, it is
    `log prior(i, j) + sum over k of n(i, k) L(j, m(k)) + n(k, i) L(m(k), j)`.
    """
    symbols = all_symbols(new, known, found)
    evidence = (new.pairs @ known.log_lifts_by_later[symbols] + new.pairs.T @ known.log_lifts[symbols])[:-2, :-1]
    return evidence + _prior_under(new, known, found)


def all_symbols(new: Bigrams, known: Bigrams, found: np.ndarray) -> np.ndarray:
    """The known symbol of every new one, for a map of the first tokens."""
    return np.concatenate([found, np.full(new.edge - len(found), known.other), [known.edge]])


def keeps_names(new: Bigrams, known: Bigrams, found: np.ndarray) -> bool:
    """Whether the tokens of most of the matched data are matched to their namesakes."""
    counts = new.counts[: len(found)] * (found != known.other)
    return bool(2 * counts @ (found == known.symbols(new.keys[: len(found)])) > counts.sum())


def _prior_under(new: Bigrams, known: Bigrams, found: np.ndarray) -> np.ndarray:
    return _log_prior(new, known, _LOOSE if keeps_names(new, known, found) else _STRICT)


def _log_prior(new: Bigrams, known: Bigrams, shape: float) -> np.ndarray:
    """What frequencies say of each match: a token's count is negative binomial around the known token's."""
    expected = (known.shares[:-2] * new.counts.sum()).astype(np.float32)
    # Many tokens have the same count.
    counts, kinds = np.unique(new.counts[:-2].astype(np.float32), return_inverse=True)
    likelihoods = -counts[:, None] * np.log1p(shape / expected) - shape * np.log1p(expected / shape)
    prior = likelihoods - logsumexp(likelihoods, axis=1, keepdims=True)
    return np.pad(prior, ((0, 0), (0, 1)), constant_values=_UNMATCHED).astype(np.float32)[kinds]


def _balanced(gains: np.ndarray) -> np.ndarray:
    """Sinkhorn's scaling: each new symbol is spread over known ones, and no known token is used more than once."""
    inner = softmax(gains, axis=1).astype(np.float32) + 1e-12
    for _ in range(_SINKHORN_STEPS):
        inner[:, :-1] /= np.maximum(inner[:, :-1].sum(0), 1)
        inner /= inner.sum(1, keepdims=True)
    whole = np.pad(inner.clip(1e-12), ((0, 2), (0, 1)))
    whole[-2, -2] = whole[-1, -1] = 1
    return whole


def _assigned(gains: np.ndarray) -> np.ndarray:
    """The one-to-one map of the highest sum, among each row's best few columns. Any row may take the last column."""
    rows, other = np.arange(len(gains))[:, None], gains.shape[1] - 1
    few = min(_CANDIDATES, other)
    columns = np.argpartition(gains[:, :-1], -few, axis=1)[:, -few:]
    offered = np.hstack([gains[rows, columns], gains[:, -1:]], dtype=np.float64)
    # Whole numbers from 1, since the solver reads 0 as no edge, and crawls on near ties.
    costs = 1 + np.round(100 * (offered.max(1, keepdims=True) - offered))
    places = rows.repeat(few + 1).astype(np.int32), np.hstack([columns, other + rows]).ravel().astype(np.int32)
    return min_weight_full_bipartite_matching(csr_array((costs.ravel(), places)))[1].clip(max=other).astype(np.int64)
