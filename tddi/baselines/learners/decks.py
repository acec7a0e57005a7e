"""Lessons as the backbone reads them, and batches of their windows."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from tddi.baselines.learners.loop import held_out
from tddi.baselines.learners.method import Lesson, Setup
from tddi.data.arrays import MIXER, distinct
from tddi.data.sequences import OUTSIDE, Sequences
from tddi.data.spelling import clues

# A labelled sequence is shown as this many of its windows, spread along it at random.
_GLIMPSES = 8


def embedding_rows(setup: Setup) -> int:
    return min(setup.ids + 1, setup.buckets) if setup.kind == "ids" else setup.buckets


def encoded(inputs: Sequences, setup: Setup) -> Sequences:
    """Standardised frames, or for each token some rows of the embedding; row 0 is for beyond a sequence's ends."""
    if setup.scale is not None:
        frames = (inputs.values - setup.scale[0]) / setup.scale[1]
        return inputs.holding(np.nan_to_num(frames).astype(np.float32))  # a missing value reads as the mean
    hashes = inputs.values[:, None]
    if setup.kind == "text":
        keys, places = distinct(inputs.values)
        hashes = (clues(inputs.spell(keys), keys) * MIXER >> 24)[places]
    return inputs.holding((1 + hashes % (embedding_rows(setup) - 1)).astype(np.min_scalar_type(setup.buckets - 1)))


def windows_at(inputs: Sequences, steps: np.ndarray, reach: Sequence[int]) -> np.ndarray:
    """Encoded inputs around each step, `[steps, offsets, values]`."""
    places = inputs.windows(reach, steps)
    return inputs.values[places] * (places != OUTSIDE)[..., None]


@dataclass(frozen=True, eq=False)
class Batch:
    """An example is a label with one window or several. `runs` gives the task and length of each run of examples."""

    windows: Tensor
    labels: Tensor
    runs: list[tuple[int, int]]
    logits: Tensor | None = None

    def __add__(self, other: Batch) -> Batch:
        windows, labels = torch.cat([self.windows, other.windows]), torch.cat([self.labels, other.labels])
        return Batch(windows, labels, self.runs + other.runs)


@dataclass(eq=False)
class Deck:
    """One stage's encoded examples, dealt in a shuffled order that starts again when it runs out.

    Labels beyond `outputs` are skipped; if there are no others, they stand for the last. `logits` may hold
    a row for each label, which is then dealt with it.
    """

    lesson: Lesson
    task: int
    outputs: int
    logits: np.ndarray | None = None

    def __post_init__(self) -> None:
        usable = self.lesson.labels < self.outputs
        self._examples = np.flatnonzero(usable | ~usable.any())
        self._left = np.zeros(0, np.int64)

    @classmethod
    def of(cls, lesson: Lesson, task: int, setup: Setup) -> Deck:
        return cls(replace(lesson, inputs=encoded(lesson.inputs, setup)), task, setup.outputs)

    def select(self, rows: np.ndarray) -> Deck:
        examples = rows if self.lesson.per_sequence else self.lesson.inputs.steps_of(rows)
        logits = None if self.logits is None else self.logits[examples]
        return replace(self, lesson=self.lesson.select(rows), logits=logits)

    def split(self, windows: float, rng: np.random.Generator) -> tuple[Deck, Deck]:
        """A deck to train on, and one of up to that many windows to check on."""
        parts, most = (copy(self), copy(self)), _examples_in(windows, self)
        for part, places in zip(parts, held_out(len(self._examples), most, rng), strict=True):
            part._examples, part._left = self._examples[places], self._left[:0]
        return parts

    @property
    def windows(self) -> int:
        """How many it deals before it starts again."""
        return len(self._examples) * (_GLIMPSES if self.lesson.per_sequence else 1)

    @property
    def labels(self) -> np.ndarray:
        """The distinct labels that it deals."""
        return np.unique(self.lesson.labels[self._examples].clip(max=self.outputs - 1))

    @property
    def nbytes(self) -> int:
        """As if each label took two bytes."""
        return self.lesson.inputs.values.nbytes + 2 * len(self.lesson.labels) + getattr(self.logits, "nbytes", 0)

    def deal(self, count: int, reach: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
        """The windows, the labels and any logits of `count` examples."""
        inputs, labels = self.lesson.inputs, self.lesson.labels
        while len(self._left) < count:
            self._left = np.concatenate([self._left, rng.permutation(self._examples)])
        chosen, self._left = self._left[:count], self._left[count:]
        steps = chosen
        if self.lesson.per_sequence:
            shares = (np.arange(_GLIMPSES) + rng.random((count, _GLIMPSES))) / _GLIMPSES
            steps = (inputs.starts[chosen, None] + (shares * inputs.lengths[chosen, None]).astype(int)).ravel()
        hand = [windows_at(inputs, steps, reach), labels[chosen].clip(max=self.outputs - 1)]
        return hand if self.logits is None else [*hand, self.logits[chosen]]


def draw(decks: Sequence[Deck], windows: float, reach: Sequence[int], rng: np.random.Generator, device: str) -> Batch:
    """About that many windows, evenly from the decks, since every stage counts alike in the results."""
    counts = np.bincount(np.resize(rng.permutation(len(decks)), _examples_in(windows, decks[0]))).tolist()
    dealing = [(deck, count) for deck, count in zip(decks, counts, strict=False) if count]
    hands = zip(*(deck.deal(count, reach, rng) for deck, count in dealing), strict=True)
    values, labels, *logits = (torch.as_tensor(np.concatenate(parts), device=device) for parts in hands)
    return Batch(values, labels, [(deck.task, count) for deck, count in dealing], *logits)


def _examples_in(windows: float, deck: Deck) -> int:
    return max(1, round(windows / (_GLIMPSES if deck.lesson.per_sequence else 1)))
