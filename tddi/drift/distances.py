"""How far apart two samples are. Each takes arrays `[rows, columns]`, and grows with the difference."""

import numpy as np
from scipy import stats
from sklearn.linear_model import ridge_regression
from sklearn.metrics.pairwise import rbf_kernel

_BINS = 5


def kolmogorov_smirnov(reference: np.ndarray, window: np.ndarray) -> np.ndarray:
    """For each column, the largest gap between the two distribution functions."""
    # A side at a time, since SciPy spends far longer on the two-sided p-value, which assumes independent rows.
    sides = (stats.ks_2samp(reference, window, side, method="asymp").statistic for side in ("less", "greater"))
    return np.maximum(*sides)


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
    """The unbiased estimate of MMD squared, with a Gaussian kernel as wide as the reference (Gretton et al., 2012)."""
    gamma = 0.5 / (float(reference.var(0).sum()) or 1)

    def within(sample: np.ndarray) -> float:
        return (rbf_kernel(sample, gamma=gamma).sum() - len(sample)) / (len(sample) * (len(sample) - 1))

    return float(within(reference) + within(window) - 2 * rbf_kernel(reference, window, gamma).mean())


def classifier_auc(reference: np.ndarray, window: np.ndarray) -> float:
    """The AUC of a ridge classifier that learns one half of each sample and is tested on the other; 0.5 is chance."""
    halves = list(zip(np.array_split(reference, 2), np.array_split(window, 2), strict=True))
    areas = []
    for (old, new), (old_test, new_test) in (halves, halves[::-1]):
        rows = np.concatenate([old, new])
        rows -= rows.mean(0)
        is_new = np.arange(len(rows)) >= len(old)
        penalty = float(np.square(rows).sum()) / rows.shape[1] or 1
        weights = ridge_regression(rows, (is_new - is_new.mean()).astype(rows.dtype), penalty, check_input=False)
        areas.append(np.sign((new_test @ weights)[:, None] - old_test @ weights).mean() / 2 + 0.5)
    return float(np.mean(areas))
