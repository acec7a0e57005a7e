"""The `tddi` command. Commands import what they need when they run, so that `--help` is quick."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_type_hints

from jsonargparse import ArgumentParser

from tddi.studies.settings import ExperimentSettings, SweepSettings


def run_experiment(
    settings: ExperimentSettings, out: str | None = None, device: str = "auto", devices: int = 1
) -> None:
    """Learn permuted domains of recipes one after another; measure routing, accuracy and forgetting.

    Args:
        out: The folder for results.json, report.html, model/ and tensorboard/. By default a new one in runs/.
        device: auto, cpu, cuda or cuda:N.
        devices: How many devices pretrain together: GPUs, or processes on the CPU.
    """
    from tddi.studies import summary
    from tddi.studies.experiment import experiment

    folder = Path(out or f"runs/experiment-{datetime.now():%Y%m%d-%H%M%S}")
    results = experiment(out=folder, device=device, devices=devices, verbose=sys.stderr.isatty(), **asdict(settings))
    tables = map(summary.as_text, summary.tables(results))
    print(summary.headline(results), *tables, f"Report: {folder / 'report.html'}", sep="\n\n")


def run_sweep(
    settings: SweepSettings,
    out: str = "runs/sweep",
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
) -> None:
    """Run the experiment over widths and seeds: does a wider model forget less?

    Args:
        out: The folder for results.csv, report.html and tensorboard/. Cells finished there are not run again.
        workers: Local processes, of one thread each. By default one a core.
        scheduler: The address of a Dask scheduler to run on instead.
        device: auto, cpu, cuda or cuda:N.
    """
    from tddi.studies.sweep import sweep
    from tddi.studies.sweep_report import sweep_text

    verbose = sys.stderr.isatty()
    results = sweep(out=out, workers=workers, scheduler=scheduler, device=device, verbose=verbose, **asdict(settings))
    print(sweep_text(results), f"Report: {Path(out, 'report.html')}", sep="\n\n")
    if failures := results["failures"]:
        lines = [", ".join(f"{name} {value}" for name, value in failure.items()) for failure in failures]
        raise RuntimeError("\n  ".join([f"{len(failures)} cells failed; the same command tries them again", *lines]))


# The fields of a command's `settings` are options beside its other arguments.
_COMMANDS: dict[str, Callable[..., None]] = {"experiment": run_experiment, "sweep": run_sweep}


def parser() -> ArgumentParser:
    description = "Continual learning on sequences by top-down domain inference."
    root = ArgumentParser(prog="tddi", description=description, version=version("tddi"))
    commands = root.add_subcommands(dest="command")
    for name, command in _COMMANDS.items():
        summary = (command.__doc__ or "").splitlines()[0]
        options = ArgumentParser(description=summary)
        options.add_argument("--config", action="config", help="A YAML file of these options.")
        options.add_class_arguments(get_type_hints(command)["settings"], as_group=False)
        options.add_function_arguments(command, as_group=False, skip={"settings"})
        commands.add_subcommand(name, options, help=summary)
    return root


def main(arguments: Sequence[str] | None = None) -> None:
    root = parser()
    parsed = root.parse_args(arguments)
    command = _COMMANDS[parsed.command]
    try:
        command(**_grouped(vars(root.instantiate(parsed)[parsed.command]), get_type_hints(command)["settings"]))
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        sys.exit(f"tddi: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _grouped(options: dict[str, Any], settings: Any) -> dict[str, Any]:
    own = {name: value for name, value in options.items() if name != "config"}
    return {"settings": settings(**{field.name: own.pop(field.name) for field in fields(settings)}), **own}
