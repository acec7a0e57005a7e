"""What a context keeps of its features: their count, their mean and the leading axes of their scatter.

A sketch is a dict of arrays, and two sketches merge into that of all their rows.

- `count` is the number of rows, and `mean` is `[features]`.
- `axes` is `[rank or fewer, features]`, largest first, and `axes.T @ axes` approximates the scatter matrix.
- `squares`, in a *standardised* sketch, is each feature's sum of squared deviations. Its axes are then in units of
  their roots, so that which axes lead does not depend on the features' units.
- `columns` and `credit`, in a sketch of hashed features, are the columns that it keeps and their Misra-Gries counters.
"""

from collections.abc import Iterable

import numpy as np

from tddi.statistics.hashed_features import Hashed

Sketch = dict[str, np.ndarray]

# The cost of a row grows with the chunk.
_CHUNK = 160
_MOST_COLUMNS, _MOST_ROWS_FOR_AXES = 2048, 960


def sketch_of(chunks: Iterable[np.ndarray], rank: int, standardised: bool = False) -> Sketch:
    """The sketch of the rows of some matrices. There must be at least one row."""
    sketch: Sketch = {}
    for chunk in chunks:
        for start in range(0, len(chunk), _CHUNK):
            added = whole(chunk[start : start + _CHUNK], standardised)
            sketch = truncated(joined(sketch, added) if sketch else added, rank)
    return sketch


def sketch_of_hashed(features: Hashed, rank: int) -> Sketch:
    """The sketch of the heaviest columns. The mean is of all rows, and the axes are of a sample."""
    sums = features.column_sums()
    kept = _heaviest(np.flatnonzero(sums), sums[sums > 0])
    sample = np.linspace(0, len(features) - 1, min(len(features), _MOST_ROWS_FOR_AXES)).round().astype(np.int64)
    parts = np.split(sample, range(_CHUNK, len(sample), _CHUNK))
    axes = sketch_of((features.dense(rows, kept["columns"]) for rows in parts), rank)["axes"]
    mean = (sums[kept["columns"]] / len(features)).astype(np.float32)
    return {"count": np.array(len(features)), "mean": mean, "axes": axes * (len(features) / len(sample)) ** 0.5} | kept


def merged(first: Sketch, second: Sketch, rank: int) -> Sketch:
    if "columns" not in first:
        return truncated(joined(first, second), rank)
    columns, places = np.unique(np.append(first["columns"], second["columns"]), return_inverse=True)
    kept = _heaviest(columns, np.bincount(places, np.append(first["credit"], second["credit"])))
    return truncated(joined(_on(first, kept["columns"]), _on(second, kept["columns"])), rank) | kept


def whole(rows: np.ndarray, standardised: bool) -> Sketch:
    """The sketch of a few rows, whose axes are all their deviations."""
    # Relative to a row, so that a constant feature has no variance from rounding.
    deviations = rows - rows[0]
    shift = deviations.mean(0)
    deviations -= shift
    squares = np.einsum("ij,ij->j", deviations, deviations) if standardised else None
    return _sketch(len(rows), rows[0] + shift, deviations, squares)


def joined(first: Sketch, second: Sketch) -> Sketch:
    """`merged` with no axes dropped, by the pairwise update of Chan, Golub and LeVeque."""
    size = max(len(first["mean"]), len(second["mean"]))
    first, second = widened(first, size), widened(second, size)
    count, gap = int(first["count"] + second["count"]), second["mean"] - first["mean"]
    share = int(second["count"]) / count
    between = gap * (int(first["count"]) * share) ** 0.5
    squares = first["squares"] + second["squares"] + between**2 if "squares" in first else None
    return _sketch(count, first["mean"] + share * gap, np.vstack([axes_of(first), axes_of(second), between]), squares)


def truncated(sketch: Sketch, rank: int) -> Sketch:
    """With its leading axes only. The few axes' Gram matrix gives those far sooner than an SVD."""
    axes = sketch["axes"]
    rotation = np.linalg.eigh(axes @ axes.T)[1][:, ::-1][:, : min(rank, int(sketch["count"]) - 1)]
    return sketch | {"axes": np.ascontiguousarray(rotation.T) @ axes}


def axes_of(sketch: Sketch) -> np.ndarray:
    """The axes in the features' own units."""
    return sketch["axes"] * np.sqrt(sketch["squares"]) if "squares" in sketch else sketch["axes"]


def widened(sketch: Sketch, size: int) -> Sketch:
    """With more features, which were 0 in every row."""
    return {name: padded(values, size) if values.ndim else values for name, values in sketch.items()}


def padded(values: np.ndarray, size: int) -> np.ndarray:
    """With its last axis cut to `size`, or filled with zeros."""
    missing = size - values.shape[-1]
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, missing)]) if missing > 0 else values[..., :size]


def inverse_roots(squares: np.ndarray) -> np.ndarray:
    """`1 / sqrt(squares)`, and 0 for a feature that never varies."""
    return np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)


def _sketch(count: int, mean: np.ndarray, axes: np.ndarray, squares: np.ndarray | None) -> Sketch:
    sketch = {"count": np.array(count), "mean": mean}
    if squares is None:
        return sketch | {"axes": axes.astype(np.float32, copy=False)}
    return sketch | {"axes": (axes * inverse_roots(squares)).astype(np.float32), "squares": squares}


def _heaviest(columns: np.ndarray, credit: np.ndarray) -> Sketch:
    kept = np.sort(np.argsort(-credit, kind="stable")[:_MOST_COLUMNS])
    # All pay for the best column that is dropped, so a word that turns common late can still displace an early one.
    paid = np.delete(credit, kept).max(initial=0)
    return {"columns": columns[kept].astype(np.int16), "credit": (credit[kept] - paid).astype(np.float32)}


def _on(sketch: Sketch, columns: np.ndarray) -> Sketch:
    """The sketch on other columns; those that it lacks are zero."""
    _, new, old = np.intersect1d(columns, sketch["columns"], assume_unique=True, return_indices=True)
    rows = np.zeros((1 + len(sketch["axes"]), len(columns)), np.float32)
    rows[0, new], rows[1:, new] = sketch["mean"][old], sketch["axes"][:, old]
    return {"count": sketch["count"], "mean": rows[0], "axes": rows[1:]}
