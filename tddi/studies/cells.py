"""The result files of a sweep's cells."""

import hashlib
import inspect
import json
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from tddi.data.corpus import Corpus
from tddi.files import write_atomically
from tddi.studies.run import Results, own_parts, versions
from tddi.studies.settings import ExperimentSettings

# These only hand out cells or show results, so changing them keeps finished cells.
_PRESENTATION = {"__init__", "cli", "page", "report", "summary", "sweep", "sweep_report", "trends", "workers"}


@cache
def code_digest() -> str:
    """A hash of the code that computes results."""
    paths = sorted(path for path in Path(__file__).parents[1].rglob("*.py") if path.stem not in _PRESENTATION)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


class CellFiles:
    """A file per finished cell, named by a hash of its settings, the data, the code and its libraries."""

    def __init__(self, folder: Path, corpus: Corpus, device: str) -> None:
        self.folder = folder
        self.common = hashlib.sha256(json.dumps([code_digest(), versions(), corpus.name, device]).encode())
        for array in (corpus.sentences.values, corpus.sentences.lengths, corpus.recipes):
            self.common.update(array.tobytes())
        folder.mkdir(parents=True, exist_ok=True)

    def read(self, cell: ExperimentSettings) -> Results | None:
        path = self._path(cell)
        return json.loads(path.read_bytes()) if path.exists() else None

    def write(self, cell: ExperimentSettings, results: Results) -> None:
        write_atomically(self._path(cell), json.dumps(results).encode())

    def _path(self, cell: ExperimentSettings) -> Path:
        digest = self.common.copy()
        digest.update(json.dumps(asdict(replace(cell, data=None))).encode())
        for part in own_parts(cell).values():
            if source := getattr(inspect.getmodule(part), "__file__", None):
                digest.update(Path(source).read_bytes())
        return self.folder / f"{cell.preset}-{cell.shift}-w{cell.width}-s{cell.seed}-{digest.hexdigest()[:16]}.json"
