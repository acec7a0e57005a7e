"""Find the old context that explains a piece of a window of tokens."""

from itertools import compress
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.discovery.evidence import MOST_EXCESS, GramEvents, TokenEvents, coverage, excess, familiar, nats, own_counts
from tddi.discovery.splitting import LEAST_STEPS
from tddi.method.discrepancy import Discrepancy
from tddi.snapshot import Snapshot

_CANDIDATES = 3
_LEAST_OVERLAP = 0.4
_SEQUENCES_FOR_CENTER = 50
MOST_UNKNOWN = 0.5
# A sequence strays if so few familiar events would be this many nats unlikely in the context's domain.
_STRAY_NATS = 12


def explanation(
    snapshot: Snapshot, views: list[TokenEvents | GramEvents], rows: np.ndarray, inputs: Sequences
) -> dict[str, np.ndarray]:
    """The context that `rows` of a window belong to, if any, with those of them that do not stray from it.

    A wrong merge is far worse than a spare context, so the counts and Center must both agree.
    """
    events, piece = views[0], views[0].sequences.select(rows)
    counts = events.counts(piece)
    contexts: dict[str, Any] = snapshot.contexts
    seen = {name: events.counts_in(context) for name, context in contexts.items()}
    candidates = sorted(seen, key=lambda name: counts @ nats(seen[name], seen[name].sum()))[:_CANDIDATES]
    sample = inputs.select(rows[:: 1 + len(rows) // _SEQUENCES_FOR_CENTER])
    if len(contexts) > _CANDIDATES and not (events.uses_labels or snapshot.shared.schema.spelled):
        # Where domains use the same tokens, counts only favour the largest contexts.
        routed = snapshot.route(sample)
        candidates = list(dict.fromkeys([routed.contexts[np.bincount(routed.best).argmax()], *candidates]))
    if len(candidates) > 1 and len(views) > 1:
        # A close language can pass every test that a new topic of the right one fails.
        contest = Discrepancy(snapshot.shared, [contexts[name] for name in candidates])
        costs = contest.of_sequences(contest.sums(sample), sample.lengths).sum(0)
        candidates = list(compress(candidates, costs <= costs.min() + MOST_EXCESS * sample.size))
    for name in candidates:
        hits, expected = (
            familiar(counts, seen[name])[piece.values],
            coverage(own_counts(contexts[name]).pairs[:, 2]),
        )
        if hits.mean() <= _LEAST_OVERLAP * expected:
            continue
        if piece.size >= LEAST_STEPS and any(
            excess(view, view.sequences.select(rows), view.counts_in(contexts[name])) > 0 for view in views
        ):
            continue
        if snapshot.only(name).route(sample).unknown.mean() <= MOST_UNKNOWN:
            return {name: rows[~_strays(piece.sums(hits), piece.lengths, expected)]}
    return {}


def _strays(hits: np.ndarray, lengths: np.ndarray, expected: float) -> np.ndarray:
    unlikely = (lengths - hits) * -np.log1p(-min(expected, 0.99)) > _STRAY_NATS
    return unlikely & (hits < _LEAST_OVERLAP * expected * lengths)
