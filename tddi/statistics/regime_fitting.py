"""Fit a mixture of regimes by expectation-maximisation, adding to moments whose data is gone."""

from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor

from tddi.data.sequences import Sequences
from tddi.statistics.moments import Moments
from tddi.statistics.regimes import Regimes, covariances, frames_of

_MOST_REGIMES, _MOST_LAGS, _WINDOW_SIZE = 32, 15, 72
WIDE = 256
_ITERATIONS, _SAMPLE, _BATCH = 5, 24_000, 2**20
_MOST_NATS_BEHIND = 4


def usual_lags(features: int) -> int:
    """As many frames as fit a small window, and at least one. Very wide vectors stand alone."""
    return min(max(_WINDOW_SIZE // features - 1, int(features <= WIDE)), _MOST_LAGS)


def regime_count(windows: float, size: int) -> int:
    """A power of two, so that contexts stack into few groups. Wide vectors get fewer, at the same cost a step."""
    most = _MOST_REGIMES * min(1, _WINDOW_SIZE / size) ** 2
    return 2 ** int(np.log2(max(1, min(most, windows / (4 * size + 100)))))


class Windows:
    """The whole windows of some frames, and a filled one for each sequence that is too short."""

    def __init__(self, frames: Tensor, sequences: Sequences, lags: int) -> None:
        self.frames, self.features, self.size = frames, frames.shape[1], (lags + 1) * frames.shape[1]
        whole = sequences.positions >= np.minimum(lags, sequences.lengths - 1)[sequences.rows]
        self.sequences, self.lags, self.steps = sequences, lags, np.flatnonzero(whole)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: np.ndarray | slice) -> Tensor:
        return self.frames[frames_of(self.sequences, self.lags, self.steps[rows])[0]].flatten(1)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[start : start + _SAMPLE] for start in range(0, len(self), _SAMPLE))


def grown(old: Moments | None, windows: Windows, rng: np.random.Generator, count: int | None = None) -> Moments:
    """`old` with these windows in it. They bring regimes of their own, and the closest are merged down to `count`."""
    count = count or regime_count(len(windows) + (0 if old is None else float(old.count.sum())), windows.size)
    seeds = count if old is None else max(regime_count(len(windows), windows.size), count - len(old))
    sample = windows[rng.permutation(len(windows))[:_SAMPLE]]
    nearest = torch.cdist(sample, sample[:seeds]).argmin(1)
    moments = _by_regime(sample, nearest == torch.arange(seeds, device=nearest.device)[:, None])
    kept = None if old is None else old.padded(groups=seeds)
    moments = moments if old is None else Moments.join([old, moments])
    for _ in range(_ITERATIONS if len(moments) > 1 else 0):
        found = _by_regime(sample, shares(moments, sample, windows.features))
        moments = found if kept is None else kept + found
    moments = absorbed(moments, windows, kept)
    return _reduced(moments[moments.count > 0], windows.features, count)


def united(mixtures: list[Moments], features: int) -> Moments:
    """One mixture of the regimes of several, with as many as their windows together would get."""
    moments = Moments.join(mixtures)
    return _reduced(moments, features, regime_count(float(moments.count.sum()), moments.mean.shape[1]))


def _reduced(moments: Moments, features: int, count: int) -> Moments:
    while len(moments) > count:
        moments = _merged(moments, features, min(len(moments) - count, 1 + len(moments) // 6))
    return moments


def absorbed(guide: Moments, windows: Windows, kept: Moments | None) -> Moments:
    """`kept`, plus the windows as the mixture `guide` shares them out."""
    found = reduce(add, (_by_regime(part, shares(guide, part, windows.features)) for part in windows))
    return found if kept is None else kept + found


def shares(moments: Moments, windows: Tensor, features: int) -> Tensor:
    """Each regime's share of each window, `[regimes, windows]`."""
    if len(moments) == 1:
        return windows.new_ones(1, len(windows))
    regimes = Regimes.of(moments, features)[None]
    parts = windows.split(max(128, _BATCH // regimes.outputs))
    squares = torch.cat([regimes(part[None])[1].sum(0)[0] for part in parts])
    # Shares too small to matter are dropped, so that each window costs few outer products.
    costs = (regimes.priors[0] + regimes.costs[0].sum(0) + squares / 2).T.contiguous()
    behind = costs - costs.amin(0)
    odds = (-behind.clamp_max(_MOST_NATS_BEHIND)).exp() * (behind < _MOST_NATS_BEHIND)
    return odds / odds.sum(0)


def _by_regime(windows: Tensor, shares: Tensor) -> Moments:
    members = [(own, own.nonzero()[:, 0]) for own in shares.float()]
    return Moments.join([Moments.of(windows[rows], own[rows]) for own, rows in members])


def _merged(moments: Moments, features: int, merges: int) -> Moments:
    """With the pairs merged that lose the least likelihood."""

    def cost(groups: Moments) -> Tensor:
        factors = torch.linalg.cholesky(covariances(moments, groups, features))
        return groups.count * factors.diagonal(dim1=1, dim2=2).log().sum(1)

    own, pairs = cost(moments), torch.combinations(torch.arange(len(moments), device=moments.count.device))
    batches = pairs.split(max(1, _BATCH // moments.scatter[0].numel()))
    losses = torch.cat([cost(moments[some[:, 0]] + moments[some[:, 1]]) for some in batches]) - own[pairs].sum(1)
    used: list[int] = []
    for pair in pairs[losses.argsort()].tolist():
        if len(used) < 2 * merges and not set(pair) & set(used):
            used += pair
    rest = [group for group in range(len(moments)) if group not in used]
    return Moments.join([moments[rest], moments[used[::2]] + moments[used[1::2]]])
