"""Markov chains that imitate encoded sequences. `sample` gives about `steps` steps, and `size` counts parameters."""

import math

import numpy as np

from tddi.data.arrays import distinct_rows
from tddi.data.sequences import Sequences

_LAGS = 4
_LONGEST = 128
_RIDGE = 1e-3


class TokenChain:
    """Draws each token, or the end, as often as it followed the last."""

    def __init__(self, inputs: Sequences) -> None:
        tokens, kinds = distinct_rows(inputs.values.astype(np.int64))
        self.tokens = tokens.astype(inputs.values.dtype)
        # 0 stands for both ends of a sequence.
        chain = np.insert(1 + kinds, np.append(inputs.starts, inputs.size), 0)
        base = len(self.tokens) + 1
        pairs, counts = np.unique(chain[:-1] * base + chain[1:], return_counts=True)
        self.following, self.running = pairs % base, counts.cumsum()
        self.bounds = np.append(0, np.bincount(chain[:-1]).cumsum())
        self.length, self.size = min(_LONGEST, inputs.lengths.mean()), self.tokens.size + 2 * len(pairs)

    def sample(self, steps: float, rng: np.random.Generator) -> Sequences:
        drawn = np.zeros((_LONGEST + 1, math.ceil(steps / self.length)), np.int64)
        for position in range(_LONGEST):
            tickets = rng.integers(self.bounds[drawn[position]], self.bounds[drawn[position] + 1])
            drawn[position + 1] = self.following[self.running.searchsorted(tickets, "right")]
        alive = np.logical_and.accumulate(drawn[1:].T > 0, axis=1)
        return Sequences(self.tokens[drawn[1:].T[alive] - 1], alive.sum(1))


class FrameChain:
    """Draws each frame from a Gaussian whose mean is linear in the last few, and the first from one of its own."""

    def __init__(self, inputs: Sequences) -> None:
        frames = inputs.values.astype(np.float64)
        self.mean, self.range = frames.mean(0), (frames.min(0), frames.max(0))
        frames, self.length = frames - self.mean, min(_LONGEST, round(inputs.lengths.mean()))
        # Before a sequence starts, its first frame stands in.
        earlier = np.maximum(inputs.windows(range(-_LAGS, 0)), inputs.starts[inputs.rows, None])
        past = frames[earlier].reshape(len(frames), -1)
        self.weights = np.linalg.solve(_covariance(past), past.T @ frames / len(frames))
        self.spread, self.noise = (np.linalg.cholesky(_covariance(x)).T for x in (frames, frames - past @ self.weights))
        self.size = self.weights.size + 2 * self.noise.size + 3 * self.mean.size

    def sample(self, steps: float, rng: np.random.Generator) -> Sequences:
        count = math.ceil(steps / self.length)
        shocks = rng.standard_normal((self.length, count, len(self.mean)))
        frames = [shocks[0] @ self.spread] * _LAGS
        for shock in shocks[1:]:
            frames.append(np.hstack(frames[-_LAGS:]) @ self.weights + shock @ self.noise)
        values = (np.stack(frames[_LAGS - 1 :], axis=1).reshape(-1, len(self.mean)) + self.mean).clip(*self.range)
        return Sequences(values.astype(np.float32), np.full(count, self.length))


def _covariance(deviations: np.ndarray) -> np.ndarray:
    return deviations.T @ deviations / len(deviations) + _RIDGE * np.eye(deviations.shape[1])
