"""The sufficient statistics of vectors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_NEVER_ZERO = 1e-12
_LEAST_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Moments:
    """The count, mean and scatter of some groups of vectors: `[groups]`, `[groups, size]`, `[groups, size, size]`.

    They add up, so more data can be taken in without the old.
    """

    count: Tensor
    mean: Tensor
    scatter: Tensor

    @classmethod
    def of(cls, vectors: Tensor, weights: Tensor | None = None) -> Moments:
        """Of one group."""
        weights = vectors.new_ones(len(vectors)) if weights is None else weights
        mean = weights @ vectors / weights.sum().clamp_min(_NEVER_ZERO)
        deviations = (vectors - mean) * weights.sqrt()[:, None]
        return cls(weights.sum()[None], mean[None], (deviations.T @ deviations)[None])

    @classmethod
    def join(cls, parts: list[Moments]) -> Moments:
        return cls(*(torch.cat(values) for values in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, groups: Tensor | list[int] | slice) -> Moments:
        return Moments(self.count[groups], self.mean[groups], self.scatter[groups])

    def __add__(self, other: Moments) -> Moments:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count.clamp_min(_NEVER_ZERO)
        between = (self.count * share)[:, None, None] * gap[:, :, None] * gap[:, None]
        return Moments(count, self.mean + share[:, None] * gap, self.scatter + other.scatter + between)

    def padded(self, groups: int = 0, size: int = 0) -> Moments:
        """With more groups that are empty, and more dimensions in which every vector was 0."""
        pad = functional.pad
        return Moments(
            pad(self.count, (0, groups)),
            pad(self.mean, (0, size, 0, groups)),
            pad(self.scatter, (0, size, 0, size, 0, groups)),
        )

    def variance(self) -> Tensor:
        """Of each dimension, over all groups together."""
        shares = self.count / self.count.sum()
        within = self.scatter.diagonal(dim1=1, dim2=2).sum(0) / self.count.sum()
        return within + shares @ (self.mean - shares @ self.mean).square()


def standard_scale(values: np.ndarray, usual_spread: np.ndarray | None = None) -> np.ndarray:
    """The mean and the spread of each column, `[2, columns]`. One that barely varies borrows from `usual_spread`."""
    mean, varies = values.mean(0, dtype=np.float64), values.min(0) < values.max(0)
    spread = values.std(0, dtype=np.float64) * varies
    if usual_spread is None:
        usual_spread = np.where(varies, spread, spread[varies].mean() if varies.any() else np.abs(mean).max() or 1)
    usual_spread = usual_spread * (np.median((spread / usual_spread)[varies]) if varies.any() else 1)
    return np.stack(
        [
            np.where(varies, mean, values[0]),
            np.where(varies, np.maximum(spread, _LEAST_SHARE * usual_spread), usual_spread),
        ]
    )
