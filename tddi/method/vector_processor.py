"""The processor of vectors: a mixture of linear regimes, which turns each frame into its innovation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tddi.data.arrays import gather, take
from tddi.data.sequences import Sequences
from tddi.method.processor import Processor
from tddi.method.shared import Schema, Shared
from tddi.statistics.moments import Moments, scale_of
from tddi.statistics.regimes import Regimes, either, frames_of, standardised

_SAME_SCALE = 1.25
# Numbers in the largest array of a batch, which should stay in the CPU's cache.
_BATCH = 2**20
LEAST_BATCH_STEPS = 128


class VectorProcessor(Processor):
    """`s_t = L^-1 (o_t - E[o_t | o_{t-lags}, ..., o_{t-1}])` under the likeliest regime, `[steps, features]`.

    That *innovation* is what the earlier frames did not predict, at unit variance, and it is what Center reads.
    The ActionModel needs the frames themselves, so it reads them standardised, through pretraining's network.

    Attributes:
        columns: The mean and the variance of each feature in all its `frames`, `[2, features]`.
        moments: Of each regime's standardised windows. Wide single vectors have none: their features stand alone.
        one_step: Whether each of its sequences was a single vector. Its windows then hold one frame.
        first_scale: The scale of its first data, where a head was fitted to features of frames in that scale.
    """

    def __init__(
        self,
        schema: Schema,
        columns: np.ndarray,
        frames: int,
        moments: Moments | None,
        one_step: bool,
        first_scale: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.schema, self.columns, self.frames, self.moments = schema, columns, frames, moments
        self.one_step, self.first_scale, self.scale = one_step, first_scale, scale_of(columns)

    @property
    def lags(self) -> int:
        return 0 if self.one_step else self.schema.lags

    @cached_property
    def regimes(self) -> Regimes:
        assert self.moments is not None
        features = self.scale.shape[1]
        if not self.one_step:
            return Regimes.of(self.moments, features)
        spread = np.ones(features)
        if self.schema.common_spread:
            # In this context's units. Only a domain of quite another scale takes it along.
            spread = np.array(self.schema.common_spread) / self.scale[1]
            spread *= np.median(spread).clip(1 / _SAME_SCALE, _SAME_SCALE) / np.median(spread)
        anchor = torch.as_tensor(spread**2, device=self.moments.mean.device)
        return Regimes.of(self.moments, features, anchor, repeats=self.schema.lags + 1)

    def states(self, shared: Shared, sequences: Sequences) -> Tensor:
        """What the ActionModel reads or, where there is none, the innovations."""
        if self.first_scale is None:
            return self.innovations(shared, sequences)
        return projected(shared, standardised(sequences.values, self.first_scale, shared.device), sequences)

    def innovations(self, shared: Shared, sequences: Sequences) -> Tensor:
        return VectorProcessors(shared, [self])(sequences, np.arange(sequences.size)).innovations[:, 0]

    def tensors(self) -> dict[str, Tensor]:
        arrays: dict[str, Any] = {
            name: getattr(self, name) for name in ("columns", "frames", "one_step", "first_scale")
        }
        arrays |= {f"moments.{name}": own for name, own in (vars(self.moments) if self.moments else {}).items()}
        return {name: torch.as_tensor(array) for name, array in arrays.items() if array is not None}

    def moments_in(self, scale: np.ndarray, lags: int) -> Moments | None:
        """The regimes' moments for frames in another scale. A single frame fills a longer window by repeating."""
        if self.moments is None:
            return None
        columns = np.arange((lags + 1) * scale.shape[1]) % self.moments.mean.shape[1]
        factor, shift = np.tile([self.scale[1] / scale[1], (self.scale[0] - scale[0]) / scale[1]], lags + 1)
        return self.moments.mapped(
            *(torch.as_tensor(own, device=self.moments.mean.device) for own in (columns, factor, shift))
        )


def projected(shared: Shared, frames: Tensor, sequences: Sequences) -> Tensor:
    """The states of standardised frames. `asinh` keeps values far outside the first data apart."""
    return shared.processor(gather(frames.asinh(), sequences.windows(shared.processor.reach)))


class Explained(NamedTuple):
    """Some frames under every context. All but the innovations are `[steps, contexts]`.

    Attributes:
        innovations: `[steps, contexts, features]`, under the likeliest regime.
        present: `-log p(frame | earlier frames of its window)`.
        past: `-log p(those earlier frames)`, divided by their number.
        size: The logarithm of the mean square of the window's innovations, which is usually near 0.
    """

    innovations: Tensor
    present: np.ndarray
    past: np.ndarray
    size: np.ndarray


