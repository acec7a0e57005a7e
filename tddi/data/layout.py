"""Which columns of a file hold what, and what comes out of them. Nothing here imports torch or NumPy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from tddi.settings import check_count

TimeFormat = Literal["dmy", "mdy", "ymd", "seconds", "milliseconds", "spreadsheet"]


@dataclass(frozen=True)
class Columns:
    """Which columns of a file hold what. Names match in any letter case.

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
        time_format: How to read times that are ambiguous, such as 01/02/2024 or 45293.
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
    time_format: TimeFormat | None = None

    def __post_init__(self) -> None:
        if self.channels and self.input:
            raise ValueError("give --input for a file with a sequence a row, or --channels for a step a row, not both")
        if len(set(self.channel_names)) < len(self.channel_names):
            raise ValueError(f"--channels names a column twice: {self.channels!r}")
        if self.run_length is not None:
            check_count("run_length", self.run_length)

    @property
    def channel_names(self) -> list[str]:
        return [name.strip() for name in self.channels.split(",")] if self.channels else []


@dataclass(frozen=True, eq=False)
class Rows:
    """Sequences in file order. Each other list has an item for each of them, or is None if the file lacks it.

    Attributes:
        inputs: Strings, lists of tokens, lists of ids, or float32 arrays `[steps, features]`.
        places: Where each sequence starts in its file, such as "line 7".
    """

    inputs: list[Any]
    targets: list[Any] | None = None
    domains: list[str] | None = None
    times: list[Any] | None = None
    ids: list[Any] | None = None
    places: list[str] | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def place(self, index: int) -> str:
        return self.places[index] if self.places else f"row {index + 1}"

    def select(self, indices: Iterable[int]) -> "Rows":
        chosen = list(indices)
        lists: list[Any] = [None if items is None else [items[row] for row in chosen] for items in vars(self).values()]
        return Rows(*lists)
