"""Tune each rival router on the training rows, and route the test rows with it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tddi.baselines import joint
from tddi.baselines.rivals import embedding_rivals, signal_rivals, token_rivals
from tddi.baselines.tuning import Rival, Setting
from tddi.data.gaps import interpolated
from tddi.data.sequences import Sequences
from tddi.studies.split import Split, held_out_ends

_VALIDATION_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Outcome:
    """`choices` is the number of a domain for each test row; `seconds` covers everything, tuning included."""

    choices: np.ndarray
    setting: Setting
    validation_error: float | None
    seconds: float
    joint: bool


def rivals_for(
    split: Split, seed: int, encoded: Sequence[Any] | None = None, embedded: Sequence[Any] | None = None
) -> dict[str, Rival]:
    """The replay-free rivals, over the training rows followed by the test rows.

    Args:
        encoded: The vectors that the model reads. The rivals that read vectors then read the same.
        embedded: Vectors for one more rival, `embedding_lda`.
    """
    inputs, first = _inputs(split), split.by_domain(split.train)[0]
    rivals = signal_rivals(inputs, first, seed) if split.kind == "signals" else token_rivals(inputs, seed)
    if encoded is not None:
        rivals |= embedding_rivals(encoded, first, seed)
    if embedded is not None:
        rivals["embedding_lda"] = replace(embedding_rivals(embedded, first, seed)["lda"], tuning_rows=None)
    return rivals


def joint_rivals_for(split: Split, seed: int, embedded: Sequence[Any] | None = None) -> dict[str, Rival]:
    """The jointly trained rivals that can run, over the same rows. `embedded` adds one on an encoder's vectors."""
    inputs, domains = _inputs(split), len(split.names)
    rivals = {}
    if split.kind != "signals":
        rivals["joint_svm"] = joint.svm_rival(inputs, domains, seed)
    elif joint.has_aeon():
        rivals["joint_minirocket"] = joint.minirocket_rival(inputs, len(split.train), domains, seed)
    if embedded is not None:
        rivals["joint_logistic"] = joint.logistic_rival(embedded, split.by_domain(split.train)[0], domains)
    return rivals


def _inputs(split: Split) -> list[Any]:
    """The training rows and then the test rows. The rivals cannot read gaps, so those are interpolated."""
    parts = split.train.inputs, split.test.inputs
    if split.kind != "signals":
        return [*parts[0], *parts[1]]
    packed = (Sequences(np.concatenate(rows), np.array([len(row) for row in rows])) for rows in parts)
    return [row for part in packed for row in interpolated(part)]


def left_out(split: Split) -> dict[str, str]:
    """The jointly trained rivals that suit the data but cannot run, each with the reason."""
    if split.kind == "signals" and not joint.has_aeon():
        return {"joint_minirocket": "it needs aeon: pip install 'tddi[aeon]'"}
    return {}


def outcomes(rivals: dict[str, Rival], split: Split) -> Iterator[tuple[str, Outcome]]:
    """Choose each rival's setting on the end of the training rows, and learn all of them again with it."""
    domains, held = split.by_domain(split.train), held_out_ends(split.train, _VALIDATION_SHARE)
    # A domain of few rows may have no label twice, and then gives its last rows whatever their labels.
    ends = held_out_ends(replace(split.train, targets=None), _VALIDATION_SHARE)
    for rows in domains:
        if not held[rows].any():
            held[rows] = ends[rows]
    fitting, validation = ([rows[part[rows]] for rows in domains] for part in (~held, held))
    test = len(split.train) + np.arange(len(split.test))
    for name, rival in rivals.items():
        start = time.perf_counter()
        setting, error = rival.tune(fitting, validation)
        choices = rival.route(setting, domains, test)
        yield name, Outcome(choices, setting, error, time.perf_counter() - start, rival.joint)
