"""Tune each rival router on the training rows, and route the test rows with it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tddi.baselines.rivals import embedding_rivals, signal_rivals, token_rivals
from tddi.baselines.tuning import Rival, Setting
from tddi.studies.split import Split, held_out_ends

_VALIDATION_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Outcome:
    """`choices` is the number of a domain for each test row; `seconds` covers everything, tuning included."""

    choices: np.ndarray
    setting: Setting
    validation_error: float
    seconds: float


def rivals_for(
    split: Split, seed: int, encoded: Sequence[Any] | None = None, embedded: Sequence[Any] | None = None
) -> dict[str, Rival]:
    """The rivals, over the training rows followed by the test rows.

    Args:
        encoded: The vectors that the model reads. The rivals that read vectors then read the same.
        embedded: Vectors for one more rival, `embedding_lda`.
    """
    inputs, first = split.train.inputs + split.test.inputs, split.by_domain(split.train)[0]
    rivals = signal_rivals(inputs, first, seed) if split.kind == "signals" else token_rivals(inputs, seed)
    if encoded is not None:
        rivals |= embedding_rivals(encoded, first, seed)
    if embedded is not None:
        rivals["embedding_lda"] = replace(embedding_rivals(embedded, first, seed)["lda"], tuning_rows=None)
    return rivals


def outcomes(rivals: dict[str, Rival], split: Split) -> Iterator[tuple[str, Outcome]]:
    """Choose each rival's setting on the end of the training rows, and learn all of them again with it."""
    domains, held = split.by_domain(split.train), held_out_ends(split.train, _VALIDATION_SHARE)
    if not held.any():
        raise ValueError(f"{split.name}: there are too few rows to tune the rivals; add --rivals false")
    fitting, validation = ([rows[part[rows]] for rows in domains] for part in (~held, held))
    test = len(split.train) + np.arange(len(split.test))
    for name, rival in rivals.items():
        start = time.perf_counter()
        setting, error = rival.tune(fitting, validation)
        yield name, Outcome(rival.route(setting, domains, test), setting, error, time.perf_counter() - start)
