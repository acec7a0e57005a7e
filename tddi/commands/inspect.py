"""`tddi inspect`."""

from collections.abc import Iterator
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any

from tddi.commands.folder import open_model, usual_columns
from tddi.commands.options import Opening
from tddi.studies.summary import as_text, printable

_SIZES = ("steps", "parameters", "bytes")


def inspect(model: str, opening: Opening, json: bool = False) -> None:
    """Show a model's contexts, sizes and settings.

    Args:
        model: The model's folder.
        json: Write one JSON object instead of tables.
    """
    description = open_model(Path(model), opening.encoder, device="cpu").describe()
    description["columns"] = {name: value for name, value in asdict(usual_columns(Path(model))).items() if value}
    if json:
        print(dumps(description, indent=2))
        return
    contexts = description.pop("contexts")
    sizes = [[printable(context["name"]), *(f"{context[size]:,}" for size in _SIZES)] for context in contexts]
    print(as_text([["context", *_SIZES], *sizes]), as_text(list(_facts(description))), sep="\n\n")


def _facts(description: dict[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for name, value in description.items():
        if isinstance(value, dict):
            yield from _facts(value, "" if name == "settings" else f"{prefix}{name}.")
        elif value not in (None, []):
            yield [prefix + name, printable(value)]
