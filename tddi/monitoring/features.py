"""Describe sequences without the model, so that those it was trained on look like any others."""

from typing import NamedTuple

import numpy as np

from tddi.data.arrays import MIXER
from tddi.data.sequences import Sequences
from tddi.statistics.moments import standard_scale

_BUCKET_BITS = 7
_COMMONEST = (5, 25)
_MOST_CHANNELS = 32


class Described(NamedTuple):
    """A row for each sequence: named `columns` to test one by one, and `vectors` to test as a whole."""

    columns: np.ndarray
    vectors: np.ndarray


class Features:
    """The columns are standardised as the reference's are, and their far tails are drawn in."""

    def __init__(self, reference: Sequences, channels: list[str]) -> None:
        self.tokens = reference.values.ndim == 1
        if self.tokens:
            keys, counts = np.unique(reference.values, return_counts=True)
            self._by_rank = keys[np.argsort(-counts, kind="stable")]
        else:
            width = reference.values.shape[1]
            self._mixing = np.eye(width)
            self._channels = channels if len(channels) == width else [f"channel {n + 1}" for n in range(width)]
            if width > _MOST_CHANNELS:
                spreads = standard_scale(reference.values)[1, :, None]
                self._mixing = np.random.default_rng(0).normal(size=(width, _MOST_CHANNELS)) / spreads
                self._channels = [f"projection {n + 1}" for n in range(_MOST_CHANNELS)]
            self._unit = standard_scale(reference.values @ self._mixing)[1]
            self._has_runs = reference.lengths.max() > 1
        summaries = self._summaries(reference)
        self.names = list(summaries)
        self._mean, self._spread = standard_scale(np.column_stack([*summaries.values()]))

    def __call__(self, sequences: Sequences) -> Described:
        columns = np.arcsinh((np.column_stack([*self._summaries(sequences).values()]) - self._mean) / self._spread)
        return Described(columns, _hashed(sequences) if self.tokens else columns)

    def _summaries(self, sequences: Sequences) -> dict[str, np.ndarray]:
        summaries = {"length": np.log1p(sequences.lengths)}
        if self.tokens:
            return summaries | {
                f"share of the {count} commonest tokens": means(
                    sequences, np.isin(sequences.values, self._by_rank[:count])
                )
                for count in _COMMONEST
            }
        for name, values in zip(self._channels, (sequences.values @ self._mixing / self._unit).T, strict=True):
            summaries[f"mean of {name}"] = mean = means(sequences, values)
            if self._has_runs:
                changes = np.abs(np.diff(values, prepend=0)) * (sequences.positions > 0)
                for measure, gaps in (("spread", np.abs(values - mean[sequences.rows])), ("change", changes)):
                    summaries[f"{measure} of {name}"] = np.log(means(sequences, gaps) + 0.01)
        return summaries


def means(sequences: Sequences, per_step: np.ndarray) -> np.ndarray:
    """The mean over each sequence; 0 for an empty one."""
    return sequences.sums(per_step) / np.maximum(sequences.lengths, 1)


def _hashed(tokens: Sequences) -> np.ndarray:
    """Counts of tokens and of pairs of them, hashed into a short vector of length 1."""
    buckets, singles = 2**_BUCKET_BITS, (tokens.values + 1) * MIXER
    pairs = (singles ^ ((tokens.around([-1], outside=-1)[:, 0] + 1) * MIXER >> 17)) * MIXER
    cells = [tokens.rows * buckets + (keys >> (64 - _BUCKET_BITS)) % buckets for keys in (singles, pairs)]
    counts = np.hstack([np.bincount(cell, minlength=len(tokens) * buckets).reshape(-1, buckets) for cell in cells])
    return np.sqrt(counts / np.maximum(2 * tokens.lengths[:, None], 1), dtype=np.float32)
