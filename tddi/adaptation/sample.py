"""A new signal's windows, in groups: some to fit maps to, and some held out to judge them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from tddi.adaptation.mixtures import Density, Mixture
from tddi.data.sequences import Sequences
from tddi.statistics.cleaning import dequantised, without_spikes
from tddi.statistics.regime_fitting import Windows, absorbed, grown
from tddi.statistics.regimes import standardised

LEAST_WINDOWS = 100
_HELD_OUT_SHARE, _LEAST_PIECES, _LONGEST_PIECE = 1 / 3, 12, 256
_MOST_FRAMES, _SPIKE_SHARE = 60_000, 0.002
_MOST_GROUPS, _LEAST_WINDOWS_A_GROUP, _USUAL_SIZE = 32, 60, 72


@dataclass(frozen=True, eq=False)
class Sample:
    train: Mixture
    held_out: Mixture

    @classmethod
    def of(cls, inputs: Sequences, scale: np.ndarray, frames: int, rng: np.random.Generator) -> Sample | None:
        """None if there are too few windows of so many frames."""
        if np.sum(inputs.positions >= frames - 1) < LEAST_WINDOWS:
            return None
        # Neighbouring windows overlap, so whole pieces are held out.
        pieces = inputs.cut(int(np.clip(inputs.size // _LEAST_PIECES, 2 * frames, _LONGEST_PIECE)))
        order = rng.permutation(np.flatnonzero(pieces.lengths >= frames))
        pieces = pieces.select(order[pieces.lengths[order].cumsum() <= _MOST_FRAMES])
        values = dequantised(without_spikes(pieces.values.T, _SPIKE_SHARE).T, rng)
        pieces, edge = pieces.holding(values), round(len(pieces) * _HELD_OUT_SHARE)
        train, held_out = (
            Windows(standardised(part.values, scale, torch.device("cpu")), part, frames - 1)
            for part in (pieces.select(slice(edge, None)), pieces.select(slice(edge)))
        )
        most = _MOST_GROUPS * min(1, _USUAL_SIZE / train.size) ** 2
        groups = grown(None, train, rng, int(max(1, min(most, len(train) / _LEAST_WINDOWS_A_GROUP))))
        return cls(*(Mixture.of(own, train.features, frames) for own in (groups, absorbed(groups, held_out, None))))

    @classmethod
    def of_regimes(cls, regimes: Mixture) -> Sample:
        """For data that is gone. Its regimes cannot be split, so each side has its share of all of them."""
        return cls(*(replace(regimes, count=share * regimes.count) for share in (1 - _HELD_OUT_SHARE, _HELD_OUT_SHARE)))

    def __add__(self, other: Sample) -> Sample:
        return Sample(Mixture.join([self.train, other.train]), Mixture.join([self.held_out, other.held_out]))

    @cached_property
    def own_costs(self) -> tuple[float, float]:
        """Of both parts under the training part's groups or, if that predicts better, under one Gaussian."""
        train, held_out = self.train.smoothed(), self.held_out.smoothed()
        density = min(Density(train), Density(train.whole), key=lambda own: own.cost(held_out))
        return density.cost(train), density.cost(held_out)

    @property
    def everything(self) -> Mixture:
        return Mixture.join([self.train, self.held_out])
