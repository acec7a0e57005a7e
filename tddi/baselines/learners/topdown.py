"""TDDI and its router, with their default settings."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from tddi.baselines.learners.method import Lesson, Method, Setup
from tddi.data.sequences import Sequences
from tddi.data.tokenizer import RECIPE_TOKENIZER
from tddi.model import TDDI
from tddi.router import DomainRouter


@dataclass(eq=False)
class TopDown(Method):
    """A context for each stage, be it a domain or a group of classes."""

    def __post_init__(self) -> None:
        self.model = TDDI(mask_current=self.setup.cloze, **_arguments(self.setup))
        if self.setup.pretraining is not None:
            self.model.pretrain(*_examples(self.setup.pretraining))

    def learn(self, lesson: Lesson) -> None:
        self.model.learn(*_examples(lesson), domain=str(len(self.model.contexts)))

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        answers = self.model.predict(inputs, domain=None if task is None else str(task))
        return np.array(answers) if self.setup.per_sequence else np.concatenate(answers)

    def parameters(self) -> int:
        return _saved_numbers(self.model)


@dataclass(eq=False)
class Router(Method):
    """Predicts the stage of each sequence, for the methods that need one. It learns from no labels."""

    def __post_init__(self) -> None:
        self.model = DomainRouter(**_arguments(self.setup))
        if self.setup.pretraining is not None:
            self.model.pretrain(self.setup.pretraining.inputs)

    def learn(self, lesson: Lesson) -> None:
        self.model.learn(lesson.inputs, domain=str(len(self.model.contexts)))

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        return np.array(self.model.route(inputs).domains, int)

    def parameters(self) -> int:
        return _saved_numbers(self.model)


def _arguments(setup: Setup) -> dict[str, Any]:
    shared = {name: getattr(setup, name) for name in ("width", "seed", "training", "device")}
    return shared | {"tokenizer": RECIPE_TOKENIZER if setup.cloze else None}


def _examples(lesson: Lesson) -> tuple[Sequences, Any]:
    return lesson.inputs, lesson.labels if lesson.per_sequence else lesson.inputs.holding(lesson.labels)


def _saved_numbers(model: TDDI | DomainRouter) -> int:
    """Counts and statistics as well as weights."""
    with TemporaryDirectory() as folder:
        model.save(folder)
        return sum(array.size for path in Path(folder).glob("*.safetensors") for array in load_file(path).values())
