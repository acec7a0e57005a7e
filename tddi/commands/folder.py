"""A model folder as the commands use it: the model, and the options that it was made with."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tddi.data.errors import blaming
from tddi.data.layout import Columns, Rows
from tddi.files import write_atomically

if TYPE_CHECKING:
    from tddi.model import TDDI
    from tddi.router import DomainRouter

COLUMNS_FILE = "columns.json"
ENCODER_FILE = "encoder.txt"
_REMEMBERED = ("input", "target", "domain", "id", "channels", "run_length")
# What a first save leaves behind if it is killed.
_UNFINISHED = re.compile(r"\.tddi\.lock|tensors-[0-9a-f]{16}\.safetensors|\..*\.\d+\.partial")
_POSITION = re.compile(r"\b(input|target|time)s\[(\d+)\]")
_TASK_ARGUMENT = re.compile(r"task='(\w+)'")


def open_model(folder: Path, encoder: str | None, **options: Any) -> TDDI | DomainRouter:
    from tddi.router import load

    # Another encoder of the same width would load, and route nonsense. The stored name is only compared.
    path = folder / ENCODER_FILE
    if path.is_file() and (name := path.read_text("utf-8").strip()) != encoder:
        raise ValueError(f"{folder} needs --encoder {name!r}; if that encoder has moved, edit {path}")
    return load(folder, encoder=encoder, **options)


def holds_model(folder: Path) -> bool:
    """False if a new model can go there. Anything else is refused."""
    from tddi.storage import MANIFEST

    if (folder / MANIFEST).is_file():
        return True
    if not folder.exists():
        return False
    if folder.is_dir():
        names = {path.name for path in folder.iterdir()}
        if all(map(_UNFINISHED.fullmatch, names)):
            return False
    raise FileExistsError(f"{folder} exists and is not a saved model; name a new or an empty folder")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait for other writers. The lock lies beside the folder, so that a failure leaves no folder behind."""
    from filelock import FileLock

    target = folder.resolve()
    with FileLock(target.with_name(f".{target.name}.tddi.lock")):
        yield


def usual_columns(folder: Path) -> Columns:
    path = folder / COLUMNS_FILE
    if not path.exists():
        return Columns()
    with blaming(path):
        stored = json.loads(path.read_bytes())
        if not isinstance(stored, dict) or not all(
            name in _REMEMBERED and (name == "run_length" or isinstance(value, str)) for name, value in stored.items()
        ):
            raise ValueError("damaged; delete it, and give the columns as options")
        return Columns(**stored)


def remember(folder: Path, columns: Columns, encoder: str | None) -> None:
    """Keep the first options that were given; later ones apply to their own file only."""
    given = asdict(columns if columns.channels else replace(columns, id=None))
    remembered = {name: given[name] for name in _REMEMBERED if given[name]}
    if remembered and not (folder / COLUMNS_FILE).exists():
        write_atomically(folder / COLUMNS_FILE, json.dumps(remembered, indent=1).encode())
    if encoder:
        write_atomically(folder / ENCODER_FILE, encoder.encode())


@contextmanager
def naming_places(source: str, rows: Rows) -> Iterator[None]:
    """Reword the model's `inputs[3]` as the line of the file, and its `task=` as the option."""
    try:
        yield
    except (TypeError, ValueError) as error:
        cause = _POSITION.sub(lambda match: f"the {match[1]} at {rows.place(int(match[2]))}", str(error))
        raise ValueError(f"{source}: " + _TASK_ARGUMENT.sub(r"--task \1", cause)) from error


def fixed_targets(description: dict[str, Any]) -> tuple[str | None, bool | None]:
    """A model's task, and whether it has a target per step, as far as they are settled."""
    if not description["targets"]:
        return description["settings"]["task"], None
    task, unit = description["targets"].split(" per ")
    return task, unit == "step"
