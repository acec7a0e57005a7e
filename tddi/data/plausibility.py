"""Ask about a first input that is valid, but is probably meant another way. Either mistake would route at chance."""

import numpy as np

from tddi.data.sequences import Sequences

_MOST_SEQUENCES, _MOST_STEPS = 256, 1024
_LEAST_SERIES, _LEAST_READINGS, _LEAST_LEVELS = 24, 200, 16
# How far neighbouring values correlate. Neighbouring features of one vector may well do so a little.
_OF_READINGS, _OF_CHANNELS, _OF_ONE_CHANNEL = 0.6, 0.2, 0.9


def check_ids(sequences: Sequences) -> None:
    """Ids are arbitrary, so one says nothing about the size of the next. Readings change gradually."""
    rows = [row[:_MOST_STEPS] for row in sequences.select(slice(_MOST_SEQUENCES)) if len(row) > 2]
    if sum(map(len, rows)) < _LEAST_READINGS or len(np.unique(np.concatenate(rows))) < _LEAST_LEVELS:
        return
    changes = np.concatenate(list(map(np.diff, rows)))
    # Sorted or counted ids also change gradually, but only upwards.
    if np.mean(changes < 0) > 0.2 and _correlation(rows) > _OF_READINGS:
        raise ValueError(
            "the inputs are whole numbers that change gradually, as readings do; "
            "pass kind='vectors' for readings, or kind='tokens' for ids"
        )


def check_layout(sequences: Sequences) -> None:
    """A few steps of many features that run on like a series are channels of many steps."""
    lengths, features = np.unique(sequences.lengths[sequences.lengths > 0]), sequences.values.shape[1]
    if len(lengths) > 1 or features < max(_LEAST_SERIES, 2 * (steps := int(lengths[0])) + 1):
        return
    if _correlation(list(sequences.values[:_MOST_SEQUENCES])) > (_OF_CHANNELS if steps > 1 else _OF_ONE_CHANNEL):
        raise ValueError(
            f"each input is [{steps}, {features}], which looks like [channels, steps] and not [steps, features]; "
            "pass channels_first=True if it is, or channels_first=False"
        )


def _correlation(rows: list[np.ndarray]) -> float:
    """The mean over rows of the correlation between neighbours."""
    centred = [row - row.mean() for row in (np.asarray(own, np.float64) for own in rows)]
    return float(np.mean([row[1:] @ row[:-1] / max(row @ row, 1e-300) for row in centred]))
