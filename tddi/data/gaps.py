"""Missing values in signals. A gap is NaN, and stays so until a model fills it in (`method.filling`)."""

from typing import Any

import numpy as np

from tddi.data.sequences import OUTSIDE, Sequences
from tddi.data.validation import plain

_LARGEST_VALUE = 1e100
_BURST, _MOST_IN_BURSTS = 5, 0.1


def with_gaps(sequences: Sequences) -> Sequences:
    """Refuse infinite values, and a sequence whose values are all missing."""
    values = sequences.values
    if -_LARGEST_VALUE < float(values.min()) <= float(values.max()) < _LARGEST_VALUE:
        return sequences
    if (infinite := np.abs(values, dtype=np.float64) >= _LARGEST_VALUE).any():
        step, feature = np.argwhere(infinite)[0]
        raise ValueError(
            f"inputs[{sequences.rows[step]}] holds {values[step, feature]} at step {sequences.positions[step]}, "
            f"feature {feature}; put NaN there if the value is missing"
        )
    if (blank := (sequences.sums(~np.isnan(values).all(1)) == 0) & (sequences.lengths > 0)).any():
        raise ValueError(f"inputs[{blank.argmax()}] has only missing values (NaN); leave it out")
    # NaN has many bit patterns, and copies are recognised by their bits.
    return sequences.holding(np.where(np.isnan(values), np.nan, values))


def is_blank(frame: Any, features: int) -> bool:
    """Whether a frame, as a user passed it, has so many values and all are missing."""
    values = plain(frame)
    values = values if isinstance(values, list | tuple) else [values]
    return len(values) == features and all(own is None or (np.isscalar(own) and own != own) for own in values)


def in_bursts(sequences: Sequences, missing: np.ndarray) -> np.ndarray:
    """Which of the `missing` values are among so many in a row that those around them do not show what was there."""
    windows, inside = sequences.windows(range(_BURST)), np.zeros_like(missing)
    starts = (windows[:, -1] != OUTSIDE)[:, None] & np.logical_and.reduce([missing[steps] for steps in windows.T])
    for offset in range(min(_BURST, len(missing))):
        inside[offset:] |= starts[: len(starts) - offset]
    return inside


def keeps_shape(sequences: Sequences) -> np.ndarray:
    """Whether little of each channel of a sequence was filled in bursts. Otherwise its shape is in part made up."""
    if sequences.filled is None:
        return np.ones(len(sequences), bool)
    lost = [sequences.sums(channel) for channel in in_bursts(sequences, sequences.filled).T]
    return np.max(lost, axis=0) <= _MOST_IN_BURSTS * sequences.lengths


def interpolated(sequences: Sequences) -> Sequences:
    """With straight lines across gaps. A channel that a sequence lacks takes the mean of the others', or else 0."""
    if not sequences.has_gaps:
        return sequences
    values, steps = sequences.values.copy(), np.arange(sequences.size)
    for channel in values.T:
        known = ~np.isnan(channel)
        gaps = np.flatnonzero(~known)
        before = np.maximum.accumulate(np.where(known, steps, -1))[gaps]
        after = np.minimum.accumulate(np.where(known, steps, len(steps))[::-1])[::-1][gaps]
        left, right = before >= sequences.starts[sequences.rows[gaps]], after < sequences.ends[sequences.rows[gaps]]
        first, last = (
            channel.take(np.where(*own), mode="clip") for own in ((left, before, after), (right, after, before))
        )
        line = first + (last - first) * (gaps - before) / (after - before)
        channel[gaps] = np.where(left | right, line, channel[known].mean(dtype=np.float64) if known.any() else 0)
    return sequences.holding(values)
