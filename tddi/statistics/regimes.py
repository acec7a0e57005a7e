"""The invertible processor of vectors: a mixture of linear regimes.

A regime is a Gaussian over a window of frames, oldest first. The inverse of its covariance's Cholesky factor is
lower triangular, so each block of rows turns a frame into its *innovation*: what the frames before it did not
predict, at unit variance. The leading blocks serve for the first steps of a sequence.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.data.sequences import Sequences
from tddi.statistics.moments import Moments

# In windows: how far each regime's correlations are drawn to their common ones.
_STRENGTH = 20
# Noise on each value, as a share of its regime's variance, so that a quiet regime stays sharp.
_NOISE = 0.01
# An offset that a whole window shares, as when a sensor is put back, as a share of the context's variance.
_OFFSET = 0.025
_LEAST_VARIANCE, _VARIANCE_IF_CONSTANT = 1e-6, 0.01
_WIDE, _PULL_IF_WIDE = 60, 0.88
_FURTHEST = 1e6


def standardised(values: np.ndarray, scale: np.ndarray, device: torch.device) -> Tensor:
    """`scale` is `[..., 2, features]`: means, then spreads."""
    scaled = (values - scale[..., :1, :]) / scale[..., 1:, :]
    return torch.from_numpy(scaled.clip(-_FURTHEST, _FURTHEST).astype(np.float32)).to(device)


def either(surprises: Tensor, dimension: int) -> Tensor:
    """The surprise at any of some alternatives: `-logsumexp(-surprises)`, without the slow denormal numbers."""
    least = surprises.detach().amin(dimension, keepdim=True)
    return least.squeeze(dimension) - (least - surprises).clamp_min(-30).exp().sum(dimension).log()


def frames_of(sequences: Sequences, lags: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's window, `[steps, lags + 1]`, and its place there. Near a start, the step fills the rest."""
    places = np.minimum(sequences.positions[steps], lags)
    return np.minimum((steps - places)[:, None] + np.arange(lags + 1), steps[:, None]), places


def covariances(moments: Moments, of: Moments, features: int, anchor: Tensor | None = None) -> Tensor:
    """The covariances of the groups `of`, smoothed as parts of the mixture `moments`.

    `anchor` is a variance for each dimension that all contexts are drawn to.
    """
    total, size, variance = float(moments.count.sum()), moments.mean.shape[1], moments.variance()
    common, counts = moments.scatter.sum(0).double() / total, of.count[:, None]
    own = (of.scatter.diagonal(dim1=1, dim2=2) + common.diagonal()) / (counts + 1)
    ratios = (own / common.diagonal().clamp_min(_LEAST_VARIANCE)).sqrt()
    smoothed = (of.scatter + _STRENGTH * common * ratios[:, None] * ratios[:, :, None]) / (counts + _STRENGTH)[:, None]
    if anchor is not None:
        # Wide vectors are drawn far however many there are, or the context with the most data would win them all.
        pull = max(size / (size + total), _PULL_IF_WIDE / (1 + (_WIDE / size) ** 2))
        within_regimes = (common.trace() + _LEAST_VARIANCE) / (variance.sum() + _LEAST_VARIANCE)
        return (1 - pull) * (smoothed + _NOISE * own.diag_embed()) + pull * within_regimes * anchor.diag()
    if size > features:
        spread, channels = variance.sqrt(), torch.arange(size, device=own.device) % features
        smoothed += _OFFSET * (channels[:, None] == channels) * spread * spread[:, None]
    # Few windows show few of the directions in which a domain varies.
    doubt = min(1, size / total) / 2
    noise = (_NOISE + doubt) * own + 2 * doubt**2 + _LEAST_VARIANCE
    return smoothed + noise.where(variance > _LEAST_VARIANCE**2, _VARIANCE_IF_CONSTANT).diag_embed()


@dataclass(frozen=True, eq=False)
class Regimes:
    """One mixture or, along a first dimension, several.

    Attributes:
        weight: `[lags + 1, 1 + size, features * regimes]`, from a 1 and a window to each frame's innovations.
        costs: `[lags + 1, 1, regimes]`, the part of each frame's surprise that does not depend on it.
        priors: `[1, regimes]`, each regime's own surprise.
    """

    weight: Tensor
    costs: Tensor
    priors: Tensor

    @classmethod
    def of(cls, moments: Moments, features: int, anchor: Tensor | None = None, repeats: int = 1) -> Regimes:
        """With `repeats`, a window is that many independent copies of the moments' vectors."""
        factors = torch.linalg.cholesky(covariances(moments, moments, features, anchor))
        if repeats > 1:
            factors = torch.stack([torch.block_diag(*[factor] * repeats) for factor in factors])
        identity = torch.eye(factors.shape[1], dtype=factors.dtype, device=factors.device)
        weight = torch.linalg.solve_triangular(factors, identity, upper=False)
        weight = torch.cat([-weight @ moments.mean.double().repeat(1, repeats)[:, :, None], weight], 2).unflatten(
            1, (-1, features)
        )
        costs = factors.diagonal(dim1=1, dim2=2).log().view(len(moments), -1, features) + math.log(2 * math.pi) / 2
        priors = -(moments.count / moments.count.sum()).log()
        parts = weight.permute(1, 3, 2, 0).flatten(2), costs.sum(2).T[:, None], priors[None]
        return cls(*(part.float().contiguous() for part in parts))

    @classmethod
    def stack(cls, mixtures: list[Regimes]) -> Regimes:
        return cls(*(torch.stack(parts) for parts in zip(*(vars(one).values() for one in mixtures), strict=True)))

    def __getitem__(self, mixtures: np.ndarray | slice | None) -> Regimes:
        return Regimes(*(part[mixtures] for part in vars(self).values()))

    @property
    def outputs(self) -> int:
        """How many numbers a mixture makes of a window."""
        return self.weight.shape[-3] * self.weight.shape[-1]

    def __call__(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """From stacked `[mixtures, steps, size]`, innovations `[lags + 1, mixtures, steps, features, regimes]`
        and their squared lengths."""
        (mixtures, frames, _, regimes), (_, steps, size) = self.costs.shape, windows.shape
        windows, features = functional.pad(windows, (1, 0), value=1), size // frames
        innovations = windows.new_empty(frames, mixtures, steps, features, regimes)
        squares = windows.new_empty(frames, mixtures, steps, regimes)
        # A frame at a time, which skips the zeros above the diagonal.
        for frame, (weight, own, square) in enumerate(zip(self.weight.unbind(1), innovations, squares, strict=True)):
            read = 1 + (frame + 1) * features
            torch.bmm(windows[..., :read], weight[:, :read], out=own.flatten(2))
            torch.sum(own.square(), 2, out=square)
        return innovations, squares
