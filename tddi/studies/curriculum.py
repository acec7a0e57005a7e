"""The ways to show domains to a model: named, one after another, or as an unlabelled stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tddi.data.sequences import Examples, Sequences
from tddi.discovery.placing import Placement
from tddi.io.layout import Rows
from tddi.model import TDDI
from tddi.router import DomainRouter
from tddi.studies.benchmark import Benchmark
from tddi.studies.settings import ExperimentSettings

Model = TDDI | DomainRouter


@dataclass
class Curriculum:
    """Training sentences in the order of their arrival, and where the model put them.

    `domains` holds the true domain of each, which a model that learns from a stream is never shown.
    With `adapts`, it is never shown the targets.
    """

    examples: Any  # `Examples` or `Rows`
    domains: np.ndarray
    names: list[str]
    window: int | None
    adapts: bool = False
    placements: list[Placement] = field(default_factory=list)

    def stages(self, model: Model, order: Sequence[int] = ()) -> Iterator[None]:
        """Train, pausing as many times as there are domains. Named domains come in `order`, if there is one."""
        if self.window is None:
            for stage, domain in enumerate(order or range(len(self.names))):
                rows = np.flatnonzero(self.domains == domain)
                if self.adapts and isinstance(model, TDDI):
                    model._adapt(self.examples.select(rows).inputs, self.names[domain], None, or_headless=True)
                else:
                    model.learn(*self._arguments(model, rows), domain=self.names[domain])
                self.placements.append(Placement(stage, self.names[domain], True, rows))
                yield
            return
        parts = np.array_split(np.arange(len(self.examples)), len(self.names))
        for rows in parts:
            model.observe(*self._arguments(model, rows), window=self.window, on_placed=self.placements.append)
            if rows is parts[-1]:
                model.flush(on_placed=self.placements.append)
            yield

    def rows_by_context(self) -> dict[str, np.ndarray]:
        """The sentences that each context has learned from, oldest context first."""
        parts: dict[str, list[np.ndarray]] = {}
        for placement in self.placements:
            parts.setdefault(placement.context, []).append(placement.arrivals)
        return {name: np.concatenate(rows) for name, rows in parts.items()}

    def membership(self) -> np.ndarray:
        """`[contexts, domains]`: how many sentences of each domain a context has learned from."""
        counts = [
            np.bincount(self.domains[rows], minlength=len(self.names)) for rows in self.rows_by_context().values()
        ]
        return np.array(counts).reshape(-1, len(self.names))

    def purity(self) -> dict[str, float]:
        """For a stream: how many contexts it made, and the least share that one has of its main domain."""
        if self.window is None:
            return {}
        counts = self.membership()
        return {"contexts_left": len(counts), "least_purity": float(np.min(counts.max(1) / counts.sum(1)))}

    def timeline(self) -> dict[str, Any] | None:
        """For each window, how many of its sentences each domain gave and each context took."""
        if self.window is None:
            return None
        windows, contexts = np.arange(len(self.examples)) // self.window, self.rows_by_context().values()
        groups = {"domains": [self.domains == domain for domain in range(len(self.names))], "contexts": contexts}
        return {
            name: np.transpose([np.bincount(windows[rows], minlength=windows[-1] + 1) for rows in group]).tolist()
            for name, group in groups.items()
        }

    def _arguments(self, model: Model, rows: np.ndarray) -> tuple[Any, ...]:
        part = self.examples.select(rows)
        return (part.inputs, None if self.adapts else part.targets) if isinstance(model, TDDI) else (part.inputs,)


def make_curriculum(benchmark: Benchmark, settings: ExperimentSettings) -> Curriculum:
    inputs = Sequences.join([part.inputs for part in benchmark.train])
    examples = Examples(inputs, np.concatenate([part.labels for part in benchmark.train]))
    domains = np.repeat(np.arange(settings.domains), [len(part) for part in benchmark.train])
    return arrange(examples, domains, benchmark.names, settings)


def arrange(
    examples: Examples | Rows, domains: np.ndarray, names: list[str], settings: ExperimentSettings
) -> Curriculum:
    """Named domains or, if the settings ask for contexts, a stream."""
    if settings.contexts is None:
        return Curriculum(examples, domains, names, None, settings.adapt)
    order = _recurring(domains, settings.contexts, settings)
    return Curriculum(
        examples.select(order), domains[order], names, -(-len(order) // settings.contexts), settings.adapt
    )


def _recurring(domains: np.ndarray, windows: int, settings: ExperimentSettings) -> np.ndarray:
    """An order of the rows in which each domain comes back in runs of uneven length."""
    rng, count = np.random.default_rng([settings.seed, windows]), int(domains.max()) + 1
    visits = max(1, round(windows * settings.boundary_share / count))
    runs = []
    for domain in range(count):
        rows = np.flatnonzero(domains == domain)
        cuts = (np.arange(1, visits) + rng.uniform(-0.3, 0.3, visits - 1)) / visits
        runs.append(np.split(rows, (cuts * len(rows)).astype(int)))
    stream, last = [], None
    for visit in range(visits):
        order = rng.permutation(count)
        order = order[::-1] if order[0] == last else order
        stream += [runs[domain][visit] for domain in order]
        last = order[-1]
    if settings.interleave:
        stream = [_riffled(stream[start : start + 2], rng) for start in range(0, len(stream), 2)]
    return np.concatenate(stream)


def _riffled(runs: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    moments = np.concatenate([np.sort(rng.random(len(run))) for run in runs])
    return np.concatenate(runs)[np.argsort(moments)]
