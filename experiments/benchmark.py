"""Time every public call and command beside a baseline, on small, usual and ten times the usual input.

python experiments/benchmark.py cookbooks.jsonl.gz [--kinds '[text]']

Domains are made of the given text by swapping letters or ids, and of seeded autoregressive signals.
Each kind of input runs in a process of its own, which gives its peak memory.
"""

import copy
import json
import multiprocessing
import pickle
import re
import resource
import string
import subprocess
import sys
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from jsonargparse import auto_cli
from scipy.signal import lfilter
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.mixture import GaussianMixture

import tddi
from tddi.io.tables import read_documents

CONTEXTS = 10
USUAL = {"text": 2000, "ids": 2000, "floats": 200}


class Domains:
    """`domains(number, count)` gives inputs; `first` skips some, so that a test meets new ones."""

    def __init__(self, kind: str, source: str) -> None:
        self.kind, texts = kind, [] if kind == "floats" else read_documents(source)
        self.sentences = [sentence for text in texts for sentence in re.split(r"(?<=[.;]) ", text)]
        np.random.default_rng(0).shuffle(self.sentences)

    def __call__(self, number: int, count: int, first: int = 0) -> list[Any]:
        rng = np.random.default_rng(number)
        if self.kind == "floats":
            memory, mixing = rng.uniform(-0.9, 0.9), rng.normal(size=(9, 9))
            noise = np.random.default_rng([number, first]).normal(size=(count, 64, 9))
            return list((lfilter([1], [1, -memory], noise, axis=1) @ mixing).astype(np.float32))
        cipher = str.maketrans(string.ascii_lowercase, "".join(rng.permutation(list(string.ascii_lowercase))))
        texts = [self.sentences[row % len(self.sentences)].translate(cipher) for row in range(first, first + count)]
        if self.kind == "text":
            return texts
        return [[zlib.crc32(word.encode()) % 250_000 for word in text.split()] for text in texts]

    def mixed(self, count: int, turn: int = 0) -> list[Any]:
        share, first = count // CONTEXTS, 25_000 + (1 + turn) * count
        return [row for number in range(CONTEXTS) for row in self(number, share, first + number * share)]


class Rival:
    """The most accurate other router, on scikit-learn: n-gram naive Bayes, or a Gaussian mixture on 8 frames."""

    def __init__(self, kind: str) -> None:
        grams = {"analyzer": "char", "ngram_range": (2, 5)} if kind == "text" else {"analyzer": _ids_and_pairs}
        self.hashing = None if kind == "floats" else HashingVectorizer(norm=None, alternate_sign=False, **grams)
        self.models: list[Any] = []

    def learn(self, inputs: list[Any]) -> None:
        if self.hashing is None:
            self.models.append(GaussianMixture(8, reg_covar=0.01, max_iter=20, tol=0.1).fit(_frames(inputs)))
            return
        counts = np.asarray(self.hashing.transform(inputs).sum(0))[0] + 0.03
        self.models.append(np.log(counts / counts.sum()))
        self.weights = np.stack(self.models, axis=1)

    def route(self, inputs: list[Any]) -> np.ndarray:
        if self.hashing is not None:
            return (self.hashing.transform(inputs) @ self.weights).argmax(1)
        frames = _frames(inputs)
        starts = np.cumsum([0, *(len(row) - 7 for row in inputs[:-1])])
        return np.argmax([np.add.reduceat(model.score_samples(frames), starts) for model in self.models], 0)


def _ids_and_pairs(ids: list[int]) -> list[str]:
    return [*map(str, ids), *map("{} {}".format, ids, ids[1:])]


