"""The read-out of hashed features."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch

from tddi.statistics.hashed_features import COLUMNS, Hashed, Sparse
from tddi.statistics.sketch import Sketch

_RIDGE = 0.015
# The pooled covariance is cut to this many axes of this many entries, so the cost is linear in the contexts.
_MOST_AXES, _MOST_ENTRIES = 1024, 384
_BLOCK = 64
_ATTENUATION = 3.0


class WhitenedCosine:
    """The cosine to each mean after within-class covariance normalisation (WCCN). Every context weighs the same.

    With S the sum of all contexts' covariances plus a ridge, and q_c = m_c' S^-1 m_c,

        score(x, c) = -x' S^-1 m_c * sqrt((1 + 3 / n_c) / (q_c * mean(q)))

    which is about -1 at a context's own mean. Noise in a mean of few rows n_c lowers its cosines, hence the factor.
    """

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        pooled = _PooledCovariance(sketches)
        self._blocks, norms = [], []
        for start in range(0, len(sketches), _BLOCK):
            means = _stack([(own["columns"], own["mean"]) for own in sketches[start : start + _BLOCK]])
            self._blocks.append(pooled.solve(_dense_transpose(means)))
            norms.append((means @ self._blocks[-1]).diagonal())
        squares = np.concatenate(norms).clip(1e-6)
        counts = np.array([own["count"] for own in sketches], np.float32)
        self._scales = -np.sqrt((1 + _ATTENUATION / counts) / (squares * squares.mean()))

    def __call__(self, features: Hashed) -> np.ndarray:
        return np.hstack([features @ block for block in self._blocks]) * self._scales


class _PooledCovariance:
    """`I + A'A / ridge` for the contexts' leading axes `A`, inverted by the Woodbury identity."""

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        # All first axes, then all second ones. Counts and means break ties, so the order of learning does not.
        ordered = sorted(sketches, key=lambda own: (-int(own["count"]), float(own["mean"].sum())))
        ranks = range(max(len(own["axes"]) for own in sketches))
        leading = (_largest(own, rank) for rank in ranks for own in ordered if rank < len(own["axes"]))
        # A row of zeros stands in where every context has one row.
        self._axes = axes = _stack(list(islice(leading, _MOST_AXES)) or [(np.zeros(1, int), np.zeros(1))])
        order = np.argsort(axes.columns.astype(np.uint16), kind="stable")  # a radix sort
        self._transpose = Sparse(np.bincount(axes.columns, minlength=COLUMNS), axes.rows[order], axes.values[order])
        blocks = (axes.select(slice(start, start + _BLOCK)) for start in range(0, len(axes), _BLOCK))
        gram = torch.from_numpy(np.hstack([axes @ _dense_transpose(block) for block in blocks]))
        self._cholesky = torch.linalg.cholesky(gram.double() + _RIDGE * torch.eye(len(axes), dtype=torch.float64))

    def solve(self, dense: np.ndarray) -> np.ndarray:
        """The inverse times `dense`, which is overwritten."""
        along = torch.cholesky_solve(torch.from_numpy(self._axes @ dense).double(), self._cholesky)
        dense -= self._transpose @ np.ascontiguousarray(along.numpy(), np.float32)
        return dense


def _largest(sketch: Sketch, rank: int) -> tuple[np.ndarray, np.ndarray]:
    axis = sketch["axes"][rank] / float(sketch["count"]) ** 0.5
    kept = np.argsort(-np.abs(axis))[:_MOST_ENTRIES]
    return sketch["columns"][kept], axis[kept]


def _stack(rows: Sequence[tuple[np.ndarray, np.ndarray]]) -> Sparse:
    columns, values = zip(*rows, strict=True)
    lengths = np.array([len(own) for own in columns])
    return Sparse(lengths, np.concatenate(columns, dtype=np.int64), np.concatenate(values, dtype=np.float32))


def _dense_transpose(matrix: Sparse) -> np.ndarray:
    dense = np.zeros((COLUMNS, len(matrix)), np.float32)
    dense[matrix.columns, matrix.rows] = matrix.values
    return dense
