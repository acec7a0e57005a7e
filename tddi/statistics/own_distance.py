"""How far a signal is from one context, in that context's own metric."""

import numpy as np

from tddi.statistics.kernel_features import EXPANSION
from tddi.statistics.sketch import Sketch, axes_of, inverse_roots, padded

# Runs of so many pooled features have one unit. Few rows make some variances far too small, so each feature gets a
# share of its run's.
_RUN, _SHARE_OF_RUN = 32, 0.5
_SHRINKAGE = 0.2
_FURTHEST = 30  # deviations, so that one nearly constant feature cannot decide


class OwnDistance:
    """`log(1 + d^2)`, for the Mahalanobis distance `d` under a covariance that is diagonal plus the sketch's axes.

    It is NaN if the context's rows were all alike.

    Attributes:
        mean_square: The mean `d^2` of the sketch's own rows.
    """

    def __init__(self, sketch: Sketch, channels: int) -> None:
        freedom = max(1, int(sketch["count"]) - 1)
        variance = sketch["squares"] / freedom
        unit = inverse_roots(variance + _SHARE_OF_RUN * _variance_of_kind(variance, channels))
        axes = axes_of(sketch) * (unit / freedom**0.5)
        rest = (variance * unit**2 - np.square(axes).sum(0)).clip(0)
        weights = (rest + _SHRINKAGE) ** -0.5
        axes *= weights
        root = np.linalg.cholesky(np.eye(len(axes)) + axes @ axes.T)  # for the Woodbury identity
        self._whitener = np.linalg.inv(root).astype(np.float32) @ axes.astype(np.float32)
        self._mean, self._unit, self._bound = sketch["mean"], unit * weights, _FURTHEST * weights
        along = np.square(self._whitener).sum(0)
        self.mean_square = float(along.sum() + (rest * weights**2) @ (1 - along))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if not self._unit.any():
            return np.full(len(features), np.nan)
        scaled = (padded(features, len(self._mean)) - self._mean) * self._unit
        scaled = scaled.clip(-self._bound, self._bound, out=scaled).astype(np.float32)
        along = scaled @ self._whitener.T
        return np.log1p((np.einsum("ij,ij->i", scaled, scaled) - np.einsum("ij,ij->i", along, along)).clip(0))


def _variance_of_kind(variance: np.ndarray, channels: int) -> np.ndarray:
    """For each feature, the mean variance of its kind. The channels' means have units of their own, and get 0."""
    _, expansion, deviations, pooled = np.split(variance, [channels, channels + EXPANSION, 2 * channels + EXPANSION])
    parts = [np.full(len(own), own.mean()) for own in (expansion, deviations) if len(own)]
    return np.concatenate([np.zeros(channels), *parts, pooled.reshape(-1, _RUN).mean(1).repeat(_RUN)])
