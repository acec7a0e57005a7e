"""One stream through several continual learners."""

import json
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tddi.baselines.learners import tuning as tuner
from tddi.baselines.learners.catalogue import DEFAULT, family_of, find, settings_of
from tddi.devices import choose_device
from tddi.files import write_atomically
from tddi.studies.compare.rows import COLUMNS, over_seeds, rows_of
from tddi.studies.compare.stream import Stream, make_stream
from tddi.studies.compare.trial import Trial, method_task, router_task, start_task, validation_task
from tddi.studies.experiment import write_results
from tddi.studies.models import imported, own_parts
from tddi.studies.protocol import Results, versions
from tddi.studies.reading import Source, make_benchmark, read_sources
from tddi.studies.runner import Cell, Runner, running
from tddi.studies.settings import PART_NAMES, VARIANT, CompareSettings


def compare(
    data: Any = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """Take TDDI and other continual learners through the same stream, and measure accuracy, forgetting and cost.

    Args:
        data: As for `tddi.experiment`. Without it, a built-in synthetic corpus.
        out: A folder for the results, whose finished cells are not run again; by default, no files.
        workers: Local processes, of one thread each; by default one a core.
        scheduler: The address of a Dask scheduler to run on instead.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        verbose: Show progress bars.
        settings: The other options of `tddi compare`, such as `methods=` and `scenario=`.

    Returns:
        `rows`, as in `results.csv`; the first seed's accuracy `matrices`; the `method_settings` that were used
        and their `tuning`; and the causes of `skipped` methods and of `failures`.
    """
    checked = CompareSettings(data=data, **settings)
    for name in [*(checked.methods or ()), *checked.method_settings]:
        settings_of(name, checked.method_settings.get(name, {}))  # a mistake should fail once, and early
    own_parts(checked)
    if scheduler is None:
        choose_device(device)
    seeds = range(checked.seed, checked.seed + checked.seeds)
    sources = read_sources(data, settings.get("test"), checked, seeds)
    first = _stream(sources, checked, checked.seed)
    if first.benchmark.by_class and checked.scenario == "domain":
        checked = replace(checked, scenario="class")
    skipped = {name: why for name in checked.methods or DEFAULT if (why := find(name).obstacle(first.setup))}
    if checked.methods and skipped:
        raise ValueError("; ".join(f"{name} does not apply here: {why}" for name, why in skipped.items()))
    names = [name for name in checked.methods or DEFAULT if name not in skipped]
    variant = {key: value for key in VARIANT if (value := getattr(checked, key)) not in (None, "default")}
    given = checked.method_settings | {"tddi": variant | checked.method_settings.get("tddi", {})}
    if points := tuner.first_points(names, given) if checked.tune else []:
        first.for_tuning(checked.tune_stages)
    tuning: dict[str, list[Results]] = {}
    failures: dict[str, str] = {}
    runs = []
    for seed in seeds:
        stream = first if seed == checked.seed else _stream(sources, checked, seed)
        with running(stream, out, workers, scheduler, device, verbose) as runner:
            study = _Study(runner, Trial(device), given, failures)
            study.prepare([] if stream.setup.task_given else [name for name in names if find(name).needs_task])
            if stream is first:
                tuning = tuner.tune(points, partial(study.validate, checked.tune_stages, points))
            chosen = {n: settings_of(n, tuner.inherited(n, tuner.with_best(given, tuning))) for n in names}
            runs.append(study.methods(chosen))
    benchmark, errors = first.benchmark, [run["error"] for run in runs if run["error"] is not None]
    about = {"name": benchmark.name, "synthetic": benchmark.synthetic, "stages": benchmark.names}
    rows = [row for run in runs for row in run["rows"]]
    results = {
        "settings": asdict(checked),
        "versions": versions(),
        "data": about | {"test_sequences": len(benchmark.test), "sample_sequences": len(first.sample)},
        "skipped": skipped,
        "quick": checked.steps is not None or not checked.tune,
        "rows": over_seeds(rows, np.bincount(first.stages_of_labels(benchmark.test))),
        "rows_by_seed": {str(seed): run["rows"] for seed, run in zip(seeds, runs, strict=True)},
        "matrices": runs[0]["matrices"],
        "error_by_stage": runs[0]["errors"],
        "routing_error": float(np.mean(errors)) if errors else None,
        "method_settings": chosen,
        "tuning": tuning,
        "failures": failures,
    }
    if out is not None:
        write_results("compare", results, Path(out), COLUMNS)
        if tuning:
            best = tuner.with_best(checked.method_settings, tuning)
            lines = [f"  {json.dumps(name)}: {json.dumps(own)}\n" for name, own in best.items()]
            write_atomically(Path(out, "tuned.yaml"), "".join(["method_settings:\n", *lines]).encode())
    return results


def _stream(sources: dict[int, Source], settings: CompareSettings, seed: int) -> Stream:
    """The first seed keeps the data's order of stages."""
    seeded = replace(settings, seed=seed)
    benchmark = make_benchmark(sources[seed], seeded)
    if seed != settings.seed:
        benchmark = benchmark.in_order(np.random.default_rng(seed).permutation(len(benchmark.names)))
    return make_stream(benchmark, seeded)


@dataclass
class _Study:
    """The phases of one seed: what methods share, tuning, and the methods. A phase's cells run side by side."""

    runner: Runner
    trial: Trial
    given: dict[str, Results]
    failures: dict[str, str]

    def prepare(self, routed: list[str]) -> None:
        """The backbone's start, and a router for the `routed` methods."""
        tasks = {"start": start_task} | ({"router": router_task} if routed else {})
        shared = self._run("preparing", {(n,): Cell(n, n, task, (self.trial,)) for n, task in tasks.items()})
        if ("start",) not in shared:
            raise RuntimeError(f"the backbone could not start: {self.failures['start']}")
        self.start, self.router = shared["start",], shared.get(("router",))
        self.trial = replace(self.trial, start=self.start["weights"])

    def validate(self, stages: int | None, grid: tuner.Points, points: tuner.Points) -> list[Results | None]:
        """Past its `grid`, a method may fail without blame."""
        cells = {}
        for number, (name, point) in enumerate(points):
            tried = settings_of(name, self.given.get(name, {}) | point)
            cells[name, number] = _cell(validation_task, self.trial, name, tried, stages)
        done = self._run("tuning", cells) if points is grid else self.runner.run("tuning", cells)
        return list(map(done.get, cells))

    def methods(self, chosen: dict[str, Results]) -> Results:
        routed = replace(self.trial, routes=self.router["routes"]) if self.router else self.trial
        cells = {n: _cell(method_task, routed if find(n).needs_task else self.trial, n, chosen[n]) for n in chosen}
        done = {name: own for (name,), own in self._run("methods", {(n,): cells[n] for n in cells}).items()}
        rows, matrices = rows_of(done, self.start["accuracy"], self.router)
        errors = {name: own["blind"]["errors"] for name, own in done.items() if "errors" in own.get("blind", ())}
        return {"rows": rows, "matrices": matrices, "errors": errors, "error": self.router and self.router["error"]}

    def _run(self, phase: str, cells: dict[Any, Cell]) -> dict[Any, Results]:
        """A key starts with the name to report a failure by."""
        done = self.runner.run(phase, cells)
        self.failures |= {key[0]: self.runner.failures[key] for key in cells if key not in done}
        return done


def _cell(task: Any, trial: Trial, name: str, settings: Results, *more: Any) -> Cell:
    own = family_of(name) == "own"
    parts = [imported(key, settings[key]) for key in PART_NAMES if name == "tddi" and settings[key]]
    identity = [task.__name__, bool(trial.routes), name, settings, *more]
    code = find(name).__mro__ if own else parts
    return Cell("own" if own else name, identity, task, (trial, name, settings, *more), code)
