"""Which columns of a file hold what, and what comes out of them. Nothing here imports torch or NumPy."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tddi.settings import check_count

TIME_FORMATS = ("dmy", "mdy", "ymd", "seconds", "milliseconds", "spreadsheet")


@dataclass(frozen=True)
class Columns:
    """Which columns of a file hold what, and how it is written. Names match in any letter case.

    Args:
        input: The column of sequences. By default text, tokens or features, or else the only text column.
        target: The column to predict. By default target, if there is one; '' for none.
        domain: The column of domain names. By default domain, if there is one; '' for none.
        time: A column of dates or of seconds.
        id: A column that names each sequence. With channels, the rows of one id are one sequence.
        channels: For a file with one row per step: its columns of numbers, in order, such as x,y,z.
        run_length: With channels, cut the rows into sequences of this many steps.
        mixed_ids: With channels, the rows of different ids alternate.
        decimal: The decimal mark. By default a point, or between semicolons whichever the file uses.
        time_format: How to read times that are ambiguous, such as 01/02/2024 or 45293: dmy, mdy, ymd, seconds,
            milliseconds, spreadsheet, or a pattern of strptime.
        encoding: That of a text file. By default UTF-8, UTF-16 or Windows-1252, whichever it is.
        delimiter: What separates the cells of a CSV file. By default the one in its header.
        sheet: The sheet of a workbook that has several.
        hub_config: The configuration of a Hub data set.
        split: The split of a Hub data set or of a folder. By default train.
    """

    input: str | None = None
    target: str | None = None
    domain: str | None = None
    time: str | None = None
    id: str | None = None
    channels: str | None = None
    run_length: int | None = None
    mixed_ids: bool | None = None
    decimal: Literal[".", ","] | None = None
    time_format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    hub_config: str | None = None
    split: str | None = None

    def __post_init__(self) -> None:
        if self.channels and self.input:
            raise ValueError("give --input for a file with a sequence a row, or --channels for a step a row, not both")
        if len(set(self.channel_names)) < len(self.channel_names):
            raise ValueError(f"--channels names a column twice: {self.channels!r}")
        if self.run_length is not None:
            check_count("run_length", self.run_length)
        if self.time_format not in (None, *TIME_FORMATS) and "%" not in str(self.time_format):
            raise ValueError(f"--time_format must be one of {', '.join(TIME_FORMATS)}, or a pattern such as %Y%m")
        if self.delimiter not in (None, "\\t") and (len(str(self.delimiter).encode()) != 1 or self.delimiter in '"\n'):
            raise ValueError(f"--delimiter must be one ASCII character, or \\t for a tab, but is {self.delimiter!r}")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is not the name of a text encoding") from None

    @property
    def channel_names(self) -> list[str]:
        return [name.strip() for name in self.channels.split(",")] if self.channels else []


@dataclass(frozen=True, eq=False)
class Rows:
    """Sequences in file order. Each other list has an item for each of them, or is None if the file lacks it.

    Attributes:
        inputs: Strings, lists of tokens, lists of ids, or float32 arrays `[steps, features]`.
        units, numbers: Where each sequence starts, such as "line" and 7.
    """

    inputs: list[Any]
    targets: list[Any] | None = None
    domains: list[str] | None = None
    times: list[Any] | None = None
    ids: list[Any] | None = None
    units: list[str] | None = None
    numbers: list[int] | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def place(self, index: int) -> str:
        return f"{self.units[index]} {self.numbers[index]}" if self.units and self.numbers else f"row {index + 1}"

    def select(self, indices: Iterable[int]) -> "Rows":
        chosen = list(indices)
        lists: list[Any] = [None if items is None else [items[row] for row in chosen] for items in vars(self).values()]
        return Rows(*lists)


def is_table(source: Any) -> bool:
    """Whether it is a pandas `DataFrame`, an Arrow table, or a `Dataset` or an `IterableDataset` of `datasets`."""
    return hasattr(source, "columns") or hasattr(source, "column_names")


def is_source(source: Any) -> bool:
    """Whether it has rows and columns, and is not a collection of sequences. A list of strings is one of those."""
    paths = source if isinstance(source, list | tuple) and source else [source]
    return isinstance(source, str) or is_table(source) or all(isinstance(path, PathLike) for path in paths)


def as_source(names: str | list[str]) -> Any:
    """What a command was given, in a form that cannot be taken for texts."""
    return names if isinstance(names, str) else list(map(Path, names))


def name_of(source: Any) -> str:
    """What an error calls it."""
    if isinstance(source, list | tuple):
        return ", ".join(map(str, source[:3])) + ", ..." * (len(source) > 3)
    return "data" if is_table(source) else str(source)
