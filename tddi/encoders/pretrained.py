"""Load pretrained models quietly, and find what they lack and how much they read."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from logging import CRITICAL, getLogger
from typing import Any

from tddi.io.errors import one_line

# For models with relative positions, which set no limit of their own though their attention is quadratic.
USUAL_LIMIT = 512
_UNUSED_PARTS = ("pooler.", "decoder.")
# Log levels are the whole process's, so threads load in turn.
_LOADING = threading.RLock()


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Hide the libraries' bars, logs and warnings, then restore the user's settings. An error names the encoder."""
    from transformers.utils import logging

    with _LOADING, warnings.catch_warnings(action="ignore"), ExitStack() as restore:
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            restore.callback(logging.enable_progress_bar)
        for logger in map(getLogger, ["huggingface_hub", "sentence_transformers", "transformers"]):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(CRITICAL)
        try:
            yield
        except Exception as error:  # A damaged file raises whatever its parser does.
            kind = OSError if isinstance(error, OSError) else ValueError
            raise kind(f"cannot load the encoder {name!r} from disk or the Hub: {one_line(error)}") from error


def refuse_missing(name: str, weights: Iterable[str]) -> None:
    """Raise if the hidden states depend on any of these weights, which the checkpoint lacks."""
    if missing := sorted(key for key in weights if not key.startswith(_UNUSED_PARTS)):
        raise ValueError(f"the encoder {name!r} lacks weights such as {missing[0]}, which would be random")


def positions(model: Any) -> int | None:
    """How many tokens a transformers model has positions for, or None if it sets no limit."""
    count = getattr(model.config, "max_position_embeddings", -1)
    if count < 0:
        return None
    # RoBERTa and its kin number positions from just after the padding id.
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return count if padding is None else count - padding - 1
