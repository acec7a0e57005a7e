"""TDDI and its router."""

import pkgutil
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
from tddi.settings import Preset


@dataclass(eq=False)
class TopDown(Method):
    """A context for each stage, be it a domain or a group of classes. A part is given by its import path."""

    preset: Preset = "default"
    encoder: str | None = None
    processor: str | None = None
    center: str | None = None
    action_model: str | None = None
    discrepancy: str | None = None

    def __post_init__(self) -> None:
        paths = {name: getattr(self, name) for name in ("processor", "center", "action_model", "discrepancy")}
        arguments = _arguments(self.setup) | {name: pkgutil.resolve_name(path) for name, path in paths.items() if path}
        variant: dict[str, Any] = {"preset": self.preset, "encoder": self.encoder}
        self.model = TDDI(mask_current=self.setup.cloze, task="classes", **variant, **arguments)
        if self.setup.pretraining is not None:
            self.model.pretrain(*_examples(self.setup.pretraining))

    def learn(self, lesson: Lesson) -> None:
        self.model.learn(self._read(lesson.inputs), _examples(lesson)[1], domain=str(len(self.model.contexts)))

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        answers = self.model.predict(self._read(inputs), domain=None if task is None else str(task))
        return np.array(answers) if self.setup.per_sequence else np.concatenate(answers)

    def route(self, inputs: Sequences) -> np.ndarray:
        """The stage that each sequence goes to."""
        return self.model.route(self._read(inputs)).best

    def parameters(self) -> int:
        return _saved_numbers(self.model)

    def _read(self, inputs: Sequences) -> Any:
        """An encoder needs the words, and the paper hashes them its own way."""
        spelled = self.setup.kind == "text" and (self.encoder or self.preset == "paper")
        return list(map(inputs.spell, inputs)) if spelled else inputs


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
