"""The usual ways to make new inputs look like old ones. Each is fitted to one domain, and is told when to apply."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tddi.data.arrays import find
from tddi.data.sequences import Sequences
from tddi.statistics.moments import standard_scale

Alignment = Callable[[Sequences], Sequences]
# As a share of the mean variance. It keeps a covariance invertible.
_RIDGE = 1e-3


def standardising(new: Sequences, old: Sequences) -> Alignment:
    """Each channel gets the old mean and spread."""
    (mean, spread), (old_mean, old_spread) = standard_scale(new.values), standard_scale(old.values)
    return lambda inputs: inputs.holding((inputs.values - mean) / spread * old_spread + old_mean)


def coral(new: Sequences, old: Sequences) -> Alignment:
    """Correlation alignment (Sun, Feng and Saenko, 2016): whiten the frames, and give them the old covariance."""
    matrix = _covariance_to(new.values, -0.5) @ _covariance_to(old.values, 0.5)
    return lambda inputs: inputs.holding((inputs.values - new.values.mean(0)) @ matrix + old.values.mean(0))


def by_frequency(new: Sequences, old: Sequences) -> Alignment:
    """Each token becomes the old one of the same rank. Any other becomes the rarest."""
    (keys, counts), (old_keys, old_counts) = (np.unique(own.values, return_counts=True) for own in (new, old))
    ranks = np.append(np.argsort(np.argsort(-counts, kind="stable")), len(old_keys))
    matched = old_keys[np.argsort(-old_counts, kind="stable")].take(ranks, mode="clip")
    return lambda inputs: replace(inputs, values=matched[find(keys, inputs.values)], words=old.words)


def _covariance_to(frames: np.ndarray, power: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(frames.T, bias=True)))
    return axes * (variances.clip(0) + _RIDGE * (variances.mean() or 1)) ** power @ axes.T


def alignments(inputs: Sequences) -> dict[str, Callable[[Sequences, Sequences], Alignment]]:
    return {"standardised": standardising, "coral": coral} if inputs.values.ndim > 1 else {"by_frequency": by_frequency}
