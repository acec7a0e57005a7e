"""Affine maps of frames, each as one matrix `[[A, b], [0, 1]]`, so that they compose by multiplying."""

import numpy as np


def affine(linear: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    matrix = np.eye(len(linear) + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = linear, offset
    return matrix


def standardising(scale: np.ndarray) -> np.ndarray:
    """The map to zero means and unit spreads, for a `scale` of means and spreads, `[2, channels]`."""
    return affine(np.diag(1 / scale[1]), -scale[0] / scale[1])


def unstandardising(scale: np.ndarray) -> np.ndarray:
    return affine(np.diag(scale[1]), scale[0])


def applied(matrix: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """`A x + b` for each frame `x` of `[..., channels]`."""
    return frames @ matrix[:-1, :-1].T + matrix[:-1, -1]
