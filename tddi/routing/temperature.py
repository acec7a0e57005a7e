"""The temperature of the terms of steps, which serves streams and models without a profile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.context import Context
from tddi.method.discrepancy import Discrepancy

USUAL_LENGTH = 12
# The candidates: a temperature at the usual length, and the power of the length with which it grows.
# The steps of a sequence share a topic or a session, so more of them say less than independent ones would.
_GROWTHS, _TEMPERATURES = (
    grid.ravel() for grid in np.meshgrid([0, 0.25, 0.5], 2 ** (np.arange(41) / 4), indexing="ij")
)
_STEPS, _MOST_LOSSES = 2048, 0.5
# In nats: it takes several confident mistakes to raise the temperature.
_PRIOR = 4 * (np.log(_TEMPERATURES) + _GROWTHS)


def temperatures(candidate: Any, lengths: Any) -> np.ndarray:
    return np.maximum(1, _TEMPERATURES[candidate] * (lengths / USUAL_LENGTH) ** _GROWTHS[candidate])


def losses_with(old: np.ndarray, contest: Discrepancy, own: int, rows: Sequences) -> np.ndarray:
    """Each candidate's log loss on trials of the context in the column `own`. `old` losses fade as new ones come."""
    rows = rows.select(rows.starts < _STEPS)
    scores = np.zeros((len(rows), contest.count)) + contest.total(contest.sums(rows, contest.step_scorers))
    leads = scores - scores[:, own, None]
    # A rival that wins most of the time is the same domain, and losing to it is no overconfidence.
    leads = leads[:, np.sum(leads < 0, axis=0) < _MOST_LOSSES * len(rows) + 1]
    losses = np.logaddexp.reduce(-leads / temperatures(np.s_[:, None, None], rows.lengths[:, None]), axis=2).sum(1)
    return losses + old * max(0, 1 - rows.size / _STEPS) if len(old) == len(losses) else losses


def best_candidate(contexts: Sequence[Context]) -> int:
    losses = [context.temperature_losses for context in contexts if len(context.temperature_losses)]
    # Each context's losses go as far as the candidates that it tried.
    return int(np.argmin([sum(column) for column in zip(_PRIOR, *losses, strict=False)]))
