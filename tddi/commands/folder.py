"""A model folder as the commands use it: the model, and the options that it was made with."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tddi.files import write_atomically
from tddi.io.errors import blaming
from tddi.io.layout import Columns, Rows, name_of

if TYPE_CHECKING:
    from tddi.model import TDDI
    from tddi.router import DomainRouter

COLUMNS_FILE = "columns.json"
ENCODER_FILE = "encoder.txt"
_REMEMBERED = ("input", "target", "domain", "id", "channels", "run_length")
# In COLUMNS_FILE: the revision of the model that was there before the columns were given.
_AFTER = "after_revision"
# What a first save leaves behind if it is killed.
_UNFINISHED = re.compile(r"\.tddi\.lock(\.held)?|tensors-[0-9a-f]{16}\.safetensors|\..*\.\d+\.partial")
_DAMAGED = "damaged; delete it, and give the columns as options"
_POSITION = re.compile(r"\b(input|target|time)s\[(\d+)\]")
_AS_OPTIONS = {
    "task='classes'": "--task classes",
    "task='regression'": "--task regression",
    "kind='vectors'": "--kind vectors",
    "kind='tokens'": "--kind tokens",
    "channels_first=True": "--channels_first true",
    "channels_first=False": "--channels_first false",
    "without times=, window": "without --time, --window",
    "with times, window must be a timedelta or": "with --time, --window must be",
    "divide milliseconds by 1000": "give --time_format milliseconds if it counts those",
}


def open_model(folder: Path, encoder: str | None, **options: Any) -> TDDI | DomainRouter:
    from tddi.router import load

    # Another encoder of the same width would load, and route nonsense. The stored name is only compared.
    path = folder / ENCODER_FILE
    if path.is_file() and (name := path.read_text("utf-8").strip()) != encoder:
        raise ValueError(f"{folder} needs --encoder {name!r}; if that encoder has moved, edit {path}")
    return load(folder, encoder=encoder, **options)


def holds_model(folder: Path) -> bool:
    """False if a new model can go there. Anything else is refused."""
    from tddi.persistence.folder import LOCK, MANIFEST

    if (folder / MANIFEST).is_file():
        return True
    if not folder.exists():
        return False
    if folder.is_dir():
        names = {path.name for path in folder.iterdir()}
        if LOCK in names:
            names -= {COLUMNS_FILE, ENCODER_FILE}
        if all(map(_UNFINISHED.fullmatch, names)):
            return False
    raise FileExistsError(f"{folder} exists and is not a saved model; name a new or an empty folder")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait for other writers. The lock lies beside the folder, so that a failure leaves no folder behind."""
    from tddi.persistence.lock import locked

    target = folder.resolve()
    with locked(target.with_name(f".{target.name}.tddi.lock")):
        yield


def usual_columns(folder: Path) -> Columns:
    """The columns that the folder's model remembers, but not those written for a model that was never saved."""
    from tddi.persistence.folder import revision

    path = folder / COLUMNS_FILE
    if not path.exists() or (current := revision(folder)) is None:
        return Columns()
    with blaming(path):
        try:
            stored = {**json.loads(path.read_bytes())}
        except (TypeError, ValueError) as error:
            raise ValueError(_DAMAGED) from error
        if stored.pop(_AFTER, None) == current:
            return Columns()
        if not all(name in _REMEMBERED and (name == "run_length" or isinstance(stored[name], str)) for name in stored):
            raise ValueError(_DAMAGED)
        return Columns(**stored)


def save_model(model: TDDI | DomainRouter, folder: Path, columns: Columns, encoder: str | None) -> None:
    """Save a model with the first columns that were given; later ones apply to their own file only.

    The options are written first, and come into force only when the model is switched, so no crash parts them.
    """
    from tddi.persistence.folder import LOCK, revision

    folder.mkdir(exist_ok=True)
    if not os.path.lexists(folder / LOCK):
        (folder / LOCK).touch()  # marks what follows as ours, should the model never come
    if usual_columns(folder) == Columns():
        given = asdict(columns if columns.channels else replace(columns, id=None))
        remembered = {name: given[name] for name in _REMEMBERED if given[name]}
        if remembered and (before := revision(folder)):
            remembered[_AFTER] = before
        _write_or_remove(folder / COLUMNS_FILE, json.dumps(remembered, indent=1) if remembered else None)
    _write_or_remove(folder / ENCODER_FILE, encoder)
    model.save(folder)


def _write_or_remove(path: Path, text: str | None) -> None:
    if text:
        write_atomically(path, text.encode())
    else:
        path.unlink(missing_ok=True)


@contextmanager
def naming_places(source: Any, rows: Rows) -> Iterator[None]:
    """Reword the model's `inputs[3]` as the line of the file, and its arguments as options."""
    try:
        yield
    except (TypeError, ValueError) as error:
        cause = _POSITION.sub(lambda match: f"the {match[1]} at {rows.place(int(match[2]))}", str(error))
        for argument, option in _AS_OPTIONS.items():
            cause = cause.replace(argument, option)
        raise ValueError(f"{name_of(source)}: {cause}") from error


def fixed_targets(description: dict[str, Any]) -> tuple[str | None, bool | None]:
    """A model's task, and whether it has a target per step, as far as they are settled."""
    if not description["targets"]:
        return description["settings"]["task"], None
    task, unit = description["targets"].split(" per ")
    return task, unit == "step"
