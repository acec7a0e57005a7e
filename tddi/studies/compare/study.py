"""One stream through several continual learners."""

import json
from collections import deque
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tddi import workers as pools
from tddi.baselines.learners.catalogue import DEFAULT, family_of, find, settings_of
from tddi.devices import choose_device
from tddi.files import write_atomically
from tddi.settings import check_count
from tddi.studies.cells import CellFiles, code_digest
from tddi.studies.compare.rows import COLUMNS, rows_of
from tddi.studies.compare.settings import CompareSettings
from tddi.studies.compare.stream import Stream, make_stream
from tddi.studies.compare.trial import Trial, method_task, router_task, start_task, validation_task
from tddi.studies.recipe_study import Results, versions
from tddi.studies.reporting import write_report
from tddi.studies.reporting.text import as_csv

# No one cell's result depends on these.
_CHOICES = {"data", "test", "methods", "method_settings", "tune", "tune_stages"}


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
        `rows`, as in `results.csv`; each row's accuracy matrix in `matrices`; the `method_settings` that were used
        and their `tuning`; and the causes of `skipped` methods and of `failures`.
    """
    checked = CompareSettings(data=data, **settings)
    for name in [*(checked.methods or ()), *checked.method_settings]:
        settings_of(name, checked.method_settings.get(name, {}))  # a mistake should fail once, and early
    if workers is not None:
        check_count("workers", workers)
    if scheduler is None:
        choose_device(device)
    stream = make_stream(checked, data, settings.get("test"))
    skipped = {name: why for name in checked.methods or DEFAULT if (why := find(name).obstacle(stream.setup))}
    if checked.methods and skipped:
        raise ValueError("; ".join(f"{name} does not apply here: {why}" for name, why in skipped.items()))
    if checked.tune:
        stream.for_tuning(checked.tune_stages)
    files = CellFiles(out, stream.name, stream.arrays(), device)
    with pools.start(stream, workers, scheduler) as pool:
        study = _Study(checked, stream, files, pool, Trial(device, code_digest()), verbose)
        results = study.run([name for name in checked.methods or DEFAULT if name not in skipped])
    about = {"name": stream.name, "synthetic": stream.synthetic, "stages": stream.stage_names}
    sizes = {"test_sequences": len(stream.exam.stages), "sample_sequences": len(stream.sample)}
    results = {"settings": asdict(checked), "versions": versions(), "data": about | sizes, "skipped": skipped} | results
    if out is not None:
        _write(results, Path(out))
    return results


@dataclass
class _Study:
    """The phases of a comparison: what methods share, tuning, and the methods. A phase's cells run side by side."""

    settings: CompareSettings
    stream: Stream
    files: CellFiles
    pool: pools.Workers
    trial: Trial
    verbose: bool
    failures: dict[str, str] = field(default_factory=dict)

    def run(self, names: list[str]) -> Results:
        routed = [] if self.stream.setup.task_given else [name for name in names if find(name).needs_task]
        jobs: dict[Any, pools.Job] = {("start",): (start_task, self.trial)}
        shared = self._cells("preparing", jobs | ({("router",): (router_task, self.trial)} if routed else {}))
        if ("start",) not in shared:
            raise RuntimeError(f"the backbone could not start: {self.failures['start']}")
        start, router = shared["start",], shared.get(("router",))
        self.trial = replace(self.trial, start=start["weights"])
        tuning = self._tuning(names) if self.settings.tune else {}
        given = _with_best(self.settings.method_settings, tuning)
        chosen = {name: settings_of(name, _inherited(name, given)) for name in names}
        trials = dict.fromkeys(routed, replace(self.trial, routes=router["routes"])) if router else {}
        jobs = {
            (name, name in trials): (method_task, trials.get(name, self.trial), name, chosen[name]) for name in names
        }
        cells = {key[0]: cell for key, cell in self._cells("methods", jobs).items()}
        rows, matrices = rows_of(cells, start["accuracy"], router)
        return {
            "rows": rows,
            "matrices": matrices,
            "routing_error": router and router["error"],
            "method_settings": chosen,
            "tuning": tuning,
            "failures": self.failures,
        }

    def _tuning(self, names: list[str]) -> dict[str, list[Results]]:
        """The validation accuracy of each point of each grid. A combination takes the settings of its parts."""
        jobs, points = {}, {}
        for name in dict.fromkeys(part for whole in names for part in whole.split("+")):
            given = self.settings.method_settings.get(name, {})
            grid = {key: values for key, values in find(name).grid.items() if key not in given}
            for number, values in enumerate(product(*grid.values()) if grid else ()):
                points[name, number] = point = dict(zip(grid, values, strict=True))
                tried = settings_of(name, given | point)
                jobs[name, number] = validation_task, self.trial, name, tried, self.settings.tune_stages
        tuning: dict[str, list[Results]] = {}
        for key, cell in self._cells("tuning", jobs).items():
            tuning.setdefault(key[0], []).append({"settings": points[key], **cell})
        return tuning

    def _cells(self, phase: str, jobs: dict[Any, pools.Job]) -> dict[Any, Results]:
        """The results of the jobs that succeed, in their order. A key starts with the name to report a failure by."""
        common = {name: value for name, value in asdict(self.settings).items() if name not in _CHOICES}
        files = {}
        for key, (_, _, *arguments) in jobs.items():
            own = arguments and family_of(key[0]) == "own"
            title = f"{phase}-{'own' if own else key[0]}"
            files[key] = self.files.of(title, [common, key, arguments], find(key[0]).__mro__ if own else ())
        done = {key: found for key, file in files.items() if (found := file.read())}
        outcomes = self.pool.outcomes(deque((key, *job) for key, job in jobs.items() if key not in done))
        for key, outcome in tqdm(outcomes, phase, len(jobs), initial=len(done), disable=not self.verbose):
            if isinstance(outcome, BaseException):
                self.failures[key[0]] = pools.cause_of(outcome)
            else:
                done[key] = outcome
                files[key].write(outcome)
        return {key: done[key] for key in jobs if key in done}


def _with_best(given: dict[str, Results], tuning: dict[str, list[Results]]) -> dict[str, Results]:
    best = {name: max(tried, key=lambda outcome: outcome["accuracy"]) for name, tried in tuning.items()}
    return given | {name: given.get(name, {}) | outcome["settings"] for name, outcome in best.items()}


def _inherited(name: str, given: dict[str, Results]) -> Results:
    return {key: value for part in (*name.split("+"), name) for key, value in given.get(part, {}).items()}


def _write(results: Results, folder: Path) -> None:
    write_atomically(folder / "results.csv", as_csv(COLUMNS, results["rows"]).encode())
    write_atomically(folder / "results.json", json.dumps(results).encode())
    write_report("compare", results, folder)
    if results["tuning"]:
        settings = _with_best(results["settings"]["method_settings"], results["tuning"])
        lines = [f"  {json.dumps(name)}: {json.dumps(own)}\n" for name, own in settings.items()]
        write_atomically(folder / "tuned.yaml", "".join(["method_settings:\n", *lines]).encode())
