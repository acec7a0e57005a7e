"""How a sweep's figures move with width, and how sure that is."""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from scipy import stats

from tddi.studies.reporting.document import Results
from tddi.studies.reporting.experiment import tested

_TAIL = 0.025


@dataclass(frozen=True)
class Rate:
    """A rate with a value for each seed, each out of `trials`."""

    values: tuple[float, ...]
    trials: int

    @property
    def mean(self) -> float:
        return max(0.0, float(np.mean(self.values)))

    @property
    def counting_interval(self) -> tuple[float, float]:
        """The exact binomial 95% interval of all the trials together."""
        total = self.trials * len(self.values)
        hits = self.mean * total
        low = stats.beta.ppf(_TAIL, hits, total - hits + 1) if hits else 0.0
        return float(low), float(stats.beta.ppf(1 - _TAIL, hits + 1, total - hits) if hits < total else 1)

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval: the counting one, widened to Student's over the seeds' logarithms."""
        low, high = self.counting_interval
        if len(self.values) < 2 or min(self.values) <= 0:
            return low, high
        factor = np.exp(stats.t.ppf(1 - _TAIL, len(self.values) - 1) * stats.sem(np.log(self.values)))
        return min(low, self.mean / factor), min(1.0, max(high, self.mean * factor))


def by_width(cells: list[Results], metric: str) -> dict[int, Rate]:
    """A metric of cells that differ only in width and seed."""
    ordered = sorted(cells, key=lambda cell: (cell["settings"]["width"], cell["settings"]["seed"]))
    groups = {width: list(group) for width, group in groupby(ordered, lambda cell: cell["settings"]["width"])}
    return {
        width: Rate(tuple(cell["metrics"][metric] for cell in group), tested(group[0], metric))
        for width, group in groups.items()
    }


def gain(narrow: Rate, wide: Rate) -> str:
    """The factor by which a rate fell."""
    if not wide.mean and narrow.mean < wide.interval[1]:
        return ""
    return f"{narrow.mean / wide.mean:.1f}x" if wide.mean else f"> {narrow.mean / wide.interval[1]:.1f}x"


def direction(narrow: Rate, wide: Rate) -> str:
    """A rate moves if every seed agrees, and counting noise cannot explain it."""
    for verb, higher, lower in (("falls", narrow, wide), ("rises", wide, narrow)):
        agreed = all(high > low for high, low in zip(higher.values, lower.values, strict=False))
        if agreed and higher.counting_interval[0] > lower.counting_interval[1]:
            return verb
    return "is flat within noise"


def verdict(rates: dict[int, Rate]) -> str:
    """Where the trend holds and where it flattens, as the rest of a sentence."""
    steps = list(pairwise(rates))
    phrases = []
    for verb, run in groupby(steps, lambda step: direction(rates[step[0]], rates[step[1]])):
        widths = [width for step in run for width in step]
        factor = f" ({gain(rates[widths[0]], rates[widths[-1]])})" if verb == "falls" else ""
        phrases.append(f"{verb} from width {widths[0]} to {widths[-1]}{factor}")
    return ", then ".join(phrases) or "was measured at one width only"
