"""How far apart two samples are. Each takes arrays `[rows, columns]`, and grows with the difference.

Each runs for dozens of blocks, so they are plain NumPy: SciPy and scikit-learn spend longer on checks and imports.
"""

import numpy as np

_BINS = 5


def kolmogorov_smirnov(reference: np.ndarray, window: np.ndarray) -> np.ndarray:
    """For each column, the largest gap between the two distribution functions."""
    columns = np.hstack([reference.T, window.T])
    order = columns.argsort()
    gaps = np.where(order < len(reference), 1 / len(reference), -1 / len(window)).cumsum(1)
    last_of_its_value = np.diff(np.sort(columns), append=np.inf) > 0
    return np.abs(gaps * last_of_its_value).max(1)


def population_stability(reference: np.ndarray, window: np.ndarray) -> np.ndarray:
    """For each column, `sum((p - q) log(p / q))` over the reference's fifths, with half a row added to each."""
    # A value on an edge is between two bins, so a column of few values is not lost in one.
    edges = np.quantile(reference, np.arange(1, _BINS) / _BINS, axis=0)[:, None]

    def shares(sample: np.ndarray) -> np.ndarray:
        bins = ((sample > edges).sum(0) + (sample >= edges).sum(0)) // 2
        counts = (bins == np.arange(_BINS)[:, None, None]).sum(1)
        return counts / len(sample) + 0.5 / len(window)

    expected, observed = shares(reference), shares(window)
    return np.sum((observed - expected) * np.log(observed / expected), axis=0) / (1 + 0.5 * _BINS / len(window))


def maximum_mean_discrepancy(reference: np.ndarray, window: np.ndarray) -> float:
    """An unbiased estimate of MMD squared, with a Gaussian kernel as wide as the reference (Gretton et al., 2012)."""
    gamma = 0.5 / (float(reference.var(0).sum()) or 1)

    def likeness(some: np.ndarray, others: np.ndarray) -> float:
        squares = np.vecdot(some, some)[:, None] + np.vecdot(others, others) - 2 * (some @ others.T)
        return float(np.exp(-gamma * squares).mean())

    within_window = (len(window) * likeness(window, window) - 1) / (len(window) - 1)
    # A quarter of the reference's pairs are plenty beside the window's.
    return likeness(reference[::2], reference[1::2]) + within_window - 2 * likeness(reference, window)


def classifier_auc(reference: np.ndarray, window: np.ndarray) -> float:
    """The AUC of a nearest-mean classifier that learns half of each sample, on the other half; 0.5 is chance."""
    halves = list(zip(np.array_split(reference, 2), np.array_split(window, 2), strict=True))
    areas = []
    for (old, new), (old_test, new_test) in (halves, halves[::-1]):
        direction = new.mean(0) - old.mean(0)
        areas.append(np.sign((new_test @ direction)[:, None] - old_test @ direction).mean() / 2 + 0.5)
    return float(np.mean(areas))
