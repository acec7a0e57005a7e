"""Keep a few bad values, or a coarse grid of values, from deciding what is learned of a signal."""

import numpy as np

# In widths of the range of a channel's other values.
_SPIKE = 20
_GRID_SAMPLE = 100_000


def without_spikes(frames: np.ndarray, share: float) -> np.ndarray:
    """In `[..., channels, steps]`, puts a channel's median for values far beyond all but `share` of its others."""
    steps = frames.shape[-1]
    if steps < 4:
        return frames
    ordered, few = np.sort(frames), 1 + int(share * steps)
    median, low, high = ordered[..., steps // 2, None], ordered[..., few, None], ordered[..., -1 - few, None]
    spikes = (np.abs(frames - median) > _SPIKE * (high - low)) & (high > low)
    # In a channel that is otherwise flat, a lone value is signal unless the rest of its frame is bad too.
    return np.where(spikes | (spikes.any(-2, keepdims=True) & (high == low)), median, frames)


def dequantised(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds uniform noise of one step of its grid to each column of `[steps, channels]` that mostly repeats its values.

    A density on repeated values has no bound, so a nearly constant channel would outvote all the others.
    """
    gaps = np.diff(np.sort(values[:: 1 + len(values) // _GRID_SAMPLE], axis=0), axis=0)
    distinct = np.count_nonzero(gaps, axis=0)
    on_grid = (distinct > 0) & (distinct < len(gaps) / 2)
    if not on_grid.any():
        return values
    return values + np.where(on_grid, gaps.min(0, where=gaps > 0, initial=np.inf), 0) * rng.uniform(
        -0.5, 0.5, values.shape
    )
