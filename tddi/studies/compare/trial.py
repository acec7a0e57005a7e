"""What a comparison's workers do: take one method through the stream, and measure it."""

import time
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from tddi.baselines.learners.catalogue import find
from tddi.baselines.learners.finetuning import FineTuning, pretrained_weights
from tddi.baselines.learners.method import Method, Setup
from tddi.baselines.learners.topdown import Router
from tddi.devices import choose_device, seeded
from tddi.studies.compare.stream import Exam, Stream
from tddi.studies.recipe_study import Results
from tddi.studies.tasks import prepare_worker


@dataclass(frozen=True)
class Trial:
    """`start` is the pretrained backbone, and `routes` the router's choices in the exam after each stage."""

    device: str
    code: str
    start: str | None = None
    routes: list[list[int]] | None = None

    @contextmanager
    def setup(self, stream: Stream) -> Iterator[Setup]:
        prepare_worker(self.code)
        device = choose_device(self.device)
        with seeded(device, stream.setup.seed):
            yield replace(stream.setup, device=str(device), start=load(b64decode(self.start)) if self.start else None)


def start_task(stream: Stream, trial: Trial) -> Results:
    """The backbone's start, as text so that a cell's file can hold it, and its accuracy on each stage."""
    with trial.setup(stream) as setup:
        setup = replace(setup, task_given=False)
        start = None if setup.pretraining is None else pretrained_weights(setup, setup.pretraining)
        exam = stream.exam.select(stream.sample)
        accuracy = _by_stage(exam, _hits(FineTuning(replace(setup, start=start)), exam, None), setup.stages)
        return {"weights": start and b64encode(save(start)).decode(), "accuracy": accuracy}


def router_task(stream: Stream, trial: Trial) -> Results:
    with trial.setup(stream) as setup:
        router, seconds, routes = Router(setup), 0.0, []
        for stage, lesson in enumerate(stream.train):
            seconds += _timed(router.learn, lesson)[1]
            choices, testing = _timed(router.predict, stream.exam_after(stage).lesson.inputs, None)
            routes.append(choices.tolist())
        costs = {"seconds": seconds, "test_seconds": testing, "parameters": router.parameters()}
        return {"routes": routes, "error": float(np.mean(choices != stream.exam.stages)), "costs": costs}


def validation_task(stream: Stream, trial: Trial, name: str, settings: Results, stages: int | None) -> Results:
    """The final accuracy on the end of the training data."""
    stream = stream.for_tuning(stages)
    with trial.setup(stream) as setup:
        method, exam = find(name)(setup, **settings), stream.exam
        for lesson in stream.train:
            method.learn(lesson)
        hits = _hits(method, exam, exam.stages if setup.task_given or method.needs_task else None)
        return {"accuracy": float(np.mean(_by_stage(exam, hits, setup.stages)))}


def method_task(stream: Stream, trial: Trial, name: str, settings: Results) -> Results:
    """For each way to test the method (`blind`, `oracle` or `routed`): its accuracies and its costs."""
    with trial.setup(stream) as setup:
        method, seconds, last = find(name)(setup, **settings), 0.0, setup.stages - 1
        modes = ["oracle" if setup.task_given or method.needs_task else "blind"] + ["routed"] * bool(trial.routes)
        results: Results = {mode: {"matrix": np.full((setup.stages,) * 2, np.nan).tolist()} for mode in modes}
        for stage, lesson in enumerate(stream.train):
            seconds += _timed(method.learn, lesson)[1]
            for mode, own in results.items() if stage == last or not method.offline else ():
                exam = stream.exam_after(stage)
                if mode == "oracle":  # the next stage has no head yet
                    exam = exam.select(np.flatnonzero(exam.stages <= stage))
                tasks = np.array(trial.routes[stage]) if mode == "routed" and trial.routes else exam.stages
                hits, own["test_seconds"] = _timed(_hits, method, exam, None if mode == "blind" else tasks)
                own["matrix"][stage] = own["final"] = _by_stage(exam, hits, setup.stages)
                if stage == last:
                    sampled = replace(exam.lesson, labels=hits).select(stream.sample).labels
                    own["matrix"][stage] = _by_stage(exam.select(stream.sample), sampled, setup.stages)
        costs = {"seconds": seconds, "parameters": int(method.parameters()), "stored_bytes": int(method.stored_bytes())}
        return {mode: own | costs for mode, own in results.items()}


def _hits(method: Method, exam: Exam, tasks: np.ndarray | None) -> np.ndarray:
    """Whether each label is predicted. Without `tasks`, the method gets the shuffled inputs and nothing else."""
    lesson = exam.lesson
    hits = np.zeros(len(lesson.labels), bool)
    for task in [None] if tasks is None else np.unique(tasks).tolist():
        chosen = np.full(len(lesson.inputs), True) if tasks is None else tasks == task
        answers = np.asarray(method.predict(lesson.inputs.select(chosen), task))
        wanted = lesson.labels[chosen[lesson.rows]]
        if answers.shape != wanted.shape:
            raise ValueError(f"predict gave the shape {list(answers.shape)} for {len(wanted)} labels")
        hits[chosen[lesson.rows]] = answers == wanted
    return hits


def _by_stage(exam: Exam, hits: np.ndarray, stages: int) -> list[float]:
    """NaN for a stage that the exam lacks."""
    owners = exam.stages[exam.lesson.rows]
    with np.errstate(invalid="ignore"):
        return (np.bincount(owners, hits, stages) / np.bincount(owners, minlength=stages)).tolist()


def _timed(function: Any, *arguments: Any) -> tuple[Any, float]:
    """In this thread's processor time, which other workers do not stretch."""
    start = time.thread_time()
    return function(*arguments), time.thread_time() - start
