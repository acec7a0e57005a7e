"""The read-out of sentence embeddings."""

from collections.abc import Sequence

import numpy as np

from tddi.statistics.sketch import Sketch

_NOISE = 0.025
_PRIOR_VARIANCE = 0.3
_SMALL_SAMPLE = 1.5
_MOST_CELLS = 2**22


class SubspaceDistance:
    """For embeddings of unit length: the squared Mahalanobis distance under each context's probabilistic PCA.

    With v the contexts' mean variance, and u_k and v_k the axes of a context of n rows and their variances,

        score(x, c) = (|x - m|^2 - sum_k (u_k' (x - m))^2 v_k / (v_k + 0.025 v)) / (v (1 + 1.5 / n))

    The last factor allows for the error in a mean and axes of few rows.
    """

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        self._means = np.stack([own["mean"] for own in sketches])
        rank = max(1, *(len(own["axes"]) for own in sketches))
        axes = np.zeros((len(sketches), rank, self._means.shape[1]), np.float32)
        for padded, own in zip(axes, sketches, strict=True):
            padded[: len(own["axes"])] = own["axes"] / float(own["count"]) ** 0.5
        counts, variances = np.array([own["count"] for own in sketches]), np.einsum("ckd,ckd->ck", axes, axes)
        # Contexts of one row have no variance to show.
        variance = (variances.sum() + _PRIOR_VARIANCE) / (np.sum(1 - 1 / counts) + 1)
        axes /= np.sqrt(variances + _NOISE * variance)[..., None]
        self._axes, self._offsets = axes.reshape(-1, axes.shape[2]), np.einsum("ckd,cd->ck", axes, self._means)
        self._norms = (self._means**2).sum(1)
        self._scales = (1 / (variance * (1 + _SMALL_SAMPLE / counts))).astype(np.float32)

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        parts = np.array_split(embeddings, 1 + len(embeddings) * len(self._axes) // _MOST_CELLS)
        return np.vstack([self._distances(rows) for rows in parts]) * self._scales

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        along = (rows @ self._axes.T).reshape(len(rows), *self._offsets.shape) - self._offsets
        squares = (rows**2).sum(1, keepdims=True) - 2 * rows @ self._means.T + self._norms
        return squares - np.einsum("nck,nck->nc", along, along)
