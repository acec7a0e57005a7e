"""A report, and the forms that it takes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter

from tddi.files import write_atomically
from tddi.studies.page import Section, inline, page
from tddi.studies.reporting.text import Table, as_latex, as_text, printable

Results = dict[str, Any]
Curves = dict[str, dict[int, float]]  # by measure, and then by stage

_DETAILS = ("settings", "method_settings", "data", "timings", "versions", "hardware")
# The first line of a file tells an earlier report's from the user's own.
_MARKS = {".svg": b"<!-- Written by tddi -->\n", ".tex": b"% Written by tddi. It needs \\usepackage{booktabs}.\n"}


@dataclass(frozen=True)
class Part:
    """A section of a report. The tables and notes of a `main` one go to the terminal too."""

    title: str
    text: str
    tables: Sequence[Table] = ()
    draw: Callable[[], Figure] | None = None
    notes: Sequence[str] = ()
    main: bool = False


@dataclass(frozen=True)
class Report:
    title: str
    headline: str
    results: Results
    parts: list[Part]
    runs: dict[str, Curves]

    def summary(self) -> str:
        blocks = [printable(self.headline)]
        for part in (part for part in self.parts if part.main):
            blocks += [as_text([list(map(printable, row)) for row in table]) for table in part.tables]
            blocks.append("\n".join(map(printable, part.notes)))
        return "\n\n".join(filter(None, blocks))

    def write(self, folder: Path) -> None:
        sections = []
        files: dict[Path, str] = {}
        for part in self.parts:
            figure, name = inline(part.draw()) if part.draw else "", _file_name(part.title)
            sections.append(Section(part.title, part.text, figure, part.tables, part.notes))
            files |= {folder / f"figures/{name}.svg": str(figure)} if figure else {}
            for number, table in enumerate(part.tables, 1):
                files[folder / f"tables/{name}{f'-{number}' if number > 1 else ''}.tex"] = as_latex(table)
        details = {key: self.results[key] for key in _DETAILS if key in self.results}
        html = page(self.title, self.headline, self.results["data"]["synthetic"], sections, details)
        for path, text in (files | {folder / "report.html": html}).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _MARKS.get(path.suffix, b"") + text.encode())
        for path in {*folder.glob("figures/*.svg"), *folder.glob("tables/*.tex")}.difference(files):
            if path.is_file() and path.read_bytes().startswith(_MARKS[path.suffix]):
                path.unlink()
        for path in folder.glob("tensorboard/stages/*/events.out.tfevents.*"):
            path.unlink()
        for run, curves in self.runs.items():
            with SummaryWriter(str(folder / "tensorboard/stages" / _file_name(run))) as board:
                for measure, curve in curves.items():
                    for stage, value in curve.items():
                        board.add_scalar(f"by_stage/{measure}", value, stage)


def by_stage(measure: str, matrix: Any, stages: Sequence[int] = (), arrivals: Any = None) -> Curves:
    """The mean of `matrix` (`[stages, domains]`) on the domains that have arrived, and their fall from their best."""
    scores, stages = np.array(matrix, float), stages or range(1, len(matrix) + 1)
    learned = np.array(stages)[:, None] >= (np.arange(scores.shape[1]) + 1 if arrivals is None else arrivals)
    curves = {measure: {stage: scores[row, learned[row]].mean() for row, stage in enumerate(stages)}}
    if measure != "routing_error":
        merit = -scores if measure == "mae" else scores
        drops = np.maximum.accumulate(np.where(learned, merit, -np.inf))[:-1] - merit[1:]
        curves["forgetting"] = {stage: drops[row, learned[row]].mean() for row, stage in enumerate(stages[1:])}
    return {name: {at: float(y) for at, y in curve.items() if np.isfinite(y)} for name, curve in curves.items()}


def _file_name(title: str) -> str:
    return re.sub(r"[^\w+]+", "-", title.lower()).strip("-")
