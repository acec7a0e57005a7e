"""Keep rounding from looking like a change. A test of ranks, or of a constant, would see the last bit."""

import numpy as np

# Twice the error of a number that is printed with six digits, and far above that of float32.
RELATIVE_TOLERANCE = 1e-5
# What cancellation in float64 leaves of a zero, relative to the other columns.
_RESIDUE = 1e-12


def tolerance(values: np.ndarray) -> np.ndarray:
    """For each column of `[rows, columns]`, the largest difference that rounding explains. Spikes do not widen it."""
    magnitudes = np.quantile(np.abs(values[:: 1 + len(values) // 10_000]), 0.99, axis=0).astype(float)
    return RELATIVE_TOLERANCE * magnitudes + _RESIDUE * (np.median(magnitudes) or 1)


class Levels:
    """The values of a reference, on a grid as fine as the tolerance. A value that is so near one of them becomes it.

    >>> Levels(np.array([0.1, 0.1, 7.0]), 1e-4)(np.array([0.10000001, 0.5])).tolist()
    [0.1, 0.5]
    """

    def __init__(self, reference: np.ndarray, tolerance: float) -> None:
        # The grid passes through the median, so that a constant's errors never straddle two of its cells.
        median = np.median(reference)
        self._levels = median + tolerance * np.unique(np.round((reference - median) / tolerance))
        self._tolerance = tolerance

    def __call__(self, values: np.ndarray) -> np.ndarray:
        nearest = self._levels[np.searchsorted((self._levels[1:] + self._levels[:-1]) / 2, values)]
        return np.where(np.abs(values - nearest) <= self._tolerance, nearest, values)
