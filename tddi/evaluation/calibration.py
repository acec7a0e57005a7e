"""Whether the probabilities mean what they say."""

from typing import Any

import numpy as np

from tddi.evaluation.intervals import share

_BINS = 10


class Reliability:
    """The rows, their summed confidence and their hits, in equal ranges of the best context's probability."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, _BINS))

    def add(self, confidence: np.ndarray, correct: np.ndarray) -> None:
        bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
        self._sums += [np.bincount(bins, weights, _BINS) for weights in (None, confidence, correct)]

    def results(self) -> dict[str, Any] | None:
        rows, confidence, hits = self._sums
        if not rows.any():
            return None
        bins = [
            {"low": place / _BINS, "high": (place + 1) / _BINS, "rows": int(count), "confidence": summed / count}
            | share("accuracy", int(right), int(count))
            for place, (count, summed, right) in enumerate(self._sums.T.tolist())
            if count
        ]
        return {
            "error": float(np.abs(confidence - hits).sum() / rows.sum()),
            "confidence": float(confidence.sum() / rows.sum()),
            "bins": bins,
        }
