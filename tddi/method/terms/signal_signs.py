"""The signs of novelty that the profile of a signal gives. Each reads one context, so no rival moves it."""

from collections.abc import Sequence

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.context import Context
from tddi.statistics.own_distance import OwnDistance
from tddi.statistics.sketch import Sketch

_CACHED_METRICS = 128
# Many values are never all near 0 by chance, but a few may well be.
_LEAST_VALUES, _LEAST_STEPS = 32, 8
# These keep the logarithms of zero and constant signals finite.
_FAINTEST, _SMOOTHEST = 1 / 256, 1e-4
# A length that no context knows moves the distance by up to this, times the root of the log-ratio past their lengths.
_SLACK, _USUAL_DEVIATIONS, _MOST_EXCESS_FOR_GUARDS = 3, 2, 0.1


class SignalSigns:
    def __init__(self, contexts: Sequence[Context], sketches: Sequence[Sketch], channels: int) -> None:
        self._sketches, self._channels = sketches, channels
        self._lengths = np.unique([sketch["lengths"] for sketch in sketches], axis=0).T
        self._powers = np.array([np.sum(own.processor.columns[0] ** 2 + own.processor.columns[1]) for own in contexts])
        self._metrics: dict[int, OwnDistance] = {}

    def __call__(
        self, sequences: Sequences, features: np.ndarray, columns: np.ndarray, slack: bool
    ) -> dict[str, np.ndarray]:
        """For each sequence, in the context of its column. With `slack`, an unusual length is allowed for."""
        distances = np.empty(len(sequences))
        for column in np.unique(columns).tolist():
            distances[columns == column] = self._metric(column)(features[columns == column])
        (means, variances), (lengths, kinds) = self._lengths, np.unique(sequences.lengths, return_inverse=True)
        gaps = np.abs(np.log(lengths)[:, None] - means) - _USUAL_DEVIATIONS * np.sqrt(variances)
        excess = slack * gaps.min(1).clip(0)[kinds]
        usual, values = excess < _MOST_EXCESS_FOR_GUARDS, sequences.values.astype(np.float64)
        power = _means(values**2, sequences).sum(1) / self._powers[columns].clip(np.finfo(float).tiny ** 0.5)
        return {
            "distance": distances - _SLACK * np.sqrt(excess),
            "level": np.where(
                usual & (sequences.lengths * self._channels >= _LEAST_VALUES), np.log(power + _FAINTEST), np.nan
            ),
            "roughness": np.where(usual & (sequences.lengths >= _LEAST_STEPS), _roughness(values, sequences), np.nan),
        }

    def _metric(self, column: int) -> OwnDistance:
        if (metric := self._metrics.get(column)) is None:
            if len(self._metrics) >= _CACHED_METRICS:
                self._metrics = {}
            metric = self._metrics[column] = OwnDistance(self._sketches[column], self._channels)
        return metric


def _roughness(values: np.ndarray, sequences: Sequences) -> np.ndarray:
    """The logarithm of von Neumann's ratio, which is 2 for white noise and 0 for a constant, averaged over channels."""
    # Relative to the first frame, so that a constant channel has no variance from rounding.
    values = values - values[sequences.starts[sequences.rows]]
    changes = np.diff(values, axis=0, prepend=0) * (sequences.positions > 0)[:, None]
    variance = _means(values**2, sequences) - _means(values, sequences) ** 2
    ratios = np.divide(_means(changes**2, sequences), variance, out=np.zeros_like(variance), where=variance > 0)
    return np.log(ratios.mean(1) + _SMOOTHEST)


def _means(values: np.ndarray, sequences: Sequences) -> np.ndarray:
    return np.add.reduceat(values, sequences.starts) / sequences.lengths[:, None]
