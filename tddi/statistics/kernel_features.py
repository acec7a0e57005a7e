"""Frozen features of whole signals: pooled responses of random dilated kernels, after ROCKET and Hydra.

They depend on the number of channels and on no data, and saved sketches depend on all of this.
The columns are, in order:

- the mean of each channel;
- `EXPANSION` random ReLUs of a sequence of one step, and zeros for any other;
- the log standard deviation of each channel;
- four poolings of each of 1,024 kernels.

A sequence of one step has only the first two groups. If no sequence is longer, the matrix ends there, and sketches
and read-outs take the missing columns to be zeros.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.data.sequences import Sequences
from tddi.statistics.cleaning import without_spikes

EXPANSION = 512
_DILATIONS, _TAPS, _KERNELS, _MOST_CHANNELS, _GROUP = (1, 2, 4, 8), 9, 32, 9, 8
# Kernels read four versions of a signal: standardised, scaled by its root mean square, and the differences of each.
# These are the usual sizes of their responses.
_BIAS_SCALES = (0.7, 0.7, 0.25, 0.25)
_LEAST_RESPONSE = 0.003
_RESAMPLED, _EXCERPT, _MOST_VALUES = 64, 128, 2**22
_SPIKE_SHARE = 0.02
_CONSTANT = 3  # how far a constant channel's log deviation is below that of the others
_BATCH_STEPS, _BATCH_VALUES, _CHUNK_ROWS, _NARROW = 1024, 2**20, 480, 12


class KernelFeatures:
    """Maps sequences of `channels` channels to `[sequences, features]`, in float64. Empty ones get zeros."""

    def __init__(self, channels: int) -> None:
        rng = np.random.RandomState(0)  # whose numbers NumPy promises never to change
        self.channels = channels
        # The first set reads the signal at its own rate; the second, resampled to a fixed length.
        self._native, self._resampled = ([_Kernels(channels, step, rng) for step in _DILATIONS] for _ in range(2))
        self._expansion = _mixing(EXPANSION, channels, rng).T
        self.size = 2 * channels + EXPANSION + 2 * len(_DILATIONS) * len(_BIAS_SCALES) * _KERNELS * 4

    def __call__(self, sequences: Sequences) -> np.ndarray:
        narrow = self.channels + EXPANSION
        features = np.zeros((len(sequences), self.size if sequences.lengths.max(initial=0) > 1 else narrow))
        for rows, frames in self._batches(sequences):
            frames = without_spikes(frames, _SPIKE_SHARE)
            features[rows, : self.channels] = frames.mean(2)
            if frames.shape[2] == 1:
                features[rows, self.channels : narrow] = np.maximum(frames[..., 0] @ self._expansion, 0)
            else:
                features[rows, narrow:] = self._shape(frames)
        return features

    def chunks(self, sequences: Sequences) -> Iterator[np.ndarray]:
        """The features of consecutive rows, about 20 MB at a time."""
        for start in range(0, len(sequences), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            values = sequences.values[sequences.starts[start] : sequences.ends[rows][-1]]
            yield self(Sequences(values, sequences.lengths[rows]))

    def _batches(self, sequences: Sequences) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows of one length, and their frames as `[rows, channels, steps]`."""
        for length in np.unique(sequences.lengths[sequences.lengths > 0]):
            rows, steps = np.flatnonzero(sequences.lengths == length), _steps_read(length, self.channels)
            cost = max(len(steps), _RESAMPLED) if length > 1 else 1
            size = max(1, min(_BATCH_STEPS, _BATCH_VALUES // self.channels) // cost)
            for batch in np.split(rows, range(size, len(rows), size)):
                frames = sequences.values[sequences.starts[batch, None] + steps]
                yield batch, np.ascontiguousarray(frames.transpose(0, 2, 1), np.float64)

    def _shape(self, frames: np.ndarray) -> np.ndarray:
        varies = np.ptp(frames, axis=2, keepdims=True) > 0
        deviation = np.where(varies, frames.std(2, keepdims=True), 1)
        standardised = (frames - frames.mean(2, keepdims=True)) * (varies / deviation)
        log_deviation = np.log(deviation)
        usual = log_deviation.sum(1, keepdims=True) / varies.sum(1, keepdims=True).clip(1)
        log_deviation = np.where(varies, log_deviation, usual - _CONSTANT)
        # Standardising suits any units and offset. One scale for all channels keeps their levels and proportions.
        rms = np.sqrt(np.square(frames).mean((1, 2), keepdims=True))
        rms[rms == 0] = 1
        signals = torch.from_numpy(np.stack([standardised, frames / rms], 1, dtype=np.float32))
        log_scales = _tensor(np.stack(np.broadcast_arrays(log_deviation, np.log(rms)), 1)).repeat(1, 2, 1, 1)
        parts = [torch.from_numpy(log_deviation[..., 0]).float()]
        for banks, view in ((self._native, signals), (self._resampled, _resampled(signals))):
            versions = torch.cat([view, view.diff(prepend=view[..., :1])], 1)
            parts += [pooled for kernels in banks for pooled in kernels(versions, log_scales)]
        return torch.cat(parts, 1).numpy()


@lru_cache(8)
def kernel_features(channels: int) -> KernelFeatures:
    return KernelFeatures(channels)


class _Kernels:
    """The kernels of one dilation. Each mixes a few channels, and filters the mix."""

    def __init__(self, channels: int, dilation: int, rng: np.random.RandomState) -> None:
        count = len(_BIAS_SCALES) * _KERNELS
        taps = rng.normal(size=(count, 1, _TAPS))
        taps -= taps.mean(2, keepdims=True) * (rng.random_sample((count, 1, 1)) < 0.75)  # the rest see levels too
        self.dilation = dilation
        self.taps = _tensor(taps / np.linalg.norm(taps, axis=2, keepdims=True))
        self.mixing = _tensor(_mixing(count, channels, rng).reshape(-1, _KERNELS, channels))
        self.squared_mixing = self.mixing.square()
        self.bias = _tensor(rng.normal(size=(count, 1)) * np.repeat(_BIAS_SCALES, _KERNELS)[:, None])
        self.centre, self.width = _tensor(rng.random_sample((count, 1))), _tensor(2 ** rng.uniform(-4, -1, (count, 1)))

    def __call__(self, versions: Tensor, log_scales: Tensor) -> list[Tensor]:
        """From `[rows, versions, channels, steps]`, four poolings of `[rows, kernels]`."""
        rows, steps = len(versions), versions.shape[3]
        responses = self._respond(versions)
        scratch, log_scale = torch.empty_like(responses), (self.squared_mixing @ log_scales).flatten(1)
        # Comparisons that write floats are several times faster than those that write booleans.
        above = torch.gt(responses, self.bias, out=scratch).mean(2)
        groups = responses.view(rows, -1, _GROUP, steps)
        wins = torch.ge(groups, groups.amax(2, keepdim=True), out=scratch.view_as(groups)).mean(3).flatten(1).sqrt()
        size = (torch.abs(responses, out=scratch).mean(2) + _LEAST_RESPONSE).log() + log_scale
        # A Gaussian window for each kernel tells where in the sequence it responds.
        offsets = ((torch.arange(steps, dtype=torch.float32) + 0.5) / steps - self.centre) / self.width
        window = offsets.square_().mul_(-0.5).clamp_(min=-30).softmax(1)  # the clamp avoids slow subnormal numbers
        local = responses.relu_().mul_(window).sum(2).sqrt() * (log_scale.double() / 2).exp()
        return [above, wins, size, local]

    def _respond(self, versions: Tensor) -> Tensor:
        """`[rows, kernels, steps]`, with zeros beyond the ends."""
        if versions.shape[2] > _NARROW:
            mixed = (self.mixing @ versions).flatten(1, 2)
            return functional.conv1d(mixed, self.taps, None, 1, "same", self.dilation, len(self.taps))
        # For few channels, one matrix product is several times faster.
        padded = functional.pad(versions, (_TAPS // 2 * self.dilation,) * 2)
        shifted = padded.unfold(3, versions.shape[3], self.dilation).flatten(2, 3)
        kernels = self.mixing[..., None] * self.taps.view(-1, _KERNELS, 1, _TAPS)
        return (kernels.flatten(2) @ shifted).flatten(1, 2)


def _steps_read(length: int, channels: int) -> np.ndarray:
    """All the steps, or evenly spaced excerpts of a long sequence, which bounds time and memory."""
    excerpt = min(_EXCERPT, _MOST_VALUES // (_RESAMPLED * channels))
    if length <= _RESAMPLED * excerpt:
        return np.arange(length)
    return (np.linspace(0, length - excerpt, _RESAMPLED).astype(int)[:, None] + np.arange(excerpt)).ravel()


def _resampled(signals: Tensor) -> Tensor:
    mode = "area" if signals.shape[3] >= _RESAMPLED else "linear"
    return functional.interpolate(signals.flatten(1, 2), _RESAMPLED, mode=mode).unflatten(1, signals.shape[1:3])


def _mixing(count: int, channels: int, rng: np.random.RandomState) -> np.ndarray:
    """`[count, channels]`: unit vectors that each weigh a few channels."""
    used = np.floor((min(channels, _MOST_CHANNELS) + 1) ** rng.random_sample((count, 1)))
    weights = rng.normal(size=(count, channels)) * (rng.random_sample((count, channels)).argsort(1) < used)
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
