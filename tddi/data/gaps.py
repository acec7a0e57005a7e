"""Missing values in signals."""

import numpy as np

from tddi.data.sequences import Sequences

_LARGEST_VALUE = 1e100


def with_gaps(sequences: Sequences) -> Sequences:
    if not -_LARGEST_VALUE < float(sequences.values.min()) <= float(sequences.values.max()) < _LARGEST_VALUE:
        step, feature = np.argwhere(~(np.abs(sequences.values, dtype=np.float64) < _LARGEST_VALUE))[0]
        value = sequences.values[step, feature]
        raise ValueError(
            f"inputs[{sequences.rows[step]}] holds {'NaN' if np.isnan(value) else value} at step "
            f"{sequences.positions[step]}, feature {feature}; fill it in or leave the step out"
        )
    return sequences
