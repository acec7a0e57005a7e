"""Read data sets from the Hugging Face Hub."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tddi.io.errors import listed

if TYPE_CHECKING:
    from datasets import Dataset

_HUB_PREFIX = "hf://datasets/"
_OWNER_AND_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]+$")


def is_hub_name(source: str) -> bool:
    """Whether `source` is an `owner/name` that does not look like a path, mistyped or not."""
    if source.startswith(_HUB_PREFIX):
        return True
    if not _OWNER_AND_NAME.fullmatch(source):
        return False
    return not (_FILE_SUFFIX.search(source) or Path(source).parent.exists())


def read_from_hub(name: str, config: str | None, split: str | None) -> Dataset:
    """One split of a data set; by default `train`, or the only one."""
    import datasets

    try:
        with _quiet():
            # With the prefix, a local folder of the same name is not read in its place.
            loaded = datasets.load_dataset(_HUB_PREFIX + name.removeprefix(_HUB_PREFIX), config, split=split)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"no such file, folder or Hugging Face Hub data set ({error})") from error
    except ValueError as error:
        raise ValueError(f"{error} (--hub_config names a configuration, and --split a split)") from error
    except Exception as error:  # datasets and its HTTP client share no base class
        cause = error.__cause__ or error
        raise OSError(f"no such file, and loading it from the Hugging Face Hub failed ({cause})") from error
    if split is not None:
        return loaded
    splits = [str(key) for key in loaded]
    if "train" not in splits and len(splits) != 1:
        raise ValueError(f"no 'train' split; choose one of {listed(splits)} with --split")
    return loaded["train" if "train" in splits else splits[0]]


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide progress bars and warnings, then restore the user's settings."""
    import datasets.utils
    import huggingface_hub.utils

    with ExitStack() as restore:
        for library in (datasets.utils, huggingface_hub.utils):
            if not library.are_progress_bars_disabled():
                library.disable_progress_bars()
                restore.callback(library.enable_progress_bars)
        for logger in map(logging.getLogger, ("datasets", "huggingface_hub")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
