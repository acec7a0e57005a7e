"""Tests of a window against a reference whose rows are in the order of the stream."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tddi.monitoring import distances
from tddi.monitoring.blocks import Usual, any_of, block_length, blocks
from tddi.monitoring.rounding import RELATIVE_TOLERANCE

_MOST_REFERENCE_ROWS, _MOST_WINDOW_ROWS = 400, 250
_ROWS_A_FREEDOM = 10


@dataclass(frozen=True, order=True)
class Outcome:
    """The p-value of a test over all its columns, the `column` that moved most surely, and the largest statistic."""

    p_value: float
    column: int
    statistic: float

    @classmethod
    def of(cls, p_values: np.ndarray, statistics: np.ndarray) -> "Outcome":
        return cls(any_of(p_values), int(np.lexsort((-statistics, p_values))[0]), float(statistics.max()))


Outcomes = dict[str, Outcome]


@dataclass(frozen=True)
class Distance:
    """A `measure` of two samples, and about its standard deviation for a number of independent rows.

    One with a long tail is tested at a `power` under 1, and `noise` is of that power.
    """

    measure: Callable[[np.ndarray, np.ndarray], Any]
    noise: Callable[[float], float]
    power: float = 1


KOLMOGOROV_SMIRNOV = Distance(distances.kolmogorov_smirnov, lambda rows: 0.26 / rows**0.5)
POPULATION_STABILITY = Distance(distances.population_stability, lambda rows: 0.7 / rows**0.5, power=0.5)
MAXIMUM_MEAN_DISCREPANCY = Distance(distances.maximum_mean_discrepancy, lambda rows: 0.05 / rows)
# For markers of words, where one document on an odd topic lies far beyond the usual ones.
LONG_TAILED_MMD = Distance(distances.maximum_mean_discrepancy, lambda rows: 0.14 / rows**0.5, power=0.5)
CLASSIFIER = Distance(distances.classifier_auc, lambda rows: 0.29 / rows**0.5)


class Test:
    """A test that calibrates itself on the reference, once for each length of block.

    `clustering` neighbouring rows count as one at least, for a reference too short to show how much its blocks vary.
    """

    freedom: tuple[float, float]

    def __init__(self, reference: np.ndarray, clustering: float = 1) -> None:
        self.reference, self.clustering = reference, clustering
        self._usual: dict[int, Usual] = {}

    def __call__(self, window: np.ndarray, among: np.ndarray | None = None, least: Any = 0) -> Outcome:
        """Compare with the whole reference, or with its rows `among`. No column's p-value is below its `least`."""
        reference, size = self.reference if among is None else self.reference[among], len(self.reference)
        # As many rows as would vary as much against the whole reference.
        rows = round(1 / (1 / len(window) + 1 / len(reference) - 1 / size))
        length = block_length(rows, size)
        if length not in self._usual:
            values = [self.statistic(self.reference[rest], self.reference[own]) for own, rest in blocks(size, length)]
            self._usual[length] = Usual(np.array(values), size / length)
        observed = self.statistic(reference, window)
        p_values = self._usual[length].p_values(observed, self.noise(reference, window), self.freedom)
        return Outcome.of(np.maximum(p_values, least), observed)

    def statistic(self, reference: np.ndarray, window: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def noise(self, reference: np.ndarray, window: np.ndarray) -> Any:
        raise NotImplementedError


class DistanceTest(Test):
    """Is the window further from the reference than the reference's own blocks are?"""

    # However many blocks there are, an odd document gives the distances a heavy tail.
    freedom = 0, 8

    def __init__(self, reference: np.ndarray, distance: Distance, clustering: float = 1) -> None:
        super().__init__(reference, clustering)
        self.distance = distance

    def __call__(self, window: np.ndarray, among: np.ndarray | None = None, least: Any = 0) -> Outcome:
        outcome = super().__call__(window, among, least)
        return replace(outcome, statistic=outcome.statistic ** (1 / self.distance.power))

    def statistic(self, reference: np.ndarray, window: np.ndarray) -> np.ndarray:
        samples = _thinned(reference, _MOST_REFERENCE_ROWS), _thinned(window, _MOST_WINDOW_ROWS)
        return np.atleast_1d(self.distance.measure(*samples)).clip(0) ** self.distance.power

    def noise(self, reference: np.ndarray, window: np.ndarray) -> float:
        rows = min(len(reference), _MOST_REFERENCE_ROWS), min(len(window), _MOST_WINDOW_ROWS)
        return self.distance.noise(1 / (1 / rows[0] + 1 / rows[1]) / self.clustering)


class RiseTest(Test):
    """Has the mean of any column risen? Unlike the distances, this has no ceiling for a varied reference to reach."""

    def __init__(self, reference: np.ndarray, clustering: float = 1, tolerance: float = RELATIVE_TOLERANCE) -> None:
        super().__init__(reference, clustering)
        self.tolerance = tolerance
        # The less rows depend on their neighbours, the better `noise` knows the spread without the blocks.
        self.freedom = len(reference) / (_ROWS_A_FREEDOM * clustering**2), np.inf

    def statistic(self, reference: np.ndarray, window: np.ndarray) -> np.ndarray:
        rise = window.mean(0) - reference.mean(0)
        return rise * (np.abs(rise) > self.tolerance)

    def noise(self, reference: np.ndarray, window: np.ndarray) -> np.ndarray:
        # That of an even mixture of the two, so an event that the reference lacks must happen several times.
        mixed = (reference.var(0) + window.var(0)) / 2 + self.statistic(reference, window) ** 2 / 4
        return np.sqrt(np.maximum(mixed, reference.var(0)) * self.clustering * (1 / len(window) + 1 / len(reference)))


def both_ways(columns: np.ndarray) -> np.ndarray:
    """Columns and then their negatives, so that a `RiseTest` sees falls too."""
    return np.hstack([columns, -columns])


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At random, since a fixed stride could meet the same hour of every day."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
