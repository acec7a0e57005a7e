"""The result files of a study's cells."""

import hashlib
import inspect
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tddi.files import write_atomically
from tddi.studies.recipe_study import Results, versions

# These only hand out cells or show results, so changing them keeps finished cells.
_PRESENTATION = {"__init__", "cli", "page", "report", "summary", "sweep", "sweep_report", "trends", "workers"}


@cache
def code_digest() -> str:
    """A hash of the code that computes results."""
    paths = sorted(path for path in Path(__file__).parents[1].rglob("*.py") if path.stem not in _PRESENTATION)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


@dataclass(frozen=True)
class CellFile:
    """Where a finished cell is kept; without a path, nowhere."""

    path: Path | None

    def read(self) -> Results | None:
        return json.loads(self.path.read_bytes()) if self.path and self.path.exists() else None

    def write(self, results: Results) -> None:
        if self.path:
            write_atomically(self.path, json.dumps(results).encode())


class CellFiles:
    """A file in `out` per finished cell, named by a hash of its settings, the data, the code and its libraries."""

    def __init__(self, out: str | Path | None, name: str, data: Iterable[np.ndarray], device: str) -> None:
        self.folder = None if out is None else Path(out, "cells")
        self.common = hashlib.sha256(json.dumps([code_digest(), versions(), name, device]).encode())
        for array in data:
            self.common.update(array.tobytes())
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)

    def of(self, title: str, settings: Any, own_code: Iterable[Any] = ()) -> CellFile:
        """`own_code` is a user's classes and functions, whose files count too."""
        digest = self.common.copy()
        digest.update(json.dumps(settings).encode())
        for part in own_code:
            if source := getattr(inspect.getmodule(part), "__file__", None):
                digest.update(Path(source).read_bytes())
        return CellFile(self.folder and self.folder / f"{title}-{digest.hexdigest()[:16]}.json")
