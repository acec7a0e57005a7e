"""The discrepancy of vectors: their negative log-likelihood, through each context's processor and Center."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.data.sequences import Sequences
from tddi.nets.inference import inference
from tddi.nets.mixture import Regimes, frames_of, standardised
from tddi.nets.parts import either
from tddi.nets.shared import Shared
from tddi.nets.vector_context import VectorContext
from tddi.nets.windows import take
from tddi.routing.scorer import Scorer, Terms

# Numbers in the largest array of a chunk and of a batch within it, which should stay in the processor's cache.
_CHUNK, _BATCH, _CENTER_BATCH = 2**22, 2**20, 2**17
_LEAST_BATCH_STEPS, _MOST_STEPS = 128, 4096
# The processor's Gaussian and Center are two estimates of an innovation's density.
_CENTER_WEIGHT = 0.5
_PAST_WEIGHT = 2


class VectorScorer(Scorer):
    """Contexts with equally many regimes are stacked, so that a few steps take few calls."""

    def __init__(self, shared: Shared, contexts: Sequence[VectorContext]) -> None:
        self.lags, self.features = shared.schema.lags, contexts[0].scale.shape[1]
        chunk = min(_MOST_STEPS, max(_LEAST_BATCH_STEPS, _CHUNK // (len(contexts) * self.features)))
        super().__init__(shared, len(contexts), chunk, range(min(shared.center.reach) - self.lags, 1))
        groups = defaultdict(list)
        for column, context in enumerate(contexts):
            groups[len(context.windows)].append(column)
        self.scales = np.stack([context.scale for context in contexts])
        self.groups = [
            (np.array(columns), Regimes.stack([contexts[c].regimes for c in columns])) for columns in groups.values()
        ]
        self.log_spreads = np.log(self.scales[:, 1]).sum(1, dtype=np.float32)

    def at(
        self, sequences: Sequences, steps: np.ndarray, history_from: int | None = None, wanted: np.ndarray | None = None
    ) -> Terms:
        run, earlier = self.with_history(sequences, steps)
        wanted = np.ones((len(steps), self.count), bool) if wanted is None else wanted
        # Center reads a few earlier innovations; the frames before those only fill windows.
        first = max(0, earlier + min(self.shared.center.reach))
        with inference(self.shared.device):
            with_earlier = np.concatenate([wanted[:1].repeat(earlier - first, axis=0), wanted])
            innovations, scores = self.process(run, np.arange(first, run.size), with_earlier)
            windows = run.windows((*self.shared.center.reach, 0), np.arange(earlier, run.size)) - first
            center = self._center(innovations, windows, wanted, history_from)
        present, past, strangeness = scores[:, earlier - first :]
        # The top-down term has counted those frames already, and more of their likelihood the longer the window.
        weights = (run.positions[earlier:, None] > 0) * np.float32(self.lags and _PAST_WEIGHT / self.lags)
        top_down = present + _CENTER_WEIGHT * center + self.log_spreads
        return Terms(top_down, weights * (past + self.log_spreads), strangeness)

    def rough(self, sequences: Sequences, steps: np.ndarray) -> np.ndarray:
        """About the discrepancy of a step near each of `steps`, from its whole window and without Center."""
        run, earlier = self.with_history(sequences, steps)
        with inference(self.shared.device):
            _, (present, past, _) = self.process(run, steps - steps[0] + earlier)
        return ((present + past) / 2 + self.log_spreads) * (1 + _PAST_WEIGHT / self.lags)

    def process(
        self, sequences: Sequences, steps: np.ndarray, wanted: np.ndarray | None = None
    ) -> tuple[Tensor, np.ndarray]:
        """Innovations under the likeliest regime, `[steps, contexts, features]`, and three `[steps, contexts]`.

        Those are the surprise at a frame given its past, the surprise a frame at that past, and the strangeness.
        """
        device, (windows, places) = self.shared.device, frames_of(sequences, self.lags, steps)
        innovations = torch.zeros(len(steps), self.count, self.features, device=device)
        scores = np.zeros((3, len(steps), self.count), np.float32)
        for columns, regimes, batches in self._batches(np.ones(scores[0].shape, bool) if wanted is None else wanted):
            frames = standardised(sequences.values, self.scales[columns], device).transpose(0, 1)
            outcomes = (_explain(regimes, take(frames, windows[batch]), places[batch]) for batch in batches)
            own_innovations, own_scores = (torch.cat(parts, 1) for parts in zip(*outcomes, strict=True))
            cells = np.concatenate(batches)[:, None], columns
            innovations[cells], scores[:, *cells] = own_innovations.transpose(0, 1), own_scores.cpu().numpy()
        return innovations, scores

    def _batches(self, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, Regimes, list[np.ndarray]]]:
        """Some contexts, their regimes, and batches of the steps that any of them wants."""
        for columns, regimes in self.groups:
            pairs = max(_LEAST_BATCH_STEPS, _BATCH // regimes.outputs)
            live, together = np.flatnonzero(wanted[:, columns].any(0)), max(1, pairs // len(wanted))
            for some in (live[first : first + together] for first in range(0, len(live), together)):
                rows = np.flatnonzero(wanted[:, columns[some]].any(1))
                adjacent = some[-1] - some[0] < len(some)  # a slice copies nothing
                stack = regimes[slice(some[0], some[-1] + 1) if adjacent else some]
                yield columns[some], stack, [rows[start : start + pairs] for start in range(0, len(rows), pairs)]

    def _center(
        self, innovations: Tensor, windows: np.ndarray, wanted: np.ndarray, history_from: int | None
    ) -> np.ndarray:
        """How much more surprising Center finds the last of each window of steps than a standard Gaussian does."""
        steps, contexts = np.nonzero(wanted)
        places = 1 + windows[steps] * self.count
        places[:, :-1] += contexts[:, None] if history_from is None else history_from
        places[:, -1] += contexts
        table, excess = functional.pad(innovations.flatten(0, 1), (0, 0, 1, 0)), np.zeros(wanted.shape, np.float32)
        size = max(_LEAST_BATCH_STEPS, _CENTER_BATCH // self.shared.parts.center_outputs)
        for batch in (slice(start, start + size) for start in range(0, len(steps), size)):
            states = take(table, places[batch].clip(min=0))
            gaussian = (states[:, -1].square().sum(1) + self.features * math.log(2 * math.pi)) / 2
            excess[steps[batch], contexts[batch]] = self.shared.top_down(states) - gaussian.cpu().numpy()
        return excess


def _explain(regimes: Regimes, windows: Tensor, current_frames: np.ndarray) -> tuple[Tensor, Tensor]:
    """`VectorScorer.process` for `[steps, frames, mixtures, features]`, given which frame of each is current."""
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
    strangeness = ((total / (places + 1) + 0.1) / features).log()
    return current, torch.stack([whole - past, past / places.clamp_min(1), strangeness]).mT
