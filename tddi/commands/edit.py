"""`tddi forget`, `tddi rename`, `tddi merge` and `tddi extend`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tddi.commands.folder import open_model, sole_writer, usual_columns
from tddi.commands.options import Opening

if TYPE_CHECKING:
    from tddi.core import Core


def forget(model: str, domains: list[str], opening: Opening) -> None:
    """Remove contexts from a model, with the labels and words that only they brought.

    Args:
        model: The model's folder.
        domains: The names of the contexts.
    """
    with _editing(model, opening.encoder) as edited:
        for domain in dict.fromkeys(domains):
            edited.forget(domain)


def rename(model: str, old: str, new: str, opening: Opening) -> None:
    """Give a context another name.

    Args:
        model: The model's folder.
        old: The context's name.
        new: A name that no other context has.
    """
    with _editing(model, opening.encoder) as edited:
        edited.rename(old, new)


def merge(model: str, domains: list[str], into: str, opening: Opening) -> None:
    """Make one context of several, without their data.

    Args:
        model: The model's folder.
        domains: The names of the contexts.
        into: The name of the merged context. If a context has it already, that one is merged too.
    """
    with _editing(model, opening.encoder) as edited:
        edited.merge(domains, into=into)


def extend(model: str, others: list[str], opening: Opening) -> None:
    """Take the contexts of other models into a model. Contexts of the same name merge.

    Args:
        model: The folder of the model that grows.
        others: The folders of the other models, which stay as they are.
    """
    if len({Path(folder).resolve() for folder in (model, *others)}) <= len(others):
        raise ValueError("a folder is named twice, so its data would count twice")
    with _editing(model, opening.encoder, opening.device) as edited:
        channels = usual_columns(Path(model)).channel_names
        for folder in map(Path, others):
            other, theirs = (
                open_model(folder, opening.encoder, device=opening.device),
                usual_columns(folder).channel_names,
            )
            if channels and theirs and [name.casefold() for name in channels] != [name.casefold() for name in theirs]:
                raise ValueError(f"{folder} reads the channels {theirs}, but {model} reads {channels}")
            try:
                edited.extend(other)
            except ValueError as error:
                raise ValueError(f"{model} cannot take in {folder}: {error}") from error


@contextmanager
def _editing(model: str, encoder: str | None, device: str = "cpu") -> Iterator[Core]:
    """The model, which is saved only if all its edits succeed."""
    folder = Path(model)
    with sole_writer(folder):
        edited = open_model(folder, encoder, device=device)
        yield edited
        edited.save(folder)
    print(f"Contexts in {folder}: {edited.contexts}.")
