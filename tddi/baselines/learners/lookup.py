"""A look-up table for cloze, which shows how much of the task takes no network."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tddi.baselines.learners.method import Lesson, Method, Setup
from tddi.data.arrays import MIXER
from tddi.data.sequences import Sequences

# From the loosest to the closest.
_NEIGHBOURS = ((), (1,), (-1,), (-2, -1), (-1, 1), (-1, 1, 2), (-2, -1, 1), (-2, -1, 1, 2))
_UNKNOWN, _END = -1, -2


class Table:
    """The commonest label of each key."""

    def __init__(self) -> None:
        self.keys, self.labels, self.counts = np.zeros((3, 0), np.int64)

    def add(self, keys: np.ndarray, labels: np.ndarray) -> None:
        counts = np.append(self.counts, np.ones_like(labels))
        keys, labels = np.append(self.keys, keys), np.append(self.labels, labels)
        _, first, pairs = np.unique(keys * MIXER + labels, return_index=True, return_inverse=True)
        keys, labels, counts = keys[first], labels[first], np.bincount(pairs, counts).astype(np.int64)
        # Labels are numbered from the most frequent, which wins a tie.
        order = np.lexsort((labels, -counts, keys))
        self.keys, self.labels, self.counts = keys[order], labels[order], counts[order]

    def get(self, keys: np.ndarray, otherwise: np.ndarray | int = _UNKNOWN) -> np.ndarray:
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.labels[places], otherwise)


@dataclass(eq=False)
class LookUp(Method):
    """A stage's table turns its ids into words. The answer is the commonest word among the closest known neighbours."""

    needs_task: ClassVar[bool] = True

    def __post_init__(self) -> None:
        assert self.setup.pretraining is not None
        self.dictionaries: list[Table] = []
        self.tables = {offsets: Table() for offsets in _NEIGHBOURS}
        self._count(self.setup.pretraining)

    @staticmethod
    def obstacle(setup: Setup) -> str | None:
        return None if setup.cloze else "it fills in the hidden words of recipes only"

    def learn(self, lesson: Lesson) -> None:
        self.dictionaries.append(Table())
        self.dictionaries[-1].add(lesson.inputs.values, lesson.labels)
        self._count(lesson)

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        words, answers = inputs.holding(self.dictionaries[task or 0].get(inputs.values)), np.zeros(inputs.size, int)
        for offsets, table in self.tables.items():
            answers = table.get(_keys(words, offsets), answers)
        return answers

    def parameters(self) -> int:
        return sum(3 * len(table.keys) for table in (*self.dictionaries, *self.tables.values()))

    def _count(self, lesson: Lesson) -> None:
        for offsets, table in self.tables.items():
            table.add(_keys(lesson.inputs.holding(lesson.labels), offsets), lesson.labels)


def _keys(words: Sequences, offsets: tuple[int, ...]) -> np.ndarray:
    keys = np.zeros(words.size, np.int64)
    for offset in offsets:
        keys = keys * MIXER + words.around([offset], outside=_END)[:, 0]
    return keys
