"""The sufficient statistics of vectors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_NEVER_ZERO = 1e-12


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

    def mapped(self, columns: Tensor, factor: Tensor, shift: Tensor) -> Moments:
        """The moments of `vectors[:, columns] * factor + shift`."""
        scatter = self.scatter[:, columns][:, :, columns] * factor * factor[:, None]
        return Moments(self.count, (self.mean[:, columns] * factor + shift).to(self.mean), scatter.to(self.scatter))

    def variance(self) -> Tensor:
        """Of each dimension, over all groups together."""
        shares = self.count / self.count.sum()
        within = self.scatter.diagonal(dim1=1, dim2=2).sum(0) / self.count.sum()
        return within + shares @ (self.mean - shares @ self.mean).square()


def standard_scale(values: np.ndarray) -> np.ndarray:
    """The mean and the spread of each column, `[2, columns]`."""
    return scale_of(column_moments(values))


def column_moments(values: np.ndarray, earlier: np.ndarray | None = None, earlier_count: int = 0) -> np.ndarray:
    """The mean and the variance of each column, `[2, columns]`. `earlier` holds those of more values."""
    varies = values.min(0) < values.max(0)
    mean = np.where(varies, values.mean(0, dtype=np.float64), values[0])
    variance = values.var(0, dtype=np.float64) * varies
    moments = np.stack([mean, variance])
    return moments if earlier is None else joint_columns(earlier, earlier_count, moments, len(values))


def joint_columns(first: np.ndarray, first_count: int, second: np.ndarray, second_count: int) -> np.ndarray:
    """The `column_moments` of two bodies of values together."""
    share, gap = first_count / (first_count + second_count), first[0] - second[0]
    return np.stack([second[0] + share * gap, share * first[1] + (1 - share) * (second[1] + share * gap**2)])


def scale_of(moments: np.ndarray) -> np.ndarray:
    """The means and spreads for `column_moments`. A constant column borrows the others' spread."""
    mean, spread = moments[0], np.sqrt(moments[1])
    borrowed = spread[spread > 0].mean() if spread.any() else np.abs(mean).max() or 1
    return np.stack([mean, np.where(spread > 0, spread, borrowed)])
