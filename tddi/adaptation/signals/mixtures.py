"""Signals as Gaussian mixtures over short windows, and how well one predicts another through a map of frames.

Both the sources and the new inputs are reduced to such mixtures. Trying a map then costs the same however much data
there is, and earlier data counts without its rows. All of this runs on the CPU, in float64.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import torch

from tddi.method.context import Statistics, group_of
from tddi.method.vector_processor import VectorProcessor
from tddi.statistics.affine import applied
from tddi.statistics.moments import Moments

# Noise on each frame, as a share of its regime's covariance; and an offset that a window shares, as a share of the
# whole signal's. Unlike the smoothing of `statistics.regimes`, both move with the data under any linear map.
_NOISE, _OFFSET = 0.01, 0.1
_LEAST_VARIANCE, _VARIANCE_IF_CONSTANT = 1e-6, 0.01
_ITERATIONS = 8


@dataclass(frozen=True, eq=False)
class Mixture:
    """Groups of windows of standardised frames.

    Attributes:
        count: `[groups]`, in windows.
        mean: `[groups, frames, channels]`.
        covariance: `[groups, frames, channels, frames, channels]`.
    """

    count: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, moments: Moments, channels: int, frames: int) -> Mixture:
        """Of the first `frames` frames of some regimes' windows."""
        count, mean, scatter = (part.to("cpu", torch.float64).numpy() for part in vars(moments).values())
        used, size = count > 0, frames * channels
        covariance = scatter[used, :size, :size] / count[used, None, None]
        shape = (frames, channels)
        return cls(count[used], mean[used, :size].reshape(-1, *shape), covariance.reshape(-1, *shape, *shape))

    @classmethod
    def of_processor(cls, processor: VectorProcessor, frames: int) -> Mixture:
        assert processor.moments is not None
        return cls.of(processor.moments, processor.scale.shape[1], frames)

    @classmethod
    def join(cls, parts: list[Mixture]) -> Mixture:
        return cls(*map(np.concatenate, zip(*((own.count, own.mean, own.covariance) for own in parts), strict=True)))

    @classmethod
    def restored(cls, arrays: Statistics, name: str) -> Mixture:
        return cls(**group_of(arrays, name))

    def arrays(self, name: str) -> Statistics:
        return {f"{name}.{field.name}": getattr(self, field.name).copy() for field in fields(self)}

    def __len__(self) -> int:
        return len(self.count)

    @property
    def frames(self) -> int:
        return self.mean.shape[1]

    @property
    def channels(self) -> int:
        return self.mean.shape[2]

    @property
    def size(self) -> int:
        """The number of values in a window."""
        return self.frames * self.channels

    @property
    def shares(self) -> np.ndarray:
        return self.count / self.count.sum()

    @cached_property
    def whole(self) -> Mixture:
        """All groups as one."""
        return self.merged(np.ones((1, len(self))))

    @property
    def centre(self) -> np.ndarray:
        """The mean frame, `[channels]`."""
        return self.whole.mean[0].mean(0)

    @property
    def frame_covariances(self) -> np.ndarray:
        """`[groups, channels, channels]`."""
        return np.einsum("gtatb->gab", self.covariance) / self.frames

    @property
    def constant(self) -> np.ndarray:
        """Whether each channel never varies."""
        return self.whole.frame_covariances[0].diagonal() < _LEAST_VARIANCE**2

    def merged(self, members: np.ndarray) -> Mixture:
        """With new groups, of which `members`, `[new, old]`, gives the old ones that each takes."""
        count = members @ self.count
        weights, mean = members * self.count / count[:, None], self.mean.reshape(len(self), -1)
        centres = weights @ mean
        gaps = (mean - centres[:, None]) * np.sqrt(weights)[..., None]
        within = np.tensordot(weights, self.covariance, 1)
        between = (gaps.swapaxes(1, 2) @ gaps).reshape(within.shape)
        return Mixture(count, centres.reshape(within.shape[:3]), within + between)

    def mapped(self, matrix: np.ndarray) -> Mixture:
        linear = matrix[:-1, :-1]
        covariance = np.einsum("ia,gsatb,jb->gsitj", linear, self.covariance, linear, optimize=True)
        return Mixture(self.count, applied(matrix, self.mean), covariance)

    def smoothed(self, whole: Mixture | None = None) -> Mixture:
        """With the noise that keeps a density from depending on fine detail. Inputs get it too, or the best map
        would stretch them to fill it. `whole` is the signal that this is a part of."""
        whole = whole or self
        floor = np.diag(np.where(whole.constant, _VARIANCE_IF_CONSTANT, _LEAST_VARIANCE))
        offset = _OFFSET * whole.whole.frame_covariances[0][:, None]
        noise = self._on_each_frame(_NOISE * self.frame_covariances + floor)
        return Mixture(self.count, self.mean, self.covariance + noise + offset)

    def unordered(self) -> Mixture:
        """With each window's frames independent."""
        return Mixture(self.count, self.mean, self._on_each_frame(self.frame_covariances))

    def reduced(self, groups: int) -> Mixture:
        """With at most so many groups, by k-means under the Kullback-Leibler divergence."""
        if len(self) <= groups:
            return self
        smooth = self.smoothed()
        costs = Density(smooth).costs(smooth.second_moments)
        divergences, seeds = costs - costs.diagonal()[:, None], [int(self.count.argmax())]
        while len(seeds) < groups:
            gains = self.count @ np.log1p(np.minimum(divergences, divergences[:, seeds].min(1)[:, None]).clip(0))
            seeds.append(int(gains.argmin()))
        nearest = divergences[:, seeds].argmin(1)
        for _ in range(_ITERATIONS):
            members = nearest == np.unique(nearest)[:, None]
            nearest = Density(smooth.merged(members)).costs(smooth.second_moments).argmin(1)
        return self.merged(nearest == np.unique(nearest)[:, None])

    @cached_property
    def second_moments(self) -> np.ndarray:
        """`E[z z']`, `[groups, size + frames, size + frames]`, for windows `z` with a 1 after each frame."""
        mean = np.pad(self.mean, [(0, 0), (0, 0), (0, 1)], constant_values=1).reshape(len(self), -1)
        covariance = np.pad(self.covariance, [(0, 0), (0, 0), (0, 1), (0, 0), (0, 1)])
        return covariance.reshape(*mean.shape, -1) + mean[:, :, None] * mean[:, None]

    def _on_each_frame(self, covariances: np.ndarray) -> np.ndarray:
        return np.einsum("st,gab->gsatb", np.eye(self.frames), covariances)


