"""The read-out of signals: linear discriminant analysis, with a pooled covariance that is diagonal plus low rank."""

from collections.abc import Sequence

import numpy as np
import torch

from tddi.statistics.sketch import Sketch, inverse_roots, padded, widened

_SHRINKAGE = 0.2  # added to the diagonal, as a share of each feature's variance
_MOST_AXES = 768
_FEW_ROWS = 4  # a covariance with this many degrees of freedom counts half
_BETWEEN = 0.5  # with few rows, this share of the variance between contexts stands in for that within them
# Features are far from independent, so raw distances are overconfident. On every set tried, a context's nearest
# neighbour was about this many nats away.
_NEIGHBOUR, _SAMPLE = 12, 64
_FURTHEST = 6  # deviations beyond the contexts' means at which a feature is clipped


class Discriminant:
    """Scores `[sequences, features]` as `[sequences, contexts]`; lower is better. It keeps none of the sketches.

    A score is half the squared Mahalanobis distance to a context's mean, less a term that all contexts share. It is
    scaled so that `softmax(-scores)` is roughly calibrated.

    Args:
        floor: The share of a feature's variance between contexts that is added to its variance within them.
    """

    def __init__(self, sketches: Sequence[Sketch], floor: float) -> None:
        size = max(len(sketch["mean"]) for sketch in sketches)
        sketches = [widened(sketch, size) for sketch in sketches]
        counts = np.array([sketch["count"] for sketch in sketches], float)
        freedom = counts - 1
        shares = freedom / (freedom + _FEW_ROWS)
        weights = shares / (shares.sum() or 1) / freedom.clip(1)

        means = np.stack([sketch["mean"] for sketch in sketches])
        sample = np.argsort(-counts, kind="stable")[:_SAMPLE]
        self._centre = np.median(means[sample], axis=0)  # one far context must not cost the others their precision
        means -= self._centre
        within = sum(weight * sketch["squares"] for weight, sketch in zip(weights, sketches, strict=True))
        variance = within + np.square(means).mean(0) * (_BETWEEN / (1 + freedom.sum()) + floor)
        unit = inverse_roots(variance)

        ranks = _pooled_ranks(sketches, counts)
        pooled = zip(sketches, ranks, strict=True)
        axes = np.concatenate([own["axes"][:rank] * (np.sqrt(own["squares"]) * unit) for own, rank in pooled])
        axes *= np.sqrt(weights).repeat(ranks)[:, None]
        residual = (within * unit**2 - np.square(axes).sum(0)).clip(0)
        diagonal = residual + _SHRINKAGE
        self._unit = unit / np.sqrt(diagonal)
        whitener, leverage = _woodbury(axes / np.sqrt(diagonal))

        means = (means * self._unit).astype(np.float32)
        self._low, self._high = means.min(0) - _FURTHEST, means.max(0) + _FURTHEST
        directions = means - means @ whitener.T @ whitener
        lengths = np.einsum("ij,ij->i", means, directions)
        # A new row's expected squared distance from its true mean, by generalised cross-validation.
        left_out = (ranks / freedom.clip(1)).repeat(ranks)
        noise = np.sum(residual / diagonal) + np.sum(leverage / (1 - left_out * leverage))
        apart = np.sort(lengths[sample, None] + lengths - 2 * means[sample] @ directions.T)[:, :2].max(1)
        temperature = float(max(np.quantile(apart, 0.5, method="lower"), noise / 10, _NEIGHBOUR)) / _NEIGHBOUR
        self._directions = directions / temperature
        # The mean of n rows is off by noise / n, which would hand small contexts' inputs to large ones.
        self._offsets = (lengths - noise / (counts + 1 / 3)) / (2 * temperature)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        scaled = (padded(features, len(self._unit)) - self._centre) * self._unit
        return self._offsets - scaled.clip(self._low, self._high).astype(np.float32) @ self._directions.T


def _pooled_ranks(sketches: Sequence[Sketch], counts: np.ndarray) -> np.ndarray:
    """How many axes each context gives: every first axis, then every second, and so on, large contexts first."""
    order = np.argsort(-counts, kind="stable")
    ranks = np.array([len(sketches[index]["axes"]) for index in order])
    offered = np.arange(ranks.max())[:, None] < ranks
    return (offered & (offered.cumsum().reshape(offered.shape) <= _MOST_AXES)).sum(0)[order.argsort()]


def _woodbury(axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`B` such that `inv(I + axes.T @ axes) = I - B.T @ B`, and each axis's leverage."""
    identity = torch.eye(len(axes), dtype=torch.float64)
    root = torch.linalg.cholesky(identity + torch.from_numpy(axes @ axes.T))
    inverse = torch.linalg.solve_triangular(root, identity, upper=False).numpy()
    return inverse.astype(np.float32) @ axes.astype(np.float32), 1 - np.square(inverse).sum(0)
