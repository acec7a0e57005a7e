"""The frozen density that a new signal is mapped onto: the regimes of its sources, pooled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tddi.adaptation.signals.families import Search, slowness
from tddi.adaptation.signals.mixtures import Density, Mixture
from tddi.method.context import Context, Statistics
from tddi.method.vector_processor import VectorProcessor
from tddi.statistics.affine import applied, standardising, unstandardising
from tddi.statistics.moments import scale_of

_MOST_SOURCES, _MOST_REGIMES = 32, 32


@dataclass(frozen=True, eq=False)
class Reference:
    """An adapted context keeps its own copy, so its sources may change or go.

    Attributes:
        mixture: Of frames that are standardised by `scale`.
        to_head: The map from the raw frames to those that the head reads: a lone source's own map, if it has one.
    """

    mixture: Mixture
    scale: np.ndarray
    to_head: np.ndarray

    @classmethod
    def of(cls, sources: list[Context], frames: int) -> Reference:
        to_head = _map_of(sources[0]) if len(sources) == 1 else np.eye(len(_map_of(sources[0])))
        maps = [np.linalg.solve(to_head, _map_of(source)) for source in sources]
        columns = np.stack([_columns(source.processor, matrix) for source, matrix in zip(sources, maps, strict=True)])
        scale = scale_of(np.stack([columns[:, 0].mean(0), columns[:, 1].mean(0) + columns[:, 0].var(0)]))
        parts = [_regimes(source, frames, standardising(scale) @ np.linalg.inv(to_head)) for source in sources]
        return cls(Mixture.join(parts).reduced(_MOST_REGIMES), scale, to_head)

    @classmethod
    def restored(cls, arrays: Statistics) -> Reference:
        return cls(Mixture.restored(arrays, "sources"), arrays["source_scale"], arrays["to_head"])

    def arrays(self) -> Statistics:
        return self.mixture.arrays("sources") | {"source_scale": self.scale.copy(), "to_head": self.to_head.copy()}

    def search(self, inputs: Mixture, scale: np.ndarray, rng: np.random.Generator) -> Search:
        """For maps of inputs that are standardised by `scale`."""
        return Search(inputs.smoothed(), self.mixture.smoothed(), scale, self.scale, rng)

    def closest(self, sources: Mapping[str, Context], inputs: Mixture) -> str:
        """The source that best predicts `inputs`, which are mapped already."""
        back, smooth = standardising(self.scale) @ np.linalg.inv(self.to_head), inputs.smoothed()
        densities = {name: Density(_regimes(own, inputs.frames, back).smoothed()) for name, own in sources.items()}
        return min(densities, key=lambda name: densities[name].cost(smooth))


def likeliest(sources: Mapping[str, Context], processor: VectorProcessor) -> dict[str, Context]:
    """A bounded number of sources: those whose slow features are as slow as the processor's, which no map changes."""
    if len(sources) <= _MOST_SOURCES:
        return dict(sources)

    def signature(own: VectorProcessor) -> np.ndarray:
        return np.log(slowness(Mixture.of_processor(own, 2).whole.smoothed()))

    wanted = signature(processor)
    gaps = {name: np.square(signature(source.processor) - wanted).sum() for name, source in sources.items()}
    kept = set(sorted(gaps, key=gaps.__getitem__)[:_MOST_SOURCES])
    return {name: source for name, source in sources.items() if name in kept}


def _map_of(source: Context) -> np.ndarray:
    return source.input_map.get("matrix", np.eye(source.processor.scale.shape[1] + 1))


def _columns(processor: VectorProcessor, matrix: np.ndarray) -> np.ndarray:
    """The means and variances of a processor's frames after a map."""
    linear = matrix[:-1, :-1] * processor.scale[1]
    covariance = Mixture.of_processor(processor, 1).whole.frame_covariances[0]
    return np.stack([applied(matrix, processor.scale[0]), np.sum(linear @ covariance * linear, 1).clip(0)])


def _regimes(source: Context, frames: int, from_head: np.ndarray) -> Mixture:
    """A source's regimes, as its head reads them and then through `from_head`."""
    matrix = from_head @ _map_of(source) @ unstandardising(source.processor.scale)
    return Mixture.of_processor(source.processor, frames).mapped(matrix)
