"""The chance that a new score exceeds a given one, from a sample that may be small."""

import numpy as np

_SHARE, _LEAST_SIZE = 0.03, 10


class Tail:
    """The share of the sample that is higher or, among its highest scores, an exponential tail.

    The tail's scale is uncertain, which turns it into a power law. So few scores raise the limit, and the rate holds on
    average however few there are.
    """

    def __init__(self, scores: np.ndarray) -> None:
        ordered = np.sort(scores)
        self._size = max(min(len(scores) // 2, _LEAST_SIZE), int(_SHARE * len(scores)))
        self._body = ordered[: -self._size]
        self._shares = 1 - np.arange(1, len(self._body) + 1) / (len(scores) + 1)
        self._excess = max(float(np.sum(ordered[-self._size :] - self._body[-1])), 1e-3)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        beyond = (scores - self._body[-1]).clip(0)
        return np.interp(scores, self._body, self._shares, left=1) * (1 + beyond / self._excess) ** -self._size

    def limit(self, rate: float) -> float:
        """The score whose p-value is `rate`."""
        beyond = self._excess * (max(1, self._shares[-1] / rate) ** (1 / self._size) - 1)
        return float(np.interp(rate, self._shares[::-1], self._body[::-1]) + beyond)
