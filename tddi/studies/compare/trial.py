"""What a comparison's workers do: take one method through the stream, and measure it."""

import time
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from tddi.baselines.learners.catalogue import find
from tddi.baselines.learners.finetuning import FineTuning, pretrained_weights
from tddi.baselines.learners.method import Method, Setup
from tddi.baselines.learners.topdown import Router, TopDown
from tddi.devices import choose_device, seeded
from tddi.studies.compare.stream import Stream, lesson_of
from tddi.studies.protocol import Clock, Results, run_stages


@dataclass(frozen=True)
class Trial:
    """`start` is the pretrained backbone, and `routes` the router's choices in the test after each stage."""

    device: str
    start: str | None = None
    routes: Sequence[list[int]] = ()

    @contextmanager
    def setup(self, stream: Stream) -> Iterator[Setup]:
        device = choose_device(self.device)
        with seeded(device, stream.setup.seed):
            yield replace(stream.setup, device=str(device), start=load(b64decode(self.start)) if self.start else None)


def start_task(stream: Stream, trial: Trial) -> Results:
    """The backbone's start, as text so that a cell's file can hold it, and its accuracy on each stage."""
    with trial.setup(stream) as setup:
        setup = replace(setup, task_given=False)
        start = None if setup.pretraining is None else pretrained_weights(setup, setup.pretraining)
        test = stream.benchmark.test.select(stream.sample)
        accuracy = _by_stage(stream, test, _hits(FineTuning(replace(setup, start=start)), test, None))
        return {"weights": start and b64encode(save(start)).decode(), "accuracy": accuracy}


def router_task(stream: Stream, trial: Trial) -> Results:
    with trial.setup(stream) as setup:
        router, clock = Router(setup), Clock(time.thread_time)

        def measure(stage: int) -> list[int]:
            with clock(f"test {stage}"):
                return router.predict(stream.test_after(stage).inputs, None).tolist()

        routes = list(run_stages(stream.lessons, router.learn, measure, clock).values())
        costs = {"seconds": clock.seconds["learn"], "test_seconds": clock.seconds[f"test {setup.stages - 1}"]}
        error = float(np.mean(routes[-1] != stream.benchmark.numbers(stream.benchmark.test)))
        return {"routes": routes, "error": error, "costs": costs | {"parameters": router.parameters()}}


def validation_task(stream: Stream, trial: Trial, name: str, settings: Results, stages: int | None) -> Results:
    """The final accuracy on the end of the training data."""
    stream = stream.for_tuning(stages)
    with trial.setup(stream) as setup:
        method, test = find(name)(setup, **settings), stream.benchmark.test
        run_stages(stream.lessons, method.learn)
        hits = _hits(method, test, stream.benchmark.numbers(test) if setup.task_given or method.needs_task else None)
        return {"accuracy": float(np.mean(_by_stage(stream, test, hits)))}


def method_task(stream: Stream, trial: Trial, name: str, settings: Results) -> Results:
    """For each way to test the method (`blind`, `oracle` or `routed`): its accuracies and its costs."""
    with trial.setup(stream) as setup:
        method, clock, last = find(name)(setup, **settings), Clock(time.thread_time), setup.stages - 1
        told = setup.task_given or method.needs_task
        modes = {"blind": not told, "oracle": told or isinstance(method, TopDown), "routed": trial.routes}
        results: Results = {m: {"matrix": np.full((setup.stages,) * 2, np.nan).tolist()} for m in modes if modes[m]}

        def measure(stage: int) -> list[float] | None:
            for mode, own in results.items() if stage == last or not method.offline else ():
                test = stream.test_after(stage, ahead=mode != "oracle")  # the next stage has no head yet
                tasks = np.array(trial.routes[stage]) if mode == "routed" else stream.benchmark.numbers(test)
                with clock(phase := f"{mode} {stage}"):
                    hits = _hits(method, test, None if mode == "blind" else tasks)
                own["test_seconds"] = clock.seconds[phase]
                own["matrix"][stage] = own["final"] = _by_stage(stream, test, hits)
                if stage == last:
                    sampled = replace(lesson_of(test), labels=hits).select(stream.sample).labels
                    own["matrix"][stage] = _by_stage(stream, test.select(stream.sample), sampled)
            return _routing_errors(stream, method, stage) if isinstance(method, TopDown) and not told else None

        if errors := run_stages(stream.lessons, method.learn, measure, clock):
            results["blind"]["errors"] = list(errors.values())
        count = method.parameters()
        costs = {"seconds": clock.seconds["learn"], "parameters": count and int(count)}
        costs["stored_bytes"] = int(method.stored_bytes())
        return {mode: own | costs for mode, own in results.items()}


def _routing_errors(stream: Stream, method: TopDown, stage: int) -> list[float]:
    """On the sample of each stage. That of a stage yet to come is 1."""
    sample: Any = stream.benchmark.test.select(stream.sample)
    stages = stream.benchmark.numbers(sample)
    wrong = stages > stage
    wrong[~wrong] = method.route(sample.inputs.select(~wrong)) != stages[~wrong]
    return (np.bincount(stages, wrong) / np.bincount(stages)).tolist()


def _hits(method: Method, test: Any, tasks: np.ndarray | None) -> np.ndarray:
    """Whether each label is predicted. Without `tasks`, the method gets the shuffled inputs and nothing else."""
    lesson = lesson_of(test)
    hits = np.zeros(len(lesson.labels), bool)
    for task in [None] if tasks is None else np.unique(tasks).tolist():
        chosen = np.full(len(lesson.inputs), True) if tasks is None else tasks == task
        answers = np.asarray(method.predict(lesson.inputs.select(chosen), task))
        wanted = lesson.labels[chosen[lesson.rows]]
        if answers.shape != wanted.shape:
            raise ValueError(f"predict gave the shape {list(answers.shape)} for {len(wanted)} labels")
        hits[chosen[lesson.rows]] = answers == wanted
    return hits


def _by_stage(stream: Stream, test: Any, hits: np.ndarray) -> list[float]:
    """NaN for a stage that the test lacks."""
    owners, stages = stream.stages_of_labels(test), stream.setup.stages
    with np.errstate(invalid="ignore"):
        return (np.bincount(owners, hits, stages) / np.bincount(owners, minlength=stages)).tolist()