class Density:
    """A smoothed mixture as a predictor. Each group of inputs is explained by the regimes as a whole, which gives

    `cost = -sum_j p_j log sum_k w_k exp(E_j[log N_k(M z)]) - frames * log |det M|`

    for groups `j`, regimes `k` and a map `M`: an upper bound on the surprise at a window. Results are in nats a value.

    Attributes:
        forms: `[regimes, size + frames, size + frames]`, such that `z' form z = -log w_k N_k(z)`.
    """

    def __init__(self, mixture: Mixture) -> None:
        self.frames, self.size = mixture.frames, mixture.size
        factors = np.linalg.cholesky(mixture.covariance.reshape(-1, self.size, self.size))
        roots, shape = np.linalg.inv(factors), (len(mixture), self.size, self.frames, -1)
        whitening = np.pad(roots.reshape(shape), [(0, 0), (0, 0), (0, 0), (0, 1)]).reshape(*shape[:2], -1)
        whitening[..., -1:] = -roots @ mixture.mean.reshape(-1, self.size, 1)
        self.forms = whitening.swapaxes(1, 2) @ whitening / 2
        volumes = np.log(factors.diagonal(axis1=1, axis2=2)).sum(1) + self.size * np.log(2 * np.pi) / 2
        self.forms[:, -1, -1] += volumes - np.log(mixture.shares)

    def costs(self, second_moments: np.ndarray) -> np.ndarray:
        """`-E_j[log w_k N_k]`, `[groups, regimes]`, in nats a window."""
        return second_moments.reshape(len(second_moments), -1) @ self.forms.reshape(len(self.forms), -1).T

    def cost(self, inputs: Mixture, matrix: np.ndarray | None = None) -> float:
        return self._explained(inputs, np.eye(inputs.channels + 1) if matrix is None else matrix)[0]

    def with_gradient(self, inputs: Mixture, matrix: np.ndarray) -> tuple[float, np.ndarray]:
        cost, joint, half_mapped = self._explained(inputs, matrix)
        forms = np.tensordot(joint, self.forms, 1)
        gradient = 2 * forms.reshape(-1, len(matrix)).T @ half_mapped.reshape(-1, len(matrix))
        return cost, (gradient - self.frames * np.linalg.inv(matrix).T) / self.size

    def quadratic(self, inputs: Mixture, matrix: np.ndarray) -> np.ndarray:
        """`T[a, b, i, j]`, such that `sum T[a, b, i, j] M[a, i] M[b, j]` is the part of the cost of a map `M` that is
        not its determinant, if the groups stay with the regimes that `matrix` gives them."""
        moments, side = np.tensordot(self._explained(inputs, matrix)[1].T, inputs.second_moments, 1), len(matrix)
        shape = (-1, self.frames, side, self.frames, side)
        return np.tensordot(self.forms.reshape(shape), moments.reshape(shape), ([0, 1, 3], [0, 1, 3]))

    def _explained(self, inputs: Mixture, matrix: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The cost; the joint shares of groups and regimes; and `E[(M z) z']` of each group."""
        moments, side = inputs.second_moments, len(matrix)
        half_mapped = (matrix @ moments.reshape(-1, side, moments.shape[2])).reshape(moments.shape)
        costs = self.costs((half_mapped.reshape(-1, side) @ matrix.T).reshape(moments.shape))
        least = costs.min(1, keepdims=True)
        odds = np.exp((least - costs).clip(-50))
        totals = odds.sum(1, keepdims=True)
        cost = inputs.shares @ (least - np.log(totals))[:, 0] - self.frames * np.linalg.slogdet(matrix)[1]
        return float(cost) / self.size, odds * (inputs.shares[:, None] / totals), half_mapped
