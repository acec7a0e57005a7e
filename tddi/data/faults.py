"""Faults of a sensor, to try adapting on signals that have none."""

import numpy as np
from scipy.stats import ortho_group, special_ortho_group

# The logarithms of the largest gain of a rewired channel, and of the largest stretch of a mix.
_MOST_GAIN, _MOST_STRETCH = 2.0, 0.7
_OFFSET = 3.0


def random_fault(fault: str, spreads: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the offset that turn a frame `x` into `x @ matrix + offset`, given each channel's spread."""
    size = len(spreads)
    if fault == "turned":
        if size % 3:
            raise ValueError(f"--fault turned rotates triples of channels, but the data has {size} channels")
        return np.kron(np.eye(size // 3), special_ortho_group.rvs(3, random_state=rng)), np.zeros(size)
    if fault == "rewired":
        gains = np.exp(rng.uniform(-_MOST_GAIN, _MOST_GAIN, size)) * rng.choice([-1, 1], size)
        return np.eye(size)[rng.permutation(size)] * gains, rng.normal(0, _OFFSET * spreads.mean(), size)
    first, second = (np.atleast_2d(ortho_group.rvs(size, random_state=rng)) for _ in range(2))
    return first * np.exp(rng.uniform(-_MOST_STRETCH, _MOST_STRETCH, size)) @ second, np.zeros(size)
