"""How every study goes: learn a stage, measure, and go on. Stages are named domains, or parts of a stream."""

import platform
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from tddi.discovery.placing import Placement
from tddi.io.layout import Rows
from tddi.model import TDDI
from tddi.router import DomainRouter
from tddi.studies.benchmark import Benchmark
from tddi.studies.metrics import forgetting
from tddi.studies.settings import ExperimentSettings

Model = TDDI | DomainRouter
Results = dict[str, Any]


class Clock:
    """Adds up the seconds of each phase. A worker times its thread's processor, which no other worker slows."""

    def __init__(self, timer: Callable[[], float] = time.perf_counter, **seconds: float) -> None:
        self.timer, self.seconds = timer, defaultdict(float, seconds)

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = self.timer()
        yield
        self.seconds[phase] += self.timer() - start


def run_stages(
    stages: Sequence[Any],
    learn: Callable[[Any], object],
    measure: Callable[[int], Any] = lambda stage: None,
    clock: Clock | None = None,
    first_phase: str = "learn",
) -> dict[int, Any]:
    """Learn each of `stages`. Returns what `measure` gave after each, by its number from 0, unless that was None."""
    clock, measured = clock or Clock(), {}
    for number, stage in enumerate(stages):
        with clock("learn" if number else first_phase):
            learn(stage)
        with clock("evaluate"):
            measured[number] = measure(number)
    return {number: found for number, found in measured.items() if found is not None}


def circumstances(model: Model, clock: Clock) -> Results:
    hardware = {"device": str(model.device), "threads": torch.get_num_threads()}
    return {"timings": dict(clock.seconds), "versions": versions(), "hardware": hardware}


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("tddi", "torch", "lightning", "numpy", "scikit-learn")}
    return packages | {"python": platform.python_version()}


@dataclass
class Curriculum:
    """A model, its training rows in the order of their arrival, and where it put them.

    `domains` holds the true domain of each, which a model that learns from a stream is never shown.
    With `adapts`, it is never shown the targets.
    """

    model: Model
    examples: Rows
    domains: np.ndarray
    names: list[str]
    window: int | None
    adapts: bool = False
    placements: list[Placement] = field(default_factory=list)

    def learn(self, stage: int) -> None:
        """The domain of that number or, of a stream, that part: it has as many as there are domains."""
        model, name = self.model, self.names[stage]
        if self.window is not None:
            rows = np.array_split(np.arange(len(self.examples)), len(self.names))[stage]
            model.observe(*self._arguments(rows), window=self.window, on_placed=self.placements.append)
            if stage == len(self.names) - 1:
                model.flush(on_placed=self.placements.append)
            return
        rows = np.flatnonzero(self.domains == stage)
        if self.adapts and isinstance(model, TDDI):
            model._adapt(self.examples.select(rows).inputs, name, None, or_headless=True)
        else:
            model.learn(*self._arguments(rows), domain=name)
        self.placements.append(Placement(len(self.placements), name, True, rows))

    def follow(self, measure: Callable[[int], Any], clock: Clock, first_phase: str = "learn", sign: int = 1) -> Results:
        """Learn every stage. `measure` gives each domain's score and routing error, or None to skip a stage.

        With a `sign` of -1, a lower score is better.
        """

        def noted(stage: int) -> Any:
            return (found := measure(stage)) and (*found, self.membership().any(0))

        measured = run_stages(range(len(self.names)), self.learn, noted, clock, first_phase)
        scores, errors, met = map(list, zip(*measured.values(), strict=True))
        lost = forgetting(sign * np.array(scores), np.argmax(met, axis=0))
        return {"stages": [stage + 1 for stage in measured], "scores": scores, "errors": errors, "forgetting": lost}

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

    def _arguments(self, rows: np.ndarray) -> tuple[Any, ...]:
        part = self.examples.select(rows)
        return (part.inputs, part.targets) if isinstance(self.model, TDDI) and not self.adapts else (part.inputs,)


def make_curriculum(model: Model, benchmark: Benchmark, settings: ExperimentSettings) -> Curriculum:
    """Named domains or, if the settings ask for contexts, a stream."""
    rows, domains, window = benchmark.train, benchmark.numbers(benchmark.train), None
    if settings.contexts is not None:
        order = _recurring(domains, settings.contexts, settings)
        rows, domains, window = rows.select(order), domains[order], -(-len(order) // settings.contexts)
    return Curriculum(model, rows, domains, benchmark.names, window, settings.adapt)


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
