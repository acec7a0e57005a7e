"""Shifts: functions from a benchmark and a seed to a benchmark whose domains differ."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tddi.data.faults import random_fault
from tddi.data.shifts import permutation
from tddi.data.tokenizer import RECIPE_BUCKETS
from tddi.io.layout import Rows
from tddi.studies.benchmark import Benchmark, sequence_labels, sorted_labels
from tddi.studies.models import imported
from tddi.studies.settings import ExperimentSettings, Fault


def shift_of(settings: ExperimentSettings) -> Callable[[Benchmark, int], Benchmark]:
    if settings.on_recipes:
        return partial(permuted, shift=settings.shift)
    return (lambda benchmark, _: benchmark) if settings.shift == "natural" else imported("shift", settings.shift)


def permuted(benchmark: Benchmark, seed: int, shift: Any) -> Benchmark:
    """Each domain gets its own permutation of the ids, and so does one more, which is never learned."""
    rng = np.random.default_rng(seed).spawn(3)[1]
    counts = np.bincount(benchmark.pretraining.inputs.values, minlength=RECIPE_BUCKETS)
    maps = np.array([permutation(shift, counts, rng) for _ in range(len(benchmark.names) + 1)])

    def mapped(rows: Any, domains: np.ndarray) -> Any:
        return replace(rows, inputs=rows.inputs.holding(maps[domains[rows.inputs.rows], rows.inputs.values]))

    train, test = (mapped(rows, benchmark.numbers(rows)) for rows in (benchmark.train, benchmark.test))
    unseen = mapped(benchmark.tests[0], np.full(len(benchmark.tests[0]), -1))
    return replace(benchmark, train=train, test=test, unseen=unseen)


def by_class(benchmark: Benchmark, size: int) -> Benchmark:
    """The domains become groups of `size` labels, in sorted order."""
    if (labels := sequence_labels(benchmark.train)) is None:
        cause = "has one per step" if benchmark.train.targets else "has none; name their column with --target"
        raise ValueError(f"{benchmark.name}: stages of classes need a label per sequence, but it {cause}")
    labels = sorted_labels(labels)
    groups = [labels[start : start + size] for start in range(0, len(labels), size)]
    if len(groups) < 2:
        raise ValueError(f"{benchmark.name}: its {len(labels)} classes make one stage; lower --classes_per_stage")
    places = {label: place // size for place, label in enumerate(labels)}

    def regrouped(rows: Rows) -> Rows:
        stages = np.array([places.get(label, -1) for label in rows.targets or ()])
        if absent := set(range(len(groups))).difference(stages.tolist()):
            raise ValueError(f"{benchmark.name}: no test sequence is of the classes {groups[min(absent)]}")
        order = np.argsort(stages, kind="stable")[np.sum(stages < 0) :]
        return replace(rows.select(order), domains=[", ".join(map(str, groups[stage])) for stage in stages[order]])

    return replace(benchmark, train=regrouped(benchmark.train), test=regrouped(benchmark.test), by_class=True)


def spoiled(benchmark: Benchmark, seed: int, fault: Fault, spared: int) -> Benchmark:
    """Every domain but the first `spared` gets a random fault of a sensor."""
    rng = np.random.default_rng(seed)
    spreads = np.concatenate([row for own in benchmark.trains[:spared] for row in own.inputs]).std(0)
    faults = {name: random_fault(fault, spreads, rng) for name in benchmark.names[spared:]}

    def changed(rows: Rows) -> Rows:
        pairs = zip(rows.inputs, map(faults.get, rows.domains or ()), strict=True)
        return replace(rows, inputs=[frames @ own[0] + own[1] if own else frames for frames, own in pairs])

    return replace(benchmark, train=changed(benchmark.train), test=changed(benchmark.test))
