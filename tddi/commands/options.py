"""Options that several commands take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Opening:
    """How to open the data and the model.

    Args:
        format: The data's, such as csv or jsonl.gz. By default its suffix. In a folder, only such files are read.
        encoder: The name of a Hugging Face encoder. A model that was made with one needs it in every command.
        device: auto, cpu, cuda or cuda:N.
    """

    format: str | None = None
    encoder: str | None = None
    device: str = "auto"


@dataclass(frozen=True)
class Running:
    """Where the tasks of a study run.

    Args:
        workers: Local processes, of one thread each. By default one a core.
        scheduler: The address of a Dask scheduler to run on instead.
        device: auto, cpu, cuda or cuda:N.
    """

    workers: int | None = None
    scheduler: str | None = None
    device: str = "auto"
