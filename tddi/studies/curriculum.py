"""The ways to show a benchmark's domains to a model: named, one after another, or as an unlabelled stream."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tddi.contexts.placing import Placement
from tddi.data.sequences import Examples, Sequences
from tddi.model import TDDI
from tddi.studies.benchmark import Benchmark
from tddi.studies.settings import ExperimentSettings


@dataclass
class Curriculum:
    """Training sentences in the order of their arrival, and where the model put them.

    `domains` holds the true domain of each, which a model that learns from a stream is never shown.
    """

    examples: Examples
    domains: np.ndarray
    names: list[str]
    window: int | None
    placements: list[Placement]

    def stages(self, model: TDDI) -> Iterator[None]:
        """Train, pausing as many times as there are domains."""
        if self.window is None:
            for domain, name in enumerate(self.names):
                part = self.examples.select(rows := np.flatnonzero(self.domains == domain))
                model.learn(part.inputs, part.targets, domain=name)
                self.placements.append(Placement(domain, name, True, rows))
                yield
            return
        parts = np.array_split(np.arange(len(self.examples)), len(self.names))
        for rows in parts:
            part = self.examples.select(rows)
            model.observe(part.inputs, part.targets, window=self.window, on_placed=self.placements.append)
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


def make_curriculum(benchmark: Benchmark, settings: ExperimentSettings) -> Curriculum:
    inputs = Sequences.join([part.inputs for part in benchmark.train])
    examples = Examples(inputs, np.concatenate([part.labels for part in benchmark.train]))
    domains = np.repeat(np.arange(settings.domains), [len(part) for part in benchmark.train])
    if settings.contexts is None:
        return Curriculum(examples, domains, benchmark.names, None, [])
    order = _recurring(domains, settings.contexts, settings)
    return Curriculum(examples.select(order), domains[order], benchmark.names, -(-len(order) // settings.contexts), [])


def _recurring(domains: np.ndarray, windows: int, settings: ExperimentSettings) -> np.ndarray:
    """An order of the rows in which each domain comes back in runs of uneven length."""
    rng = np.random.default_rng([settings.seed, windows])
    visits = max(1, round(windows * settings.boundary_share / settings.domains))
    runs = []
    for domain in range(settings.domains):
        rows = np.flatnonzero(domains == domain)
        cuts = (np.arange(1, visits) + rng.uniform(-0.3, 0.3, visits - 1)) / visits
        runs.append(np.split(rows, (cuts * len(rows)).astype(int)))
    stream, last = [], None
    for visit in range(visits):
        order = rng.permutation(settings.domains)
        order = order[::-1] if order[0] == last else order
        stream += [runs[domain][visit] for domain in order]
        last = order[-1]
    if settings.interleave:
        stream = [_riffled(stream[start : start + 2], rng) for start in range(0, len(stream), 2)]
    return np.concatenate(stream)


def _riffled(runs: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    moments = np.concatenate([np.sort(rng.random(len(run))) for run in runs])
    return np.concatenate(runs)[np.argsort(moments)]
