"""Benchmarks that need no file: permuted and split images by name, and the streams of an Avalanche benchmark."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from tddi.io.hub import read_from_hub
from tddi.io.layout import Rows
from tddi.studies.settings import NAMED

_STAGES = 5
_Stages = dict[str, tuple[Any, Any]]  # the inputs and the labels of each


@dataclass(frozen=True, eq=False)
class Named:
    """Each domain is a stage. With `by_class`, each stage brings classes of its own."""

    name: str
    train: Rows
    test: Rows
    by_class: bool


def named_rows(data: Any, seed: int) -> Named | None:
    """The benchmark that `data` names or is, or None. The seed draws the permutations, and never the test part."""
    if hasattr(data, "train_stream") and hasattr(data, "test_stream"):
        return _from_avalanche(data)
    if not isinstance(data, str) or data not in NAMED:
        return None
    parts, by_class = _mnist() if data.endswith("mnist") else _digits(), data.startswith("split")
    train, test = (_rows(_split(*part) if by_class else _permuted(*part, seed)) for part in parts)
    return Named(data, train, test, by_class)


def _digits() -> list[tuple[np.ndarray, np.ndarray]]:
    digits = load_digits()
    parts = train_test_split(np.arange(len(digits.target)), test_size=0.25, random_state=0, stratify=digits.target)
    return [(digits.images[rows].astype(np.float32) / 16, digits.target[rows]) for rows in parts]


def _mnist() -> list[tuple[np.ndarray, np.ndarray]]:
    parts = (read_from_hub("ylecun/mnist", None, split).with_format("numpy")[:] for split in ("train", "test"))
    return [(part["image"].astype(np.float32) / 255, part["label"]) for part in parts]


def _split(images: np.ndarray, labels: np.ndarray) -> _Stages:
    return {f"{2 * n}, {2 * n + 1}": (images[labels // 2 == n], labels[labels // 2 == n]) for n in range(_STAGES)}


def _permuted(images: np.ndarray, labels: np.ndarray, seed: int) -> _Stages:
    pixels, rng = images.reshape(len(images), -1), np.random.default_rng(seed)
    shuffled = (pixels.take(rng.permutation(pixels.shape[1]), axis=1).reshape(images.shape) for _ in range(_STAGES))
    return {f"permutation {number}": (own, labels) for number, own in enumerate(shuffled, 1)}


def _rows(stages: _Stages) -> Rows:
    inputs = [sequence for own, _ in stages.values() for sequence in own]
    targets = [int(label) for _, labels in stages.values() for label in labels]
    return Rows(inputs, targets, [name for name, (own, _) in stages.items() for _ in own])


def _from_avalanche(benchmark: Any) -> Named:
    train, test = _experiences(benchmark.train_stream), _experiences(benchmark.test_stream)
    classes = {name: set(labels) for name, (_, labels) in train.items()}
    by_class = sum(map(len, classes.values())) == len(set().union(*classes.values()))
    if len(train) < 2 or (len(test) != len(train) and not by_class):
        counts = f"{len(train)} training and {len(test)} test experiences"
        raise ValueError(f"the benchmark has {counts}, but a study needs at least 2 stages, and a test for each")
    tested = _rows(test)
    if by_class:  # one test experience may serve all stages
        stages = {label: name for name, own in classes.items() for label in own}
        if unlearned := set(tested.targets or ()).difference(stages):
            raise ValueError(f"the benchmark tests the class {min(unlearned)}, which no training experience has")
        tested = Rows(tested.inputs, tested.targets, [stages[label] for label in tested.targets or ()])
    return Named("Avalanche benchmark", _rows(train), tested, by_class)


def _experiences(stream: Iterable[Any]) -> _Stages:
    stages = {}
    for number, experience in enumerate(stream):
        dataset = experience.dataset.eval()  # random augmentations would give other data on every run
        items = [dataset[row] for row in range(len(dataset))]
        if not items or any(np.ndim(item[1]) or item[1] != int(item[1]) for item in items):
            raise ValueError(f"experience {number} of the benchmark must hold examples with one class each")
        stages[f"experience {number}"] = [_sequence(item[0]) for item in items], [int(item[1]) for item in items]
    return stages


def _sequence(example: Any) -> Any:
    """An image's steps are its rows. A flat vector is one step, unless it holds token ids."""
    values = np.asarray(example)
    if values.ndim == 1 and values.dtype.kind in "iu":
        return values.tolist()
    if values.ndim == 3 and not hasattr(example, "getbands"):  # a tensor has its channels first, unlike a PIL image
        values = values.transpose(1, 2, 0)
    return values.reshape(len(values) if values.ndim > 1 else 1, -1).astype(np.float32)
