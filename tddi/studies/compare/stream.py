"""The stages that every method learns, and the test that it never sees the labels of."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tddi.baselines.learners.method import Lesson, Setup
from tddi.data.inputs import pack_inputs
from tddi.data.sequences import Sequences
from tddi.data.targets import pack_targets
from tddi.data.tokenizer import Tokenizer
from tddi.io.layout import Rows
from tddi.statistics.moments import standard_scale
from tddi.studies.benchmark import make_benchmark
from tddi.studies.compare.settings import CompareSettings
from tddi.studies.corpus import Corpus, load_corpus
from tddi.studies.natural.experiment import read_natural
from tddi.studies.split import Split, held_out_ends, sequence_labels

_VALIDATION_SHARE = 0.2
_MOST_VALIDATION_STEPS = 8000
_LEAST_SAMPLE_STEPS, _MATRIX_STEPS = 1000, 100_000


@dataclass(frozen=True, eq=False)
class Exam:
    """Test sequences, and the stage that each is of."""

    lesson: Lesson
    stages: np.ndarray

    def select(self, rows: np.ndarray) -> "Exam":
        return Exam(self.lesson.select(rows), self.stages[rows])

    def first(self, steps: int) -> np.ndarray:
        """The first rows of each stage, until they have that many steps."""
        lengths, groups = self.lesson.inputs.lengths, (np.flatnonzero(self.stages == s) for s in np.unique(self.stages))
        return np.sort(np.concatenate([rows[lengths[rows].cumsum() - lengths[rows] < steps] for rows in groups]))


@dataclass(frozen=True, eq=False)
class Stream:
    """`train` and `test` have a lesson for each stage."""

    name: str
    synthetic: bool
    stage_names: list[str]
    setup: Setup
    train: list[Lesson]
    test: list[Lesson]

    @cached_property
    def exam(self) -> Exam:
        """All tests shuffled together, so that neither a call nor a neighbour gives a sequence's stage away."""
        inputs = Sequences.join([part.inputs for part in self.test])
        lesson = Lesson(inputs, np.concatenate([part.labels for part in self.test]), self.setup.per_sequence)
        stages = np.repeat(np.arange(len(self.test)), [len(part.inputs) for part in self.test])
        return Exam(lesson, stages).select(np.random.default_rng(self.setup.seed).permutation(len(stages)))

    @cached_property
    def sample(self) -> np.ndarray:
        """The rows of `exam` that the accuracy matrix is measured on."""
        return self.exam.first(max(_LEAST_SAMPLE_STEPS, _MATRIX_STEPS // len(self.train) ** 2))

    def exam_after(self, stage: int) -> Exam:
        """The sample of the stages so far and of the next; at the end, everything."""
        if stage == len(self.train) - 1:
            return self.exam
        return self.exam.select(self.sample[self.exam.stages[self.sample] <= stage + 1])

    def for_tuning(self, stages: int | None) -> "Stream":
        """Some stages, tested on the end of their training data."""
        chosen = np.linspace(0, len(self.train) - 1, min(stages or len(self.train), len(self.train))).round()
        names, train, validation = [self.stage_names[int(stage)] for stage in chosen], [], []
        for name, stage in zip(names, chosen, strict=True):
            lesson = self.train[int(stage)]
            rows = [name] * len(lesson.inputs)
            held = held_out_ends(
                Rows(rows, lesson.labels.tolist() if lesson.per_sequence else None, rows), _VALIDATION_SHARE
            )
            if not held.any():
                raise ValueError(f"{self.name}: {name!r} has too few sequences to tune on")
            shuffled = np.random.default_rng(self.setup.seed).permutation(np.flatnonzero(held))
            enough = 1 + lesson.inputs.lengths[shuffled].cumsum().searchsorted(_MOST_VALIDATION_STEPS)
            train.append(lesson.select(np.flatnonzero(~held)))
            validation.append(lesson.select(shuffled[:enough]))
        # As much memory for each stage as the whole stream will have.
        memory = max(1, self.setup.memory * len(train) // len(self.train))
        setup = replace(self.setup, stages=len(train), memory=memory)
        return replace(self, stage_names=names, setup=setup, train=train, test=validation)

    def arrays(self) -> Iterator[np.ndarray]:
        for lesson in filter(None, (self.setup.pretraining, *self.train, *self.test)):
            yield from (lesson.inputs.values, lesson.inputs.lengths, lesson.labels)


def make_stream(settings: CompareSettings, data: Any = None, test: Any = None) -> Stream:
    names = ("width", "seed", "steps", "batch_size", "memory", "buckets", "training")
    shared = {name: getattr(settings, name) for name in names} | {"task_given": settings.scenario == "task"}
    data, test = (settings.data if data is None else data), (settings.test if test is None else test)
    if settings.shift == "natural":
        return _natural(read_natural(settings, data, test), settings, shared)
    return _recipes(load_corpus(data, settings.column, settings.columns), settings, shared)


def _recipes(corpus: Corpus, settings: CompareSettings, shared: dict[str, Any]) -> Stream:
    benchmark = make_benchmark(corpus, settings)
    words = Counter(benchmark.pretraining.labels.tolist()).most_common()
    numbers = {word: rank for rank, (word, _) in enumerate(words)}
    lessons = [_lesson(part.inputs, part.targets, numbers) for part in (benchmark.pretraining, *benchmark.train)]
    test = [_lesson(part.inputs, part.targets, numbers.copy()) for part in benchmark.test]
    setup = _setup("ids", lessons, len(numbers), stages=settings.domains, pretraining=lessons[0], **shared)
    return Stream(corpus.name, corpus.synthetic, benchmark.names, setup, lessons[1:], test)


def _natural(split: Split, settings: CompareSettings, shared: dict[str, Any]) -> Stream:
    if split.train.targets is None:
        raise ValueError(f"{split.name}: a comparison needs a column to predict; name it with --target")
    if split.is_regression:
        raise ValueError(
            f"{split.name}: the targets are real numbers, but the compared methods classify; "
            "tddi experiment measures TDDI on them, and --task classes reads whole numbers as classes"
        )
    if settings.by_class:
        split = _by_class(split, settings.classes_per_stage or 2)
    numbers: dict[Any, int] = {}

    def lessons(rows: Rows) -> Iterator[tuple[Sequences, Any]]:
        for part in map(rows.select, split.by_domain(rows)):
            yield pack_inputs(part.inputs, Tokenizer(lowercase=False))[0], part.targets

    train = [_lesson(*part, numbers) for part in lessons(split.train)]
    test = [_lesson(*part, numbers.copy()) for part in lessons(split.test)]
    setup = _setup(split.kind, train, len(numbers), stages=len(train), **shared)
    return Stream(split.name, False, split.names, setup, train, test)


def _by_class(split: Split, size: int) -> Split:
    """The split whose domains are groups of labels, in sorted order."""
    if sequence_labels(split.train) is None:
        raise ValueError(f"{split.name}: stages of classes need a label per sequence, but it has one per step")
    labels = sorted(set(split.train.targets or ()), key=lambda label: (isinstance(label, str), label))
    groups = [labels[start : start + size] for start in range(0, len(labels), size)]
    if len(groups) < 2:
        raise ValueError(f"{split.name}: its {len(labels)} classes make one stage; lower --classes_per_stage")
    places = {label: place // size for place, label in enumerate(labels)}

    def regrouped(rows: Rows) -> Rows:
        stages = np.array([places.get(label, -1) for label in rows.targets or ()])
        if absent := set(range(len(groups))).difference(stages.tolist()):
            raise ValueError(f"{split.name}: no test sequence is of the classes {groups[min(absent)]}")
        order = np.argsort(stages, kind="stable")[np.sum(stages < 0) :]
        return replace(rows.select(order), domains=[", ".join(map(str, groups[stage])) for stage in stages[order]])

    return replace(split, train=regrouped(split.train), test=regrouped(split.test))


def _lesson(inputs: Sequences, targets: Any, numbers: dict[Any, int]) -> Lesson:
    """`numbers` gains the labels that it lacks. A test gets a copy, so that its own labels are never predicted."""
    packed = pack_targets(targets, inputs, task="classes")
    labels = packed.renumbered(numbers)
    return Lesson(inputs, labels[inputs.starts] if packed.per_sequence else labels, packed.per_sequence)


def _setup(kind: str, lessons: list[Lesson], labels: int, **known: Any) -> Setup:
    if kind == "signals":
        known["scale"] = standard_scale(lessons[0].inputs.values)
    elif kind == "ids":
        known["ids"] = 1 + max(0, *(int(lesson.inputs.values.max()) for lesson in lessons))
    return Setup(kind=kind, labels=labels, per_sequence=lessons[0].per_sequence, **known)
