"""Which columns of a file hold what. Nothing here imports torch, so that `--help` is quick."""

from dataclasses import dataclass

from tddi.settings import check_count


@dataclass(frozen=True)
class Columns:
    """Which columns of a file hold what. Names match in any letter case.

    Args:
        input: The column of sequences. By default text, tokens or features, or else the only text column.
        target: The column to predict. By default target, if there is one.
        domain: The column of domain names. By default domain, if there is one.
        time: A column of dates or of seconds.
        id: A column that names each sequence. With channels, neighbouring rows with one id are one sequence.
        channels: For a file with one row per step: its columns of numbers, in order, such as x,y,z.
        run_length: With channels, cut the rows into sequences of this many steps.
    """

    input: str | None = None
    target: str | None = None
    domain: str | None = None
    time: str | None = None
    id: str | None = None
    channels: str | None = None
    run_length: int | None = None

    def __post_init__(self) -> None:
        if self.channels is not None and self.input is not None:
            raise ValueError("give input for a file with a sequence a row, or channels for a step a row, not both")
        if self.run_length is not None:
            check_count("run_length", self.run_length)

    @property
    def channel_names(self) -> list[str]:
        return [] if self.channels is None else [name.strip() for name in self.channels.split(",")]
