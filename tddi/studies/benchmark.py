"""The one type of data that every study takes."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.io.layout import Rows

_VALIDATION_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class PackedRows(Rows):
    """Rows whose inputs, and any targets of steps, are `Sequences`. Lists of millions of tokens would be slow."""

    inputs: Any
    targets: Any = None

    def select(self, indices: Iterable[int]) -> "PackedRows":
        rows = np.fromiter(indices, np.int64)
        return PackedRows(*(own and _selected(own, rows) for own in vars(self).values()))

    @staticmethod
    def of_domains(names: list[str], inputs: list[Sequences], targets: list[Any]) -> "PackedRows":
        domains = [name for name, own in zip(names, inputs, strict=True) for _ in range(len(own))]
        joined = Sequences.join(targets) if isinstance(targets[0], Sequences) else np.concatenate(targets).tolist()
        return PackedRows(Sequences.join(inputs), joined, domains)


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Training and test rows of the same domains. A domain's number is its place in `names`.

    Attributes:
        by_class: Whether each domain brings new classes.
        pretraining: On recipes, rows of none of the domains. The task is then cloze.
        unseen: On recipes, test sentences in one more domain.
    """

    name: str
    train: Rows
    test: Rows
    is_regression: bool = False
    by_class: bool = False
    synthetic: bool = False
    pretraining: Any = None
    unseen: Any = None

    @cached_property
    def names(self) -> list[str]:
        """The domains, in the order in which the training rows bring them."""
        return list(dict.fromkeys(self.train.domains or ()))

    @cached_property
    def trains(self) -> list[Any]:
        """The training rows of each domain."""
        return list(map(self.train.select, self.by_domain(self.train)))

    @cached_property
    def tests(self) -> list[Any]:
        """The test rows of each domain."""
        return list(map(self.test.select, self.by_domain(self.test)))

    @property
    def kind(self) -> str:
        """`text`, `ids` or `signals`."""
        first = next(iter(self.train.inputs))
        return "text" if isinstance(first[0], str) else "signals" if np.ndim(first) == 2 else "ids"

    def numbers(self, rows: Rows) -> np.ndarray:
        """The number of each row's domain."""
        places = {name: place for place, name in enumerate(self.names)}
        return np.array([places[name] for name in rows.domains or ()])

    def by_domain(self, rows: Rows) -> list[np.ndarray]:
        """The row numbers of each domain."""
        numbers = self.numbers(rows)
        return [np.flatnonzero(numbers == domain) for domain in range(len(self.names))]

    def in_order(self, order: Iterable[int]) -> "Benchmark":
        """Only these domains, and in this order."""
        chosen, by_domain = list(order), map(self.by_domain, (self.train, self.test))
        train, test = (np.concatenate([rows[d] for d in chosen]) for rows in by_domain)
        return replace(self, train=self.train.select(train), test=self.test.select(test))

    def sample(self, most: int, seed: int) -> Rows:
        """Up to `most` test rows of each domain, at random."""
        return self.test.select(np.sort(self._drawn(self.test, most, seed)))

    def with_shots(self, shots: int, seed: int) -> "Benchmark":
        """The same test, and up to `shots` training rows of each domain, at random."""
        # Domain by domain, so that the draw cannot change the order of `names`.
        return replace(self, train=self.train.select(self._drawn(self.train, shots, seed)))

    def validation(self) -> np.ndarray:
        """Marks the training rows to tune on: the end of each domain."""
        held = held_out_ends(self.train, _VALIDATION_SHARE)
        # A domain of few rows may have no label twice, and then gives its last rows whatever their labels.
        ends = held_out_ends(replace(self.train, targets=None), _VALIDATION_SHARE)
        for rows in self.by_domain(self.train):
            if not held[rows].any():
                held[rows] = ends[rows]
        return held

    def _drawn(self, rows: Rows, most: int, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        return np.concatenate([np.sort(rng.permutation(own)[:most]) for own in self.by_domain(rows)])


def first_rows(rows: Any, count: int) -> Any:
    return rows.select(range(min(count, len(rows))))


def sequence_labels(rows: Rows) -> list[Any] | None:
    """The targets, if each is one class for a whole sequence."""
    return rows.targets if rows.targets and all(isinstance(label, str | int) for label in rows.targets) else None


def sorted_labels(labels: Iterable[Any]) -> list[Any]:
    """Each label once. Numbers come first and by value, even if a file holds them as text.

    >>> sorted_labels(["10", "b", "9", -1, "a"])
    [-1, '9', '10', 'a', 'b']
    """

    def key(label: Any) -> tuple[float, str]:
        is_number = str(label).strip().removeprefix("-").replace(".", "", 1).isdecimal()
        return float(label) if is_number else math.inf, str(label)

    return sorted(set(labels), key=key)


def held_out_ends(rows: Rows, share: float) -> np.ndarray:
    """Marks the last `share` of each domain's rows, and never all of them.

    Neighbouring rows come from one document or recording, so a random part would flatter every method.
    Recordings are often sorted by label, so with a label per sequence each label's end is taken.
    """
    groups = defaultdict(list)
    for row, key in enumerate(zip(rows.domains or (), sequence_labels(rows) or [None] * len(rows), strict=True)):
        groups[key].append(row)
    held = np.zeros(len(rows), bool)
    for group in groups.values():
        held[group[max(1, len(group) - max(1, round(share * len(group)))) :]] = True
    return held


def _selected(items: Any, rows: np.ndarray) -> Any:
    return items.select(rows) if isinstance(items, Sequences) else [items[row] for row in rows]
