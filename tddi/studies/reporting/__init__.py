"""Everything that people read of a study, made from its results."""

from importlib import import_module
from pathlib import Path
from typing import Any, Literal

StudyKind = Literal["experiment", "sweep", "compare"]


def write_report(kind: StudyKind, results: dict[str, Any], folder: str | Path) -> None:
    """Write `report.html`, `figures/*.svg`, `tables/*.tex` and the curves in `tensorboard/stages/`."""
    _report(kind, results).write(Path(folder))


def summary_text(kind: StudyKind, results: dict[str, Any]) -> str:
    """The report's headline and main tables, for a terminal."""
    return _report(kind, results).summary()


def _report(kind: StudyKind, results: dict[str, Any]) -> Any:
    # Imported late, since every command imports `text`, and Matplotlib and TensorBoard would slow its start.
    return import_module(f"{__name__}.{kind}").report(results)
