"""A benchmark as the compared methods take it: a lesson a stage, and a test whose labels they never see."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tddi.baselines.learners.method import Lesson, Setup
from tddi.data.gaps import interpolated
from tddi.data.inputs import pack_inputs
from tddi.data.sequences import Sequences
from tddi.data.targets import pack_targets
from tddi.data.tokenizer import Tokenizer
from tddi.statistics.moments import standard_scale
from tddi.studies.benchmark import Benchmark, PackedRows
from tddi.studies.settings import CompareSettings

_MOST_VALIDATION_STEPS = 8000
_LEAST_SAMPLE_STEPS, _MATRIX_STEPS = 1000, 100_000


@dataclass(frozen=True, eq=False)
class Stream:
    """The benchmark's labels are numbers. Its test is shuffled, so that no neighbour gives a row's stage away."""

    benchmark: Benchmark
    setup: Setup

    @cached_property
    def lessons(self) -> list[Lesson]:
        # Joining drops the words of other stages.
        return [lesson_of(replace(own, inputs=Sequences.join([own.inputs]))) for own in self.benchmark.trains]

    @cached_property
    def sample(self) -> np.ndarray:
        """The test rows that the accuracy matrix is measured on."""
        return _first_steps(self.benchmark, max(_LEAST_SAMPLE_STEPS, _MATRIX_STEPS // self.setup.stages**2))

    def test_after(self, stage: int, ahead: int = 1) -> Any:
        """The sample of the stages so far and of those just `ahead`; at the end, everything."""
        test = self.benchmark.test
        if stage == self.setup.stages - 1:
            return test
        return test.select(self.sample[self.benchmark.numbers(test)[self.sample] <= stage + ahead])

    def stages_of_labels(self, rows: Any) -> np.ndarray:
        return self.benchmark.numbers(rows)[lesson_of(rows).rows]

    def for_tuning(self, stages: int | None) -> "Stream":
        """Some stages, tested on the end of their training data."""
        count = min(stages or self.setup.stages, self.setup.stages)
        some = self.benchmark.in_order(np.linspace(0, self.setup.stages - 1, count).round().astype(int))
        held = some.validation()
        if few := [name for name, rows in zip(some.names, some.by_domain(some.train), strict=True) if len(rows) < 2]:
            raise ValueError(f"{some.name}: {few[0]!r} has too few sequences to tune on; add --tune false")
        validation = some.train.select(np.random.default_rng(self.setup.seed).permutation(np.flatnonzero(held)))
        some = replace(some, train=some.train.select(np.flatnonzero(~held)), test=validation)
        some = replace(some, test=validation.select(_first_steps(some, _MOST_VALIDATION_STEPS)))
        # As much memory for each stage as the whole stream will have.
        memory = max(1, self.setup.memory * count // self.setup.stages)
        return Stream(some, replace(self.setup, stages=count, memory=memory))


def make_stream(benchmark: Benchmark, settings: CompareSettings) -> Stream:
    if benchmark.train.targets is None:
        raise ValueError(f"{benchmark.name}: a comparison needs a column to predict; name it with --target")
    if benchmark.is_regression:
        raise ValueError(
            f"{benchmark.name}: the targets are real numbers, but the compared methods classify; "
            "tddi experiment measures TDDI on them, and --task classes reads whole numbers as classes"
        )
    names = ("width", "seed", "steps", "batch_size", "memory", "buckets", "training")
    known = {name: getattr(settings, name) for name in names}
    numbers: dict[Any, int] = {}
    if benchmark.pretraining is not None:
        words = Counter(benchmark.pretraining.targets.values.tolist()).most_common()
        numbers = {word: rank for rank, (word, _) in enumerate(words)}
        known["pretraining"] = lesson_of(_numbered([""], [benchmark.pretraining], numbers))
    train = _numbered(benchmark.names, benchmark.trains, numbers)
    test = _numbered(benchmark.names, benchmark.tests, numbers.copy())  # its own labels are never predicted
    test = test.select(np.random.default_rng(settings.seed).permutation(len(test)))
    if benchmark.kind == "signals":
        known["scale"] = standard_scale(interpolated(train.inputs.select(slice(len(benchmark.trains[0])))).values)
    elif benchmark.kind == "ids":
        trained_on = filter(None, (train, benchmark.pretraining))
        known["ids"] = 1 + max(0, *(int(rows.inputs.values.max()) for rows in trained_on))
    known |= {"task_given": settings.scenario == "task", "per_sequence": isinstance(train.targets, list)}
    setup = Setup(kind=benchmark.kind, labels=len(numbers), stages=len(benchmark.names), **known)
    return Stream(replace(benchmark, train=train, test=test, pretraining=None, unseen=None), setup)


def lesson_of(rows: Any) -> Lesson:
    per_sequence = isinstance(rows.targets, list)
    return Lesson(rows.inputs, np.array(rows.targets) if per_sequence else rows.targets.values, per_sequence)


def _numbered(names: list[str], parts: list[Any], numbers: dict[Any, int]) -> PackedRows:
    """`numbers` gains the labels that it lacks."""
    inputs, targets = [pack_inputs(part.inputs, Tokenizer(lowercase=False))[0] for part in parts], []
    for own, part in zip(inputs, parts, strict=True):
        packed = pack_targets(part.targets, own, task="classes")
        labels = packed.renumbered(numbers)
        targets.append(labels[own.starts] if packed.per_sequence else own.holding(labels))
    return PackedRows.of_domains(names, inputs, targets)


def _first_steps(benchmark: Any, steps: int) -> np.ndarray:
    """The first test rows of each stage, until they have that many steps."""
    lengths, groups = benchmark.test.inputs.lengths, benchmark.by_domain(benchmark.test)
    return np.sort(np.concatenate([rows[lengths[rows].cumsum() - lengths[rows] < steps] for rows in groups]))
