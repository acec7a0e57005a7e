"""Settle which of a file's columns play which role."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from tddi.io.batch import Batch
from tddi.io.errors import listed
from tddi.io.layout import Columns

USUAL_INPUTS = ("text", "tokens", "features")
# Two letters in a row, which numbers and ISO dates lack.
_WORD = re.compile(r"[^\W\d_]{2}")
_MOST_WORDS_IN_A_NAME = 2


@dataclass(frozen=True)
class Roles:
    """Columns as the file spells them. There is an `input`, or there are `channels`."""

    input: str | None
    channels: list[str]
    target: str | None
    domain: str | None
    time: str | None
    id: str | None
    run_length: int | None


def expected_names(given: Columns, usual: Columns) -> list[str]:
    """Names that a header may hold, and a title does not."""
    named = [name for own in (given, usual) for name in (own.input, own.domain, own.id, *own.channel_names) if name]
    return [name.casefold() for name in (*USUAL_INPUTS, "instructions", "directions", "domain", *named)]


def find_column(names: Collection[str], name: str, option: str = "column") -> str | None:
    """The column called `name`, whatever its letter case and outer spaces, or None.

    >>> find_column(["Text", "Domain"], "domain")
    'Domain'
    """
    matches = [own for own in names if own.strip().casefold() == name.strip().casefold()]
    if len(matches) > 1:
        raise ValueError(f"{listed(matches)} could each be {name!r}; give the exact name with --{option}")
    return matches[0] if matches else None


def named_column(names: Collection[str], name: str, option: str = "column") -> str:
    """The column that the user named with `--option`."""
    found = name if name in names else find_column(names, name, option)
    if found is None:
        other = ", or learn the whole file as one domain with --domain_name" if option == "domain" else ""
        raise ValueError(f"no column {name!r}; choose one of {listed(names)} with --{option}{other}")
    return found


def find_roles(batch: Batch, given: Columns, usual: Columns) -> Roles:
    """What is `given` must be in the file. What is `usual` for a model applies if the file has it."""
    names = list(batch.columns)

    def column(option: str, *defaults: str | None) -> str | None:
        if (name := getattr(given, option)) is not None:
            return named_column(names, name, option) if name else None
        return next(filter(None, (find_column(names, name, option) for name in defaults if name)), None)

    channels = [named_column(names, name, "channels") for name in _channels(names, given, usual)]
    source = None if channels else column("input", usual.input, *USUAL_INPUTS)
    # A column that has one role does not take another by its name.
    taken = {name.casefold() for name in (source or "", *channels)}
    target = column("target", usual.target, *{"target"} - taken - {(given.domain or usual.domain or "").casefold()})
    domain = column("domain", usual.domain, *{"domain"} - taken)
    run_length = given.run_length or usual.run_length
    roles = Roles(None, channels, target, domain, column("time"), column("id", usual.id if channels else None), None)
    if not channels:
        if given.run_length or given.mixed_ids:
            raise ValueError("--run_length and --mixed_ids need --channels, the columns of numbers")
        return replace(roles, input=source or _only_text_column(batch, roles))
    if roles.id or run_length:
        return replace(roles, run_length=run_length)
    if usual.id:
        raise ValueError(f"no column {usual.id!r}, which grouped the model's rows; give --id or --run_length")
    return replace(roles, run_length=1)


def _channels(names: list[str], given: Columns, usual: Columns) -> list[str]:
    """A model reads channels by position, so those that it knows keep their places."""
    if not given.channels:
        applies = not given.input and any(find_column(names, name, "channels") for name in usual.channel_names)
        return usual.channel_names if applies else []
    asked, known = ([name.casefold() for name in columns.channel_names] for columns in (given, usual))
    if sorted(asked) == sorted(known):
        return usual.channel_names
    if any(name in known and known.index(name) != place for place, name in enumerate(asked)):
        raise ValueError(f"the model's channels are {listed(usual.channel_names)}; give --channels in that order")
    return given.channel_names


def _only_text_column(batch: Batch, roles: Roles) -> str:
    """Judged by the first row, so that the choice does not depend on where a batch ends."""
    free = [name for name in batch.columns if name not in (roles.target, roles.domain, roles.time, roles.id)]
    candidates = [name for name in free if len(free) == 1 or _may_be_text(*batch.cells(name, 1))]
    if len(candidates) != 1:
        raise ValueError(
            f"cannot tell which column holds the input; choose one of {listed(batch.columns)} with --input, "
            "or columns of numbers with --channels"
        )
    if len(batch.columns) == 1 and batch.delimiter and len(candidates[0].split()) > _MOST_WORDS_IN_A_NAME:
        raise ValueError(
            f"the header {candidates[0]!r} looks like data; add a first line `text`, or name the column with --input"
        )
    return candidates[0]


def _may_be_text(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell or cell.startswith("[") or bool(_WORD.search(cell))
    return isinstance(cell, list | np.ndarray | None)
