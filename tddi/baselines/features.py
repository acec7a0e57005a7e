"""Fixed features for the rival routers. None depends on a later domain.

Each class holds some sequences. Called with row numbers and the name of a kind of feature, it gives those rows'.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import StandardScaler, normalize

from tddi.data.sequences import Sequences
from tddi.data.tokenizer import Tokenizer

_BUCKETS = 2**22
_DENSE_BUCKETS = 2048
_MOST_CORRELATED_CHANNELS = 32


class Features(Protocol):
    def __call__(self, rows: np.ndarray, kind: str, /) -> Any: ...


class NGrams:
    """Sparse counts of hashed n-grams of text, tokens or ids, such as `words 1-2` or `uncased characters 2-5`."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        split = Tokenizer(lowercase=False).split
        # As in the model, a string and the list of its tokens are the same input.
        self.texts = [f" {' '.join(map(str, split(row) if isinstance(row, str) else row))} " for row in inputs]
        self._counts: dict[tuple[str, int], sparse.csr_array] = {}

    def __call__(self, rows: np.ndarray, kind: str) -> sparse.csr_array:
        unit, orders = kind.rsplit(maxsplit=1)
        lowest, highest = map(int, orders.split("-"))
        return sum(self._of_order(unit, order)[rows] for order in range(lowest, highest + 1))

    def dense(self, rows: np.ndarray, kind: str) -> np.ndarray:
        """The counts' logarithms, folded into a short vector with random signs so that collisions cancel."""
        counts = self(rows, kind)
        laps, columns = np.divmod(counts.indices, _DENSE_BUCKETS)
        values = np.log1p(counts.data) * (1 - 2 * (laps % 2)).astype(np.float32)
        return _on_sphere(sparse.csr_array((values, columns, counts.indptr), (len(rows), _DENSE_BUCKETS)).toarray())

    def _of_order(self, unit: str, order: int) -> sparse.csr_array:
        if (unit, order) not in self._counts:
            hasher = HashingVectorizer(
                **({"token_pattern": r"\S+"} if unit.endswith("words") else {"analyzer": "char"}),
                lowercase=unit.startswith("uncased"),
                ngram_range=(order, order),
                n_features=_BUCKETS,
                alternate_sign=False,
                norm=None,
            )
            self._counts[unit, order] = sparse.csr_array(hasher.transform(self.texts), dtype=np.float32)
        return self._counts[unit, order]


class Signals:
    """Features of float sequences, standardised as the rows `first` are.

    `moments` is each channel's mean and spread. `statistics` adds quantiles, the size of its changes, and
    correlations. `frames 8` is a sequence: every run of 8 frames, as one vector.
    """

    def __init__(self, inputs: Sequence[Any], first: np.ndarray) -> None:
        packed = Sequences(np.concatenate(inputs, dtype=np.float64), np.array([len(row) for row in inputs]))
        self.frames = packed.holding(_standardised(packed.values, packed.steps_of(first)))
        self.first = first

    def __call__(self, rows: np.ndarray, kind: str) -> np.ndarray | Sequences:
        if kind.startswith("frames"):
            return _stacked(self.frames.select(rows), int(kind.split()[1]))
        return self._statistics[rows, : 2 * self.frames.values.shape[1] if kind == "moments" else None]

    @cached_property
    def _statistics(self) -> np.ndarray:
        return _standardised(np.array([_summary(frames) for frames in self.frames]), self.first)


class Embeddings:
    """An encoder's mean vector for each sequence: `normalised` to one length, or `standardised` as `first` is."""

    def __init__(self, encoded: Sequence[Any], first: np.ndarray) -> None:
        means = np.array([np.sum(vectors, axis=0) / max(1, len(vectors)) for vectors in map(np.asarray, encoded)])
        self.kinds = {"normalised": _on_sphere(means), "standardised": _standardised(means, first)}

    def __call__(self, rows: np.ndarray, kind: str) -> np.ndarray:
        return self.kinds[kind][rows]


def _summary(frames: np.ndarray) -> np.ndarray:
    mean, spread = frames.mean(0), frames.std(0) + 1e-3
    changes = np.abs(np.diff(frames, axis=0, prepend=frames[:1])).mean(0) + 1e-3
    quantiles = np.sort(frames, axis=0)[np.linspace(0, len(frames) - 1, 5).round().astype(int)]
    scores = ((frames - mean) / spread)[:, :_MOST_CORRELATED_CHANNELS]
    correlations = (scores.T @ scores / len(frames))[np.triu_indices(scores.shape[1], 1)]
    return np.concatenate([mean, np.log(spread), np.log(changes), *quantiles, correlations])


def _stacked(frames: Sequences, count: int) -> Sequences:
    """A sequence shorter than `count` gives one vector, in which its first frame is repeated."""
    lengths = np.maximum(frames.lengths - count + 1, 1)
    last = np.flatnonzero(frames.positions >= (frames.lengths - lengths)[frames.rows])
    steps = np.maximum(frames.windows(range(1 - count, 1), last), frames.starts[frames.rows[last], None])
    return Sequences(frames.values[steps].reshape(len(last), -1), lengths)


def _standardised(vectors: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return StandardScaler().fit(vectors[reference]).transform(vectors).astype(np.float32)


def _on_sphere(vectors: np.ndarray) -> np.ndarray:
    """Coordinates of about 1, as standardised ones are, so that the same settings suit both."""
    return normalize(vectors.astype(np.float32, copy=False)) * np.float32(vectors.shape[1] ** 0.5)
