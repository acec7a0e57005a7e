"""What a mixture of regimes says of windows in which some values are missing."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from tddi.statistics.regimes import Regimes, either

_BATCH = 2**20
# In spreads. A spike must not spread into the gaps beside it.
_FURTHEST = 30


class Conditional:
    """Reads standardised windows of so many frames, `[windows, size]`, with NaN in the gaps. It runs on the CPU."""

    def __init__(self, regimes: Regimes, frames: int) -> None:
        weight, costs, priors = (part.cpu().double() for part in (regimes.weight, regimes.costs, regimes.priors))
        weight = weight[:frames].unflatten(2, (-1, priors.shape[1])).permute(3, 0, 2, 1).flatten(1, 2)
        self._bias, self._whitener = weight[:, None, :, 0], weight[..., 1 : 1 + weight.shape[1]].contiguous()
        self._precision, self._costs = self._whitener.mT @ self._whitener, (priors + costs[:frames].sum(0)).T

    def surprises(self, windows: np.ndarray) -> np.ndarray:
        """`-log p` of the observed values of each window."""
        surprises = np.empty(len(windows))
        for rows, _, costs, _, _ in self._solved(windows):
            surprises[rows] = either(costs, 0).numpy()
        return surprises

    def expected(self, windows: np.ndarray) -> np.ndarray:
        """With each gap at its mean under the likeliest regime, given the observed values."""
        windows = windows.copy()
        for rows, gaps, costs, roots, pulls in self._solved(windows):
            best, cells = (costs.argmin(0), torch.arange(len(rows))), (rows[:, None], gaps)
            windows[cells] = torch.linalg.solve_triangular(roots[best].mT, -pulls[best], upper=True)[..., 0].numpy()
        return windows

    def _solved(self, windows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, Tensor, Tensor, Tensor]]:
        """Rows with equally many gaps, their gaps and, in each regime, a cost and the factored normal equations."""
        (regimes, size, _), missing = self._precision.shape, np.isnan(windows)
        counts = missing.sum(1)
        for count in np.unique(counts).tolist():
            alike, at_once = np.flatnonzero(counts == count), max(1, _BATCH // (regimes * (size + count**2)))
            for rows in np.split(alike, range(at_once, len(alike), at_once)):
                gaps = missing[rows].nonzero()[1].reshape(len(rows), count)
                known = torch.from_numpy(np.nan_to_num(windows[rows]).clip(-_FURTHEST, _FURTHEST))
                innovations, places = self._bias + known @ self._whitener.mT, torch.from_numpy(gaps)
                slopes = (innovations @ self._whitener).gather(2, places.expand(regimes, -1, -1))
                cells = (places[:, :, None] * size + places[:, None]).flatten()
                blocks = self._precision.flatten(1).index_select(1, cells).view(regimes, len(rows), count, count)
                roots = torch.linalg.cholesky(blocks)
                pulls = torch.linalg.solve_triangular(roots, slopes[..., None], upper=False)
                squares = innovations.square().sum(2) - pulls.square().sum((2, 3)) - count * math.log(2 * math.pi)
                yield rows, gaps, self._costs + squares / 2 + roots.diagonal(0, 2, 3).log().sum(2), roots, pulls
