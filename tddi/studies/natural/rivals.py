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
from tddi.studies.benchmark import Benchmark


@dataclass(frozen=True, eq=False)
class Outcome:
    """`choices` is the number of a domain for each test row; `seconds` covers everything, tuning included."""

    choices: np.ndarray
    setting: Setting
    validation_error: float | None
    seconds: float
    joint: bool


def rivals_for(
    benchmark: Benchmark, seed: int, encoded: Sequence[Any] | None = None, embedded: Sequence[Any] | None = None
) -> dict[str, Rival]:
    """The replay-free rivals, over the training rows followed by the test rows.

    Those that read vectors read the model's, `encoded`, if it has any. `embedded` adds `embedding_lda`.
    """
    inputs, first = _inputs(benchmark), benchmark.by_domain(benchmark.train)[0]
    rivals = signal_rivals(inputs, first, seed) if benchmark.kind == "signals" else token_rivals(inputs, seed)
    if encoded is not None:
        rivals |= embedding_rivals(encoded, first, seed)
    if embedded is not None:
        rivals["embedding_lda"] = replace(embedding_rivals(embedded, first, seed)["lda"], tuning_rows=None)
    return rivals


def joint_rivals_for(benchmark: Benchmark, seed: int, embedded: Sequence[Any] | None = None) -> dict[str, Rival]:
    """The jointly trained rivals that can run, over the same rows. `embedded` adds one on an encoder's vectors."""
    inputs, domains = _inputs(benchmark), len(benchmark.names)
    rivals = {}
    if benchmark.kind != "signals":
        rivals["joint_svm"] = joint.svm_rival(inputs, domains, seed)
    elif joint.has_aeon():
        rivals["joint_minirocket"] = joint.minirocket_rival(inputs, len(benchmark.train), domains, seed)
    if embedded is not None:
        rivals["joint_logistic"] = joint.logistic_rival(embedded, benchmark.by_domain(benchmark.train)[0], domains)
    return rivals


def left_out(benchmark: Benchmark) -> dict[str, str]:
    """The jointly trained rivals that suit the data but cannot run, each with the reason."""
    if benchmark.kind == "signals" and not joint.has_aeon():
        return {"joint_minirocket": "it needs aeon: pip install 'tddi[aeon]'"}
    return {}


def outcomes(rivals: dict[str, Rival], benchmark: Benchmark) -> Iterator[tuple[str, Outcome]]:
    """Choose each rival's setting on the end of the training rows, and learn all of them again with it."""
    domains, held = benchmark.by_domain(benchmark.train), benchmark.validation()
    fitting, validation = ([rows[part[rows]] for rows in domains] for part in (~held, held))
    test = len(benchmark.train) + np.arange(len(benchmark.test))
    for name, rival in rivals.items():
        start = time.perf_counter()
        setting, error = rival.tune(fitting, validation)
        choices = rival.route(setting, domains, test)
        yield name, Outcome(choices, setting, error, time.perf_counter() - start, rival.joint)


def _inputs(benchmark: Benchmark) -> list[Any]:
    """The training rows and then the test rows. The rivals cannot read gaps, so those are interpolated."""
    parts = benchmark.train.inputs, benchmark.test.inputs
    if benchmark.kind != "signals":
        return [*parts[0], *parts[1]]
    packed = (Sequences(np.concatenate(rows), np.array([len(row) for row in rows])) for rows in parts)
    return [row for part in packed for row in interpolated(part)]