def _frames(inputs: list[np.ndarray]) -> np.ndarray:
    windows = (np.lib.stride_tricks.sliding_window_view(row, 8, axis=0) for row in inputs)
    return np.concatenate([own.reshape(len(own), -1) for own in windows])


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def seconds(call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    return timed(call, *arguments, **options)[0]


def command(*arguments: Any) -> float:
    return seconds(subprocess.run, [sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def show(name: str, times: list[float], baseline: str = "", theirs: float = 0) -> None:
    """The last two times are the usual size and ten times that; the baseline's is of the usual size."""
    cells = [f"{1000 * value:,.{2 * (value < 0.01)}f}" for value in times]
    growth = f"{times[-1] / times[-2]:.1f}" if len(times) > 1 else ""
    beside = f"{baseline}: {theirs / times[-2:][0]:.2f}" if baseline else ""
    print(f"| {name} | {' | '.join([*[''] * (len(cells) < 3), *cells, ''][:3])} | {growth} | {beside} |", flush=True)


def training(domains: Domains, sizes: list[int]) -> tuple[Any, Rival]:
    """Time learning, and return a router and a rival with ten contexts."""
    router, rival, usual = tddi.DomainRouter(), Rival(domains.kind), sizes[1]
    first = seconds(router.learn, domains(0, usual), domain="0")
    theirs = np.median([seconds(rival.learn, domains(number, usual)) for number in range(CONTEXTS)])
    show("first `learn` of a process", [first], "rival", theirs)
    times = [seconds(tddi.DomainRouter().pretrain, domains(0, size)) for size in sizes]
    show("`pretrain`", times, "rival's `learn`", theirs)
    learning = [seconds(copy.copy(router).learn, domains(1, size), domain="1") for size in sizes]
    show("`learn`", learning, "rival", theirs)
    times = [seconds(copy.copy(router).observe, domains(1, size), window=size) for size in sizes]
    show("`observe`", times, "`learn`", learning[1])
    for number in range(1, CONTEXTS):
        router.learn(domains(number, usual), domain=str(number))
    return router, rival


def routing(domains: Domains, sizes: list[int], router: Any, rival: Rival) -> None:
    """Each time is the median over three inputs that the router has not met."""

    def median(route: Callable[[list[Any]], Any], tests: list[list[Any]]) -> float:
        return float(np.median([seconds(route, test) for test in tests]))

    def choose(inputs: list[Any], router: Any = router) -> list[str]:
        return router.route(inputs).domains

    def judge(inputs: list[Any], router: Any = router) -> np.ndarray:
        return router.route(inputs).unknown

    tests = [[domains.mixed(size, turn) for turn in range(3)] for size in sizes]
    singles = [[row[:64] if isinstance(row, str) else row] for row in domains.mixed(300)]
    judge(domains.mixed(500))  # builds the look-up tables
    for name, route in (("`route`: `domains`", choose), ("`route`: `unknown` too", judge)):
        show(name, [median(route, some) for some in tests], "rival", median(rival.route, tests[1]))
        show(f"{name}, one short input", [median(route, singles)], "rival", median(rival.route, singles))
    join = " ".join if domains.kind == "text" else np.concatenate
    longer = [[join(test[row : row + 10]) for row in range(0, len(test), 10)] for test in tests[2]]
    show("`route`, ten times as long", [median(judge, tests[1]), median(judge, longer)])
    many, times = tddi.DomainRouter(training=tddi.Training(pretrain_steps=20, learn_steps=10)), []
    for number in range(10 * CONTEXTS):
        many.learn(domains(number, sizes[1] // 4), domain=str(number))
        if number + 1 in (CONTEXTS, 10 * CONTEXTS):
            judge(domains.mixed(500), many)
            times.append(median(partial(judge, router=many), tests[1]))
    show("`route`, ten times the contexts", times)
    stream = router.stream()
    steps = [step for row in tests[0][0] for step in (row.split() if isinstance(row, str) else row)]
    show("`stream.step`", [median(stream.step, steps)], "`route`, one short input", median(judge, singles))
    truth, test = np.arange(CONTEXTS).repeat(sizes[1] // CONTEXTS), tests[1][0]
    errors = [np.mean(choices != truth) for choices in (router.route(test).best, rival.route(test))]
    print("| routing error, and the rival's | | {:.2%} and {:.2%} | | | |".format(*errors))


def answering(domains: Domains, sizes: list[int], router: Any) -> None:
    tests = [domains.mixed(size) for size in sizes]
    alone = seconds(router.route, tests[1])
    model = tddi.TDDI()
    for number in range(2):
        inputs = domains(number, sizes[1] // 4)
        model.learn(inputs, [row % 2 for row in range(len(inputs))], domain=str(number))
    times = [seconds(model.predict, test) for test in tests]
    show("`predict`, 2 contexts", times, "with `domain=`", seconds(model.predict, tests[1], domain="0"))
    routed = tddi.RoutedModel(router, {name: torch.nn.Linear(64, 64) for name in router.contexts})
    times = [seconds(routed, torch.zeros(len(test), 64), route_on=test) for test in tests]
    show("`RoutedModel`", times, "`route`", alone)
    reference = domains.mixed(sizes[1] // 2)
    times = [seconds(tddi.monitor, router, test, reference=reference, window=sizes[1] // 4) for test in tests]
    show("`monitor`", times, "`route`", alone)


def files(domains: Domains, sizes: list[int], router: Any, rival: Rival, folder: Path) -> None:
    model, paths = folder / "model", [folder / f"{size}.jsonl" for size in sizes]
    for path, size in zip(paths, sizes, strict=True):
        rows = ({"text" if isinstance(row, str) else "features": row, "domain": "new"} for row in domains(11, size))
        path.write_text("".join(json.dumps(row, default=lambda array: array.round(3).tolist()) + "\n" for row in rows))
    pickled = folder / "rival.pickle"
    saving = seconds(lambda: pickled.write_bytes(pickle.dumps(rival.models)))
    show("`save`", [seconds(router.save, model)], "pickling the rival", saving)
    show("`load`", [seconds(tddi.load, model)], "unpickling it", seconds(lambda: pickle.loads(pickled.read_bytes())))
    tddi.read(paths[0])  # imports `datasets`
    parsing = min(seconds(lambda: list(map(json.loads, paths[1].read_text().splitlines()))) for _ in range(3))
    show("`read`", [min(seconds(tddi.read, path) for _ in range(3)) for path in paths], "`json.loads`", parsing)
    bare = min(command("-c", "import torch") for _ in range(3))
    show("`import torch`", [bare])
    tool, baseline = partial(command, "-m", "tddi"), ("`import torch`", bare)
    show("`tddi --help`", [min(tool("--help") for _ in range(3))], *baseline)
    show("`tddi inspect`", [tool("inspect", model)], *baseline)
    few = min(tool("route", model, paths[0]) for _ in range(3))
    show("`tddi route`", [few, *(tool("route", model, path) for path in paths[1:])], *baseline)
    show("`tddi learn`", [tool("learn", folder / path.stem, path) for path in paths], *baseline)


def measure(kind: str, source: str) -> None:
    domains, sizes = Domains(kind, source), [10, USUAL[kind], 10 * USUAL[kind]]
    print(f"\n| {kind}, ms | {' | '.join(f'{size:,}' for size in sizes)} | growth | baseline's time over ours |")
    print("|---" * 6 + "|")
    router, rival = training(domains, sizes)
    routing(domains, sizes, router, rival)
    answering(domains, sizes, router)
    with TemporaryDirectory() as folder:
        files(domains, sizes, router, rival, Path(folder))
    print(f"| peak memory | | | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB | | |", flush=True)


def main(text: str, kinds: tuple[str, ...] = tuple(USUAL)) -> None:
    for kind in kinds:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(kind, text))
        process.start()
        process.join()


if __name__ == "__main__":
    auto_cli(main)
