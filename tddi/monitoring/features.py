"""Describe sequences without the model, so that those it was trained on look like any others."""

from collections.abc import Iterator

import numpy as np

from tddi.data.arrays import MIXER, find
from tddi.data.sequences import Sequences
from tddi.monitoring.rounding import Levels, tolerance
from tddi.statistics.moments import standard_scale

Summaries = dict[str, np.ndarray]

_COMMONEST = (5, 25)
_MARKERS, _SEQUENCES_A_PASSAGE = 100, 25
_MOST_CHANNELS = 32
# In tolerances. Dividing by a smaller spread would magnify a channel's rounding.
_LEAST_SPREAD = 100


class Features:
    """Named summaries, `[sequences, names]`: standardised as the reference's are, with their far tails drawn in."""

    def __init__(self, reference: Sequences, channels: list[str]) -> None:
        self._summarise = _CommonTokens(reference) if reference.values.ndim == 1 else _Channels(reference, channels)
        summaries = self._summaries(reference)
        self.names = list(summaries)
        self._mean, self._spread = standard_scale(np.column_stack([*summaries.values()]))

    def __call__(self, sequences: Sequences) -> np.ndarray:
        return np.arcsinh((np.column_stack([*self._summaries(sequences).values()]) - self._mean) / self._spread)

    def _summaries(self, sequences: Sequences) -> Summaries:
        return {"length": np.log1p(sequences.lengths)} | self._summarise(sequences)


class Markers:
    """Whether each sequence has each mark of style, `[sequences, markers]`.

    A mark is a token, a first token, a last token, or a length in octaves. The markers are those that are spread most
    widely over the reference, since a topic's words crowd into a few passages.
    """

    def __init__(self, reference: Sequences) -> None:
        rows, marks = _marks(reference)
        marks, kinds = np.unique(marks, return_inverse=True)
        cells, counts = np.unique(rows // _SEQUENCES_A_PASSAGE * len(marks) + kinds, return_counts=True)
        spread = np.bincount(cells % len(marks), np.sqrt(counts))
        self._markers = np.sort(marks[np.argsort(-spread, kind="stable")[:_MARKERS]])

    def __call__(self, tokens: Sequences) -> np.ndarray:
        rows, marks = _marks(tokens)
        uses = np.zeros((len(tokens), len(self._markers) + 1), bool)
        uses[rows, find(self._markers, marks)] = True
        return uses[:, :-1]


class _CommonTokens:
    """The shares of the reference's commonest tokens."""

    def __init__(self, reference: Sequences) -> None:
        keys, counts = np.unique(reference.values, return_counts=True)
        self._by_rank = keys[np.argsort(-counts, kind="stable")]

    def __call__(self, tokens: Sequences) -> Summaries:
        return {
            f"share of the {count} commonest tokens": means(tokens, np.isin(tokens.values, self._by_rank[:count]))
            for count in _COMMONEST
        }


class _Channels:
    """Each channel's mean, and the logarithms of its spread and its step-to-step change, with rounding taken out."""

    def __init__(self, reference: Sequences, names: list[str]) -> None:
        width, tolerances = reference.values.shape[1], tolerance(reference.values)
        self._mixing = np.eye(width)
        self._names = names if len(names) == width else [f"channel {n + 1}" for n in range(width)]
        if width > _MOST_CHANNELS:
            spreads = np.maximum(standard_scale(reference.values)[1], _LEAST_SPREAD * tolerances)
            self._mixing = np.random.default_rng(0).normal(size=(width, _MOST_CHANNELS)) / spreads[:, None]
            self._names = [f"projection {n + 1}" for n in range(_MOST_CHANNELS)]
        tolerances = np.linalg.norm(tolerances[:, None] * self._mixing, axis=0)
        self._units = np.maximum((reference.values @ self._mixing).std(0), _LEAST_SPREAD * tolerances)
        self._has_runs = reference.lengths.max() > 1
        self._levels = {
            name: Levels(values, own)
            for summaries, own in zip(self._measured(reference), tolerances / self._units, strict=True)
            for name, values in summaries.items()
        }

    def __call__(self, frames: Sequences) -> Summaries:
        exact = {name: self._levels[name](it) for each in self._measured(frames) for name, it in each.items()}
        return {name: it if name.startswith("mean") else np.log(np.abs(it) + 0.01) for name, it in exact.items()}

    def _measured(self, frames: Sequences) -> Iterator[Summaries]:
        # Values that were filled in are smoother than real ones, which would look like a change.
        shown = np.ones((frames.size, len(self._names)), bool)
        if frames.filled is not None and frames.filled.shape == shown.shape:
            shown = ~frames.filled
        for name, values, seen in zip(
            self._names, (frames.values @ self._mixing / self._units).T, shown.T, strict=True
        ):
            mean = means(frames, values)
            summaries = {f"mean of {name}": mean}
            if self._has_runs:
                changes = np.abs(np.diff(values, prepend=0)) * (frames.positions > 0)
                summaries[f"spread of {name}"] = _means_where(frames, np.abs(values - mean[frames.rows]), seen)
                summaries[f"change of {name}"] = _means_where(
                    frames, changes, seen & (np.roll(seen, 1) | (frames.positions == 0))
                )
            yield summaries


def means(sequences: Sequences, per_step: np.ndarray) -> np.ndarray:
    """The mean over each sequence; 0 for an empty one."""
    return sequences.sums(per_step) / np.maximum(sequences.lengths, 1)


def _means_where(sequences: Sequences, per_step: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The mean over the `seen` steps of each sequence, or over all of them if it has under two."""
    counts = sequences.sums(seen)
    return np.where(counts > 1, sequences.sums(per_step * seen) / counts.clip(1), means(sequences, per_step))


def _marks(tokens: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """The row and the key of every mark."""
    rows = np.flatnonzero(tokens.lengths)
    ends = tokens.values[tokens.starts[rows]], tokens.values[tokens.ends[rows] - 1]
    kinds = tokens.values, *ends, np.frexp(tokens.lengths)[1]
    keys = [own.astype(np.int64) * MIXER + kind for kind, own in enumerate(kinds)]
    return np.concatenate([tokens.rows, rows, rows, np.arange(len(tokens))]), np.concatenate(keys)
