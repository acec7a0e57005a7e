"""What a statistic does without drift, judged by contiguous blocks of the reference.

Neighbouring rows share a document or a day, so a window differs from the reference by more than independent
draws would. A block of the reference differs from the rest in the same way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

_LEAST_BLOCKS, _MOST_BLOCKS = 6, 40
# Rises are skewed. A square root about this many deviations below the mean makes a skew of 0.8 normal.
_ORIGIN = 2.5
_RUN, _MOST_CLUSTERING = 10, 5


def block_length(window: int, reference: int) -> int:
    """At most the window's, since shorter blocks vary more and so err towards silence. Like windows share one."""
    shared = round(2 ** (np.floor(3 * np.log2(window + 0.5)) / 3))
    return max(min(shared, window, reference // _LEAST_BLOCKS), 1)


def blocks(reference: int, length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of each block, and those that are neither in it nor beside it."""
    rows = np.arange(reference)
    for start in np.linspace(0, reference - length, min(2 * reference // length - 1, _MOST_BLOCKS)).astype(int):
        yield rows[start : start + length], rows[(rows < start - length // 2) | (rows >= start + 3 * length // 2)]


@dataclass(frozen=True, eq=False)
class Usual:
    """A statistic's `values` on the blocks, `[blocks, columns]`, and how many blocks fit without overlapping."""

    values: np.ndarray
    apart: float

    def p_values(self, observed: Any, noise: Any, freedom: tuple[float, float]) -> np.ndarray:
        """For each column, the chance of so large a value without drift.

        `noise` is its standard deviation among independent rows, which counts where the blocks show less.
        `freedom` has the fewest and the most degrees of freedom, whatever the number of blocks suggests.
        """
        rise, count = observed - self.values.mean(0), min(self.apart, len(self.values))
        spread = self.values.std(0) * np.sqrt((count + 1) / (count - 1))
        # Few blocks give an unsure spread, hence Student's tails. Overlapping them by half is worth a third more.
        by_blocks = special.stdtr(np.clip(4 / 3 * (count - 1), *freedom), -_deviations(rise, spread))
        by_noise = special.ndtr(-_deviations(rise, noise))
        seen = np.mean(self.values >= observed, axis=0)
        return np.maximum.reduce([by_blocks, by_noise, seen])


def clustering(columns: np.ndarray) -> float:
    """How many neighbouring rows are worth one independent row, from 1 to 5, going by the columns that vary."""
    varying = columns[: len(columns) // _RUN * _RUN, np.ptp(columns, axis=0) > 0]
    ratios = (
        _RUN * varying.reshape(len(varying) // _RUN, _RUN, varying.shape[1]).mean(1).var(0) / (varying.var(0) + 1e-12)
    )
    return float(np.clip(ratios.sum() / max(len(ratios), 1), 1, _MOST_CLUSTERING))


def any_of(p_values: Any) -> float:
    """The chance that the least of several p-values is so small, however they depend on each other (Bonferroni).

    >>> any_of([0.5, 0.01, 0.2])
    0.03
    """
    return float(min(np.min(p_values) * np.size(p_values), 1))


def _deviations(rise: np.ndarray, spread: Any) -> np.ndarray:
    return 2 * _ORIGIN * (np.sqrt(np.maximum(1 + rise / (_ORIGIN * spread + 1e-9), 0)) - 1)
