"""What a continual learner is given, and what it must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from tddi.data.sequences import Sequences
from tddi.settings import Training

Grid = dict[str, tuple[Any, ...]]
# Rarer words are almost never the best guess, and a softmax over them would take half of the time.
_MOST_WORDS = 1024


@dataclass(frozen=True, eq=False)
class Lesson:
    """Sequences, with the number of a label for each step or, if `per_sequence`, for each sequence."""

    inputs: Sequences
    labels: np.ndarray
    per_sequence: bool = False

    @property
    def rows(self) -> np.ndarray:
        """The sequence that each label belongs to."""
        return np.arange(len(self.inputs)) if self.per_sequence else self.inputs.rows

    def select(self, rows: np.ndarray) -> Lesson:
        labels = self.labels[rows if self.per_sequence else self.inputs.steps_of(rows)]
        return replace(self, inputs=self.inputs.select(rows), labels=labels)


@dataclass(frozen=True, kw_only=True, eq=False)
class Setup:
    """What every method knows before the stream starts.

    Attributes:
        kind: `text`, `ids` or `signals`.
        labels: How many labels there are; they are numbered from 0.
        per_sequence: Whether a label is of a whole sequence.
        stages: How many lessons will come.
        task_given: Whether every method is told the stage of a test sequence.
        steps: Gradient steps for each stage. With None, a stage trains until held-out accuracy stops improving.
        batch_size: Windows of new data in a step.
        memory: The most sequences that a method may store for replay.
        buckets: The most rows of the backbone's embedding.
        ids: For ids, one more than the largest in training.
        scale: For signals, each channel's mean and spread in the first stage.
        pretraining: On recipes, the part to pretrain on. The task is then cloze.
        start: The backbone's weights after pretraining, and the prototype of each label.
    """

    kind: str
    labels: int
    per_sequence: bool
    stages: int
    task_given: bool = False
    width: int = 48
    seed: int = 0
    steps: int | None = None
    batch_size: int = 256
    memory: int = 500
    buckets: int = 2**16
    training: Training = field(default_factory=Training)
    device: str = "cpu"
    ids: int = 0
    scale: np.ndarray | None = None
    pretraining: Lesson | None = None
    start: dict[str, np.ndarray] | None = None

    @property
    def cloze(self) -> bool:
        return self.pretraining is not None

    @property
    def outputs(self) -> int:
        """The labels that the backbone answers with. In cloze they are numbered from the most frequent."""
        return min(self.labels, _MOST_WORDS) if self.cloze else self.labels


@dataclass(eq=False)
class Method(ABC):
    """A continual learner for `tddi compare`. A subclass is a dataclass, whose fields are its settings.

    Attributes:
        grid: The values to try for the main settings, when tuning.
        needs_task: It cannot predict without a stage, so it is shown both told and routed.
        offline: It is tested at the end of the stream only.
    """

    setup: Setup
    grid: ClassVar[Grid] = {}
    needs_task: ClassVar[bool] = False
    offline: ClassVar[bool] = False

    @abstractmethod
    def learn(self, lesson: Lesson) -> None:
        """Take in the next stage."""

    @abstractmethod
    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        """Labels, shaped as a lesson's. `task` is the stage of all these inputs, counted from 0, or None if blind."""

    @staticmethod
    def obstacle(setup: Setup) -> str | None:
        """Why the method does not apply, if it does not."""
        return None

    def parameters(self) -> int | None:
        """How many numbers it keeps from one stage to the next, stored data aside; None if it does not say."""
        return None

    def stored_bytes(self) -> int:
        """How much of the training data it keeps."""
        return 0
