"""Measure the defaults on data as users bring it: unequal sizes, one row a call, a tiny first domain, many contexts.

python experiments/arrivals.py unequal clinc150 --few 5 --small 10 [--encoder NAME]
python experiments/arrivals.py rows ud_languages --shots 300 --domains 3
python experiments/arrivals.py digits
python experiments/arrivals.py many clinc150
"""

import resource
import time
from typing import Any

import numpy as np
from jsonargparse import auto_cli
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from tddi import TDDI, DomainRouter
from tddi.encoders.once import EncodedOnce
from tddi.io.layout import Columns
from tddi.studies.reading import read_benchmark

DRAWS = range(3)


def unequal(data: str, few: int = 5, small: int = 10, others: int | None = None, encoder: str | None = None) -> None:
    """The recall of `small` random domains of `few` examples, when the rest have `others` or all of theirs."""
    split, recalls = read_benchmark(data, Columns()), []
    shared = encoder and EncodedOnce(encoder, "auto")
    for draw in DRAWS:
        rng, router = np.random.default_rng(draw), DomainRouter(encoder=shared)
        chosen = rng.permutation(len(split.names))[:small]
        for domain in rng.permutation(len(split.names)):
            rows = rng.permutation(split.by_domain(split.train)[domain])[: few if domain in chosen else others]
            router.learn(split.train.select(rows).inputs, domain=split.names[domain])
        test = split.test.select(np.flatnonzero(np.isin(split.numbers(split.test), chosen)))
        recalls.append(np.mean(np.array(router.route(test.inputs).domains) == test.domains))
    print(f"{split.name}: recall {np.mean(recalls):.1%}, from", ", ".join(f"{recall:.1%}" for recall in recalls))


def rows(data: str, shots: int = 20, domains: int | None = None) -> None:
    """Learn `shots` rows a domain at once, after a first domain of one row, and one row a call in turns."""
    split, rng = read_benchmark(data, Columns()), np.random.default_rng(0)
    names = split.names[:domains]
    drawn = [rng.permutation(own)[:shots] for own in split.by_domain(split.train)[:domains]]
    test = split.test.select(np.concatenate(split.by_domain(split.test)[:domains]))
    at_once = list(zip(names, drawn, strict=True))
    by_row = [(name, own[row : row + 1]) for row in range(shots) for name, own in at_once if row < len(own)]
    tiny_first = [("tiny", np.array([len(split.train) - 1])), *at_once]
    for way, calls in {"at once": at_once, "after a tiny first domain": tiny_first, "one row a call": by_row}.items():
        model: Any = DomainRouter() if test.targets is None else TDDI()
        for name, own in calls:
            part = split.train.select(own)
            model.learn(part.inputs, *([] if part.targets is None else [part.targets]), domain=name)
        model = model.forget("tiny") if "tiny" in model.contexts else model
        figures = f"routing error {np.mean(np.array(model.route(test.inputs).domains) != test.domains):.2%}"
        if test.targets is not None:
            given, wanted = (
                np.concatenate(list(map(np.ravel, own))) for own in (model.predict(test.inputs), test.targets)
            )
            figures += f", accuracy {np.mean(given == wanted):.2%}"
        print(f"{split.name}, {way}: {figures}", flush=True)


def digits() -> None:
    """scikit-learn's digits as sequences of 8 rows, with two classes in each of five stages."""
    images, labels = load_digits(return_X_y=True)
    errors = []
    for draw in DRAWS:
        parts = train_test_split(images.reshape(-1, 8, 8) / 16, labels, random_state=draw, stratify=labels)
        model, (train, test, known, truth) = TDDI(seed=draw), parts
        for stage in range(5):
            model.learn(train[known // 2 == stage], known[known // 2 == stage], domain=str(stage))
        errors.append(np.mean(model.predict(test) != truth))
    print(f"digits: error {np.mean(errors):.2%}")


def many(data: str, contexts: int = 1000, shots: int = 50) -> None:
    """The time to learn one more context and then route, and the peak memory. Contexts repeat the data's domains."""
    split, rng, router = read_benchmark(data, Columns()), np.random.default_rng(0), DomainRouter()
    domains, seconds = split.by_domain(split.train), []
    for number in range(contexts + 3):
        inputs = split.train.select(rng.permutation(domains[number % len(domains)])[:shots]).inputs
        start = time.perf_counter()
        router.learn(inputs, domain=str(number))
        if number >= contexts:
            router.route(inputs[:1]).unknown.any()
            seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{split.name}: one more context and a route take {np.median(seconds):.2f} s; the peak is {peak:.2f} GB")


if __name__ == "__main__":
    auto_cli([unequal, rows, digits, many])
