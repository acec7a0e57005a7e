"""The `tddi` command. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from argparse import Action
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, is_dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_type_hints

from jsonargparse import ArgumentParser

from tddi.commands.calibrate import calibrate
from tddi.commands.edit import extend, forget, merge, rename
from tddi.commands.evaluate import run_evaluate
from tddi.commands.inspect import inspect
from tddi.commands.learn import learn
from tddi.commands.monitor import run_monitor
from tddi.commands.options import Running
from tddi.commands.route import route
from tddi.studies.reporting import summary_text
from tddi.studies.reporting.text import printable
from tddi.studies.settings import EXPERIMENT_ONLY, CompareSettings, ExperimentSettings, SweepSettings


def run_experiment(
    settings: ExperimentSettings, out: str | None = None, device: str = "auto", devices: int = 1
) -> None:
    """Learn domains one after another, permuted recipes or your own; measure routing, accuracy and forgetting.

    Args:
        out: The folder for results.json, report.html, model/ and tensorboard/. By default a new one in runs/.
        device: auto, cpu, cuda or cuda:N.
        devices: How many devices pretrain together: GPUs, or processes on the CPU.
    """
    from tddi.studies.experiment import experiment

    folder = Path(out or f"runs/experiment-{datetime.now():%Y%m%d-%H%M%S}")
    results = experiment(out=folder, device=device, devices=devices, verbose=sys.stderr.isatty(), **asdict(settings))
    print(summary_text("experiment", results), f"Report: {folder / 'report.html'}", sep="\n\n")


def run_sweep(settings: SweepSettings, running: Running, out: str = "runs/sweep") -> None:
    """Run the experiment over widths and seeds: does a wider model forget less?

    Args:
        out: The folder for results.csv, report.html and tensorboard/. Cells finished there are not run again.
    """
    from tddi.studies.sweep import sweep

    results = sweep(out=out, verbose=sys.stderr.isatty(), **asdict(running), **asdict(settings))
    failures = [", ".join(f"{name} {value}" for name, value in cell.items()) for cell in results["failures"]]
    _conclude(summary_text("sweep", results), out, "cells", failures)


def run_compare(settings: CompareSettings, running: Running, out: str = "runs/compare") -> None:
    """Take TDDI and other continual learners through the same stream; measure accuracy, forgetting and cost.

    Args:
        out: The folder for results.csv and report.html. Methods finished there are not run again.
    """
    from tddi.studies.compare.study import compare

    results = compare(out=out, verbose=sys.stderr.isatty(), **asdict(running), **asdict(settings))
    failures = [f"{name}: {cause}" for name, cause in results["failures"].items()]
    _conclude(summary_text("compare", results), out, "methods", failures)


def _conclude(summary: str, out: str, tasks: str, failures: list[str]) -> None:
    print(summary, f"Report: {Path(out, 'report.html')}", sep="\n\n")
    if failures:
        headline = f"{len(failures)} {tasks} failed; the same command tries them again"
        raise RuntimeError("\n  ".join([headline, *failures]))


# The fields of a command's dataclass arguments are options beside its other arguments.
_COMMANDS: dict[str, Callable[..., None]] = {
    "learn": learn,
    "route": route,
    "evaluate": run_evaluate,
    "calibrate": calibrate,
    "forget": forget,
    "rename": rename,
    "merge": merge,
    "extend": extend,
    "monitor": run_monitor,
    "inspect": inspect,
    "experiment": run_experiment,
    "sweep": run_sweep,
    "compare": run_compare,
}
# Fields that a command has no use for.
_SKIPPED = {
    "compare": {*EXPERIMENT_ONLY},
    "route": {"target", "time_format"},
    "evaluate": {"time", "time_format"},
    "calibrate": {"target", "time_format"},
    **{name: {"format", "device"} for name in ("inspect", "forget", "rename", "merge")},
    "extend": {"format"},
}
_FLAGS = ("--adapt", "--explain", "--novelty", "--fresh_reference", "--json", "--keep_open", "--mixed_ids")
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


class _Files(Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        """One name, or a list where the shell has expanded a pattern."""
        setattr(namespace, self.dest, values[0] if len(values) == 1 else values)


class _Options(ArgumentParser):
    def add_argument(self, *names: Any, **details: Any) -> Any:
        """A flag takes no value, where jsonargparse would want `--json true`."""
        if names[0] in _FLAGS:
            details = {"action": "store_true", "default": details["default"], "help": details["help"]}
        if names[0] in ("--domain_name", "--like"):
            details = {"type": str, "help": details["help"]}  # or `null` would be no name
        if names[0] in ("domain", "old", "new", "into", "--into"):
            names, details = ("--into",) if "into" in names[0] else names, {"type": str, "help": details["help"]}
            details |= {"required": True} if names[0] == "--into" else {}
        if names[0] in ("domains", "others"):
            details = {"type": str, "nargs": "+", "help": details["help"]}
        if names[0] == "data":
            details = {"action": _Files, "nargs": "+", "help": details["help"]}
        if names[0] in ("--delimiter", "--sheet", "--split", "--time_format"):
            details = {"type": str, "help": details["help"]}  # as YAML, | or 2024 would be no text
        if names[0] == "--data" and self.description == _summary(calibrate):
            names, details = ("data",), details | {"nargs": "?"}
        return super().add_argument(*names, **details)


def parser(named: Container[str] = _COMMANDS) -> ArgumentParser:
    """Only the `named` commands get their options, since reading docstrings slows every start."""
    description = "Continual learning on sequences by top-down domain inference."
    root = ArgumentParser(prog="tddi", description=description, version=version("tddi"))
    commands = root.add_subcommands(dest="command")
    for name, command in _COMMANDS.items():
        summary = _summary(command)
        options = _Options(description=summary)
        if name in named:
            _add_options(options, name)
        commands.add_subcommand(name, options, help=summary)
    return root


def _summary(command: Callable[..., None]) -> str:
    return (command.__doc__ or "").splitlines()[0]


def _add_options(options: ArgumentParser, name: str) -> None:
    options.add_argument("--config", action="config", help="A YAML file of these options.")
    groups = _groups(_COMMANDS[name])
    for group in groups.values():
        options.add_class_arguments(group, as_group=False, skip={*_SKIPPED.get(name, ())})
    options.add_function_arguments(_COMMANDS[name], as_group=False, as_positional=True, skip={*groups})


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Without `arguments` they are the process's, which is then tuned for that one command."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Importing torch makes many objects that stay. The collector would walk them again and again, and at exit.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    root = parser(arguments)
    parsed = root.parse_args(arguments)
    command = _COMMANDS[parsed.command]
    try:
        with _output():
            command(**_grouped(vars(root.instantiate(parsed)[parsed.command]), command))
    except (ImportError, OSError, RuntimeError, TypeError, ValueError) as error:
        sys.exit("tddi: error: " + "\n".join(map(printable, str(error).split("\n"))))
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def _output() -> Iterator[None]:
    """Stop quietly if the reader, such as `head`, has had enough, and leave nothing for Python to flush at exit."""
    try:
        with suppress(BrokenPipeError):
            yield
    finally:
        try:
            sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):
                raise


def _groups(command: Callable[..., None]) -> dict[str, Any]:
    return {name: kind for name, kind in get_type_hints(command).items() if is_dataclass(kind)}


def _grouped(options: dict[str, Any], command: Callable[..., None]) -> dict[str, Any]:
    own = {name: value for name, value in options.items() if name != "config"}
    for name, group in _groups(command).items():
        own[name] = group(**{field.name: own.pop(field.name) for field in fields(group) if field.name in own})
    return own
