"""A new signal's windows, in groups: some to fit maps to, and some held out to judge them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from tddi.adaptation.signals.mixtures import Density, Mixture
from tddi.data.sequences import Sequences
from tddi.method.context import Statistics
from tddi.statistics.affine import standardising, unstandardising
from tddi.statistics.cleaning import dequantised, without_spikes
from tddi.statistics.regime_fitting import Windows, absorbed, grown
from tddi.statistics.regimes import standardised

LEAST_WINDOWS = 100
_HELD_OUT_SHARE, _LEAST_PIECES, _LONGEST_PIECE = 1 / 3, 12, 256
_MOST_FRAMES, _SPIKE_SHARE = 60_000, 0.002
_MOST_GROUPS, _LEAST_WINDOWS_A_GROUP, _USUAL_SIZE = 32, 60, 72


@dataclass(frozen=True, eq=False)
class Sample:
    """A context keeps these moments, so later inputs add to them. Its regimes are too few while it is small."""

    train: Mixture
    held_out: Mixture

    @classmethod
    def of(cls, inputs: Sequences, scale: np.ndarray, frames: int, rng: np.random.Generator) -> Sample | None:
        """None if there are too few windows of so many frames to hold any out."""
        # Neighbouring windows overlap, so whole pieces are held out.
        pieces = inputs.cut(int(np.clip(inputs.size // _LEAST_PIECES, 2 * frames, _LONGEST_PIECE)))
        order = rng.permutation(np.flatnonzero(pieces.lengths >= frames))
        if len(order) < 2:
            return None
        pieces = pieces.select(order[pieces.lengths[order].cumsum() <= _MOST_FRAMES])
        values = dequantised(without_spikes(pieces.values.T, _SPIKE_SHARE).T, rng)
        pieces, edge = pieces.holding(values), round(len(pieces) * _HELD_OUT_SHARE)
        train, held_out = (
            Windows(standardised(part.values, scale, torch.device("cpu")), part, frames - 1)
            for part in (pieces.select(slice(edge, None)), pieces.select(slice(edge)))
        )
        groups = grown(None, train, rng, min(_most_groups(train.size), 1 + len(train) // _LEAST_WINDOWS_A_GROUP))
        return cls(*(Mixture.of(own, train.features, frames) for own in (groups, absorbed(groups, held_out, None))))

    @classmethod
    def restored(cls, arrays: Statistics, scale: np.ndarray) -> Sample:
        """From `arrays`, standardised by another scale."""
        rescaling = standardising(scale) @ unstandardising(arrays["sample_scale"])
        return cls(*(Mixture.restored(arrays, name).mapped(rescaling) for name in ("train", "held_out")))

    def arrays(self, scale: np.ndarray) -> Statistics:
        return self.train.arrays("train") | self.held_out.arrays("held_out") | {"sample_scale": scale.copy()}

    def __add__(self, other: Sample) -> Sample:
        pairs = (self.train, other.train), (self.held_out, other.held_out)
        return Sample(*(Mixture.join(list(pair)).reduced(_most_groups(self.train.size)) for pair in pairs))

    @property
    def is_enough(self) -> bool:
        """Whether it can judge a map."""
        return round(self.everything.count.sum()) >= LEAST_WINDOWS

    def own_costs(self, own: Mixture, whole: Mixture | None = None) -> tuple[float, float]:
        """Of both parts under a mixture of the training part or, if that predicts better, under one Gaussian."""
        train, held_out = self.train.smoothed(whole), self.held_out.smoothed(whole)
        densities = Density(own.smoothed(whole)), Density(train.whole)
        density = min(densities, key=lambda one: one.cost(held_out))
        return density.cost(train), density.cost(held_out)

    @property
    def everything(self) -> Mixture:
        return Mixture.join([self.train, self.held_out])


def _most_groups(size: int) -> int:
    """Wide windows get fewer, which bounds time and memory."""
    return max(1, int(_MOST_GROUPS * min(1, _USUAL_SIZE / size) ** 2))
