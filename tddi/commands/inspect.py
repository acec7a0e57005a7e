"""`tddi inspect`."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any

from tddi.commands.folder import open_model, usual_columns
from tddi.commands.options import Opening
from tddi.studies.reporting.text import as_text, in_words, printable

_SIZES = ("steps", "parameters", "bytes")


def inspect(model: str, opening: Opening, json: bool = False) -> None:
    """Show a model's contexts, sizes and settings.

    Args:
        model: The model's folder.
        json: Write one JSON object instead of tables.
    """
    description = open_model(Path(model), opening.encoder, device="cpu").describe()
    columns = usual_columns(Path(model))
    description["columns"] = {name: value for name, value in asdict(columns).items() if value}
    if json:
        print(dumps(description, indent=2))
        return
    maps, contexts = "\n".join(maps_in_words(description, columns.channel_names)), description.pop("contexts")
    sizes = [[printable(context["name"]), *(f"{context[size]:,}" for size in _SIZES)] for context in contexts]
    print(
        as_text([["context", *_SIZES], *sizes]), *filter(None, [maps]), as_text(list(_facts(description))), sep="\n\n"
    )


def maps_in_words(description: dict[str, Any], channels: list[str]) -> Iterator[str]:
    """A line for each context that began without targets. Channels get the names of their columns."""
    names = {f"channel {number}": name for number, name in enumerate(channels, 1)}
    for context in description["contexts"]:
        if context["adaptation"] and (words := in_words(context["adaptation"])):
            named = re.sub(r"channel \d+", lambda match: names.get(match[0], match[0]), words)
            yield printable(f"{context['name']}: {named}")


def _facts(description: dict[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for name, value in description.items():
        if isinstance(value, dict):
            yield from _facts(value, "" if name == "settings" else f"{prefix}{name}.")
        elif value not in (None, []):
            yield [prefix + name, printable(value)]
