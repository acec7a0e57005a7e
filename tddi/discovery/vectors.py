"""Split windows of vectors, and find the old contexts that explain the pieces."""

from typing import cast

import numpy as np
import torch

from tddi.data.sequences import Examples, Sequences
from tddi.discovery.evidence import MOST_EXCESS, Events, in_long_runs, low_estimate
from tddi.discovery.merging import MOST_UNKNOWN
from tddi.discovery.observations import Observations
from tddi.discovery.splitting import LEAST_STEPS
from tddi.method.discrepancy import Discrepancy
from tddi.method.terms.size import SizeCredit
from tddi.method.vectors import Vectors
from tddi.snapshot import Snapshot
from tddi.statistics.regime_fitting import shares
from tddi.statistics.regimes import frames_of

_REGIMES, _BATCH = 16, 16_384
_SHORTEST_SEQUENCE = 16
# In standard deviations past the limit for "unknown".
_STRAY_NOVELTY = 3
_LEAST_SHARE = 0.15


class RegimeEvents(Events):
    """Each step's regime in a mixture that is fitted to the window."""

    def __init__(self, window: Observations, variant: Vectors) -> None:
        inputs = variant.completed(window.inputs, None, ())
        processor = variant.processor_of(inputs, np.random.default_rng(0), regimes=min(_REGIMES, 1 + inputs.size // 50))
        windows = variant.windows(processor.scale, inputs, processor.lags)
        # A sequence's first steps count as its first whole window.
        whole = windows.steps[np.searchsorted(windows.steps, np.arange(inputs.size))]
        parts = (frames_of(inputs, windows.lags, steps)[0] for steps in np.array_split(whole, 1 + len(whole) // _BATCH))
        assert processor.moments is not None
        regimes = [shares(processor.moments, windows.frames[part].flatten(1), windows.features) for part in parts]
        super().__init__(
            inputs.holding(torch.cat(regimes, 1).argmax(0).cpu().numpy()), np.arange(len(processor.moments))
        )
        self.classes = None
        if variant.schema.task == "classes":
            # Without targets, any two sequences may be of different classes.
            self.classes = window.targets.indices[inputs.starts] if window.targets.task else np.arange(len(inputs))

    def can_part(self, rows: np.ndarray, side: np.ndarray) -> bool:
        """Short sequences keep to one regime and classes to a few, in any domain. Those part only in long runs."""
        if in_long_runs(side):
            return True
        long = np.median(self.sequences.lengths[rows]) >= _SHORTEST_SEQUENCE
        return bool(long and (self.classes is None or _alike(self.classes[rows[side]], self.classes[rows[~side]])))


def _alike(some: np.ndarray, others: np.ndarray) -> bool:
    return min(np.isin(some, others).mean(), np.isin(others, some).mean()) > 0.5


def explanation(snapshot: Snapshot, views: list[Events], rows: np.ndarray, inputs: Sequences) -> dict[str, np.ndarray]:
    """The contexts that `rows` of a window belong to, if any, each with its rows; those that stray go to none."""
    if not snapshot.contexts:
        return {}
    routing = snapshot.route(inputs.select(rows))
    near = routing.novelty < _STRAY_NOVELTY
    if near.mean() < _LEAST_SHARE or routing.unknown[near].mean() > MOST_UNKNOWN:
        return {}
    rows, best = rows[near], routing.best[near]
    # A context that takes few of the sequences took them by mistake.
    taken = np.bincount(best) / len(best)
    best = np.where(taken[best] < _LEAST_SHARE, taken.argmax(), best)
    pieces = {routing.contexts[column]: rows[best == column] for column in np.unique(best)}
    fits = all(_excess(snapshot.only(name), inputs.select(own)) <= MOST_EXCESS for name, own in pieces.items())
    return pieces if fits else {}


def _excess(old: Snapshot, piece: Sequences) -> float:
    """A low estimate of how many more nats a step `piece` costs under an old context than under one of its own."""
    if piece.size < LEAST_STEPS:
        return 0.0
    variant, piece = cast(Vectors, old.variant), old.discrepancy.filled(piece)
    halves, differences = (piece.span(0, piece.size // 2), piece.span(piece.size // 2, piece.size)), []
    for scored, fitted in (halves, halves[::-1]):
        own = variant.counted_context(Examples(fitted, np.zeros(fitted.size)), [], np.random.default_rng(0))
        contest = Discrepancy(old.shared, [*old.contexts.values(), own])
        likelihoods = contest.per_step(scored, contest.step_scorers.keys() - {SizeCredit.name})
        differences.append(contest.total(likelihoods) @ [1, -1])
    return low_estimate(np.concatenate(differences))