class VectorProcessors:
    """All contexts' processors side by side. Those with equally many regimes are stacked, to take few calls."""

    def __init__(self, shared: Shared, processors: Sequence[VectorProcessor]) -> None:
        self.device, self.lags = shared.device, shared.schema.lags
        self.scales = np.stack([own.scale for own in processors])
        groups = defaultdict(list)
        for column, own in enumerate(processors):
            groups[len(own.moments or ())].append(column)
        self.without_regimes = np.array(groups.pop(0, []), np.int64)
        self.groups = [
            (np.array(columns), Regimes.stack([processors[c].regimes for c in columns])) for columns in groups.values()
        ]
        self.log_spreads = np.log(self.scales[:, 1]).sum(1, dtype=np.float32)

    def __call__(self, sequences: Sequences, steps: np.ndarray, wanted: np.ndarray | None = None) -> Explained:
        """With `wanted`, `[steps, contexts]`, the other results mean nothing."""
        (count, _, features), (windows, places) = self.scales.shape, frames_of(sequences, self.lags, steps)
        innovations = torch.zeros(len(steps), count, features, dtype=torch.float32, device=self.device)
        scores = np.zeros((3, len(steps), count), np.float32)
        for columns, regimes, batches in self._batches(np.ones(scores[0].shape, bool) if wanted is None else wanted):
            frames = standardised(sequences.values, self.scales[columns], self.device).transpose(0, 1)
            outcomes = (_explain(regimes, take(frames, windows[batch]), places[batch]) for batch in batches)
            own_innovations, own_scores = (torch.cat(parts, 1) for parts in zip(*outcomes, strict=True))
            cells = np.concatenate(batches)[:, None], columns
            innovations[cells], scores[:, *cells] = own_innovations.transpose(0, 1), own_scores.cpu().numpy()
        if len(self.without_regimes):
            frames = standardised(sequences.values[steps], self.scales[self.without_regimes], self.device).transpose(
                0, 1
            )
            innovations[:, self.without_regimes], squares = frames, frames.square().sum(2).cpu().numpy()
            scores[0][:, self.without_regimes] = (squares + features * np.log(2 * np.pi)) / 2
            scores[2][:, self.without_regimes] = np.log((squares + 0.1) / features)
        scores[:2] += self.log_spreads
        return Explained(innovations, *scores)

    def _batches(self, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, Regimes, list[np.ndarray]]]:
        """Some contexts, their regimes, and batches of the steps that any of them wants."""
        for columns, regimes in self.groups:
            pairs = max(LEAST_BATCH_STEPS, _BATCH // regimes.outputs)
            live, at_once = np.flatnonzero(wanted[:, columns].any(0)), max(1, pairs // max(1, len(wanted)))
            for some in (live[first : first + at_once] for first in range(0, len(live), at_once)):
                rows = np.flatnonzero(wanted[:, columns[some]].any(1))
                adjacent = some[-1] - some[0] < len(some)  # a slice copies nothing
                stack = regimes[slice(some[0], some[-1] + 1) if adjacent else some]
                yield columns[some], stack, [rows[start : start + pairs] for start in range(0, len(rows), pairs)]


def _explain(regimes: Regimes, windows: Tensor, current_frames: np.ndarray) -> tuple[Tensor, Tensor]:
    """The fields of `Explained` for `[steps, frames, mixtures, features]`, given which frame of each is current."""
    (steps, frames, mixtures, features), device = windows.shape, windows.device
    innovations, squares = regimes(windows.permute(2, 0, 1, 3).flatten(2))
    places, rows = torch.as_tensor(current_frames, device=device), torch.arange(steps, device=device)
    earlier = torch.as_tensor(np.arange(frames)[:, None] < current_frames, dtype=squares.dtype, device=device)[:, None]
    costs = torch.add(regimes.costs.transpose(0, 1), squares, alpha=0.5)
    before = regimes.priors + (costs * earlier[..., None]).sum(0)
    through = before + costs.gather(0, places[:, None].expand(1, *before.shape))[0]
    past, whole = either(before, 2), either(through, 2)
    columns, best = torch.arange(mixtures, device=device)[:, None], through.argmin(2)
    current = innovations[places, columns, rows, :, best]
    # A mean square of 1 is usual. Its logarithm shows a signal that is too quiet as well as one that is too loud.
    total = (squares[:, columns, rows, best] * earlier).sum(0) + current.square().sum(2)
    size = ((total / (places + 1) + 0.1) / features).log()
    return current, torch.stack([whole - past, past / places.clamp_min(1), size]).mT
