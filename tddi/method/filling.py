"""Fill the gaps of vectors with values that add no evidence of their own.

The observed values alone choose a context, and the gaps get what that context expects beside those values.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tddi.data.gaps import in_bursts, interpolated
from tddi.data.sequences import Sequences
from tddi.method.vector_processor import VectorProcessor
from tddi.statistics.conditional import Conditional
from tddi.statistics.regime_fitting import WIDE

_WINDOWS_FOR_A_CHOICE, _WINDOWS_AT_ONCE = 8, 2**14
_ROUNDS, _MOST_PASSES = 3, 64
_SHORTEST_STRETCH, _LEAST_SHARE = 16, 0.2


def filled(sequences: Sequences, processors: Sequence[VectorProcessor]) -> Sequences:
    """Each sequence with its gaps filled by the processor under which its observed values are likeliest."""
    if not sequences.has_gaps:
        return sequences
    rows = np.flatnonzero(sequences.sums(np.isnan(sequences.values).any(1)))
    gapped, values = sequences.select(rows), sequences.values.copy()
    best = np.zeros(len(rows), np.int64)
    if len(processors) > 1:
        best = np.argmin([_surprises(gapped, processor) for processor in processors], axis=0)
    for column in np.unique(best):
        values[sequences.steps_of(rows[best == column])] = _expected(gapped.select(best == column), processors[column])
    return replace(sequences, values=values, filled=np.isnan(sequences.values))


def filled_by_fitting(
    sequences: Sequences, fit: Callable[[Sequences], VectorProcessor], known: Sequence[VectorProcessor]
) -> Sequences:
    """In turn, `fit` a processor to the filled sequences and fill them again from it.

    The `known` processors supply the channels that no sequence has.
    """
    if not sequences.has_gaps:
        return sequences
    guess, missing = interpolated(sequences), np.isnan(sequences.values)
    if known and (dead := missing.all(0)).any():
        guess.values[:, dead] = filled(sequences, known).values[:, dead]
    steps = _between_bursts(sequences, missing)
    for _ in range(_ROUNDS):
        guess = sequences.holding(_expected(sequences, fit(guess.rearranged(steps.values, steps.lengths))))
    return replace(guess, filled=missing)


def _between_bursts(sequences: Sequences, missing: np.ndarray) -> Sequences:
    """The steps of the stretches without a burst, or all if that leaves few. A fit would learn its own guesses."""
    usable = in_bursts(sequences, missing).sum(1) == 0
    starts = np.flatnonzero((sequences.positions == 0) | (usable != np.roll(usable, 1)))
    stretches = Sequences(np.arange(sequences.size), np.diff(starts, append=sequences.size))
    long = stretches.lengths >= sequences.lengths[sequences.rows[starts]].clip(max=_SHORTEST_STRETCH)
    kept = stretches.select(usable[starts] & long)
    return kept if kept.size >= _LEAST_SHARE * sequences.size else sequences.holding(stretches.values)


def _surprises(sequences: Sequences, processor: VectorProcessor) -> np.ndarray:
    """`-log p` of the observed values in a few windows of each sequence, which are spread over what it has of them."""
    scaled = (sequences.values - processor.scale[0]) / processor.scale[1]
    observed = ~np.isnan(scaled)
    units = observed @ np.log(processor.scale[1])
    if _stand_alone(processor):
        return sequences.sums(units + np.nansum(scaled**2 + np.log(2 * np.pi), axis=1) / 2)
    size = processor.schema.lags + 1
    steps = Sequences(np.flatnonzero(observed.any(1)), sequences.sums(observed.any(1)).astype(np.int64))
    strides = (-(-steps.lengths // _WINDOWS_FOR_A_CHOICE)).clip(size)
    surprises = np.zeros(len(sequences))
    for _, windows, conditional in _windows(
        sequences, steps.values[steps.positions % strides[steps.rows] == 0], 0, processor
    ):
        costs = conditional.surprises(scaled[windows].reshape(len(windows), -1)) + units[windows].sum(1)
        surprises += np.bincount(sequences.rows[windows[:, 0]], costs, len(sequences))
    return surprises


def _expected(sequences: Sequences, processor: VectorProcessor) -> np.ndarray:
    """The values, with the gaps filled a block of frames at a time, each from the window around it."""
    (mean, spread), missing = processor.scale, np.isnan(sequences.values)
    scaled, size = (sequences.values - mean) / spread, processor.schema.lags + 1
    if _stand_alone(processor):
        scaled[missing] = 0
    else:
        block = max(1, size // 2)
        starts = np.flatnonzero(sequences.positions % block == 0)
        passes = _passes(sequences, starts, block, missing)
        for number in np.unique(passes[passes >= 0]):
            for firsts, windows, conditional in _windows(
                sequences, starts[passes == number], (size - block + 1) // 2, processor
            ):
                expected = conditional.expected(scaled[windows].reshape(len(windows), -1))
                inside = (windows >= firsts[:, None]) & (windows < firsts[:, None] + block)
                scaled[windows[inside]] = expected.reshape(*windows.shape, -1)[inside]
    values = np.where(missing, mean + spread * scaled * (processor.columns[1] > 0), sequences.values)
    return values.astype(sequences.values.dtype)


def _passes(sequences: Sequences, starts: np.ndarray, block: int, missing: np.ndarray) -> np.ndarray:
    """When each block is filled, or -1 if it has no gap. Neighbours take turns, and a burst closes from its ends."""
    rows, places = sequences.rows[starts], sequences.positions[starts] // block
    # Sequences are set far apart, so that the nearest block that has every channel is always of the same one.
    line = rows * 2 * (places.max() + 1) + places
    known = ~np.logical_and.reduceat(missing, starts).any(1)
    anchors = line[known | ((places == 0) & (np.bincount(rows, known) == 0)[rows])]
    after = np.searchsorted(anchors, line)
    distances = np.minimum(*(np.abs(line - anchors.take(own, mode="clip")) for own in (after - 1, after)))
    return np.where(np.logical_or.reduceat(missing.any(1), starts), (2 * distances + places % 2) % _MOST_PASSES, -1)


def _windows(
    sequences: Sequences, steps: np.ndarray, before: int, processor: VectorProcessor
) -> Iterator[tuple[np.ndarray, np.ndarray, Conditional]]:
    """Batches of the steps, with windows that start so many frames before them or are moved inside their sequence."""
    rows = sequences.rows[steps]
    sizes = sequences.lengths[rows].clip(max=processor.schema.lags + 1)
    firsts = (steps - before).clip(sequences.starts[rows], sequences.ends[rows] - sizes)
    for size in np.unique(sizes).tolist():
        alike, conditional = np.flatnonzero(sizes == size), Conditional(processor.regimes, size)
        for some in np.array_split(alike, 1 + len(alike) // _WINDOWS_AT_ONCE):
            yield steps[some], firsts[some, None] + np.arange(size), conditional


def _stand_alone(processor: VectorProcessor) -> bool:
    """Whether each feature is judged without the others, as in vectors that are too wide to solve for."""
    return processor.moments is None or processor.scale.shape[1] > WIDE
