"""What a direct head is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.context import Context, Statistics
from tddi.method.shared import Schema

Predictor = Callable[[Sequences], np.ndarray]


class DirectHead(ABC):
    """Targets are label indices or real numbers as they were given, one for each step or each sequence."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @abstractmethod
    def add(self, statistics: Statistics, inputs: Sequences, targets: np.ndarray) -> Statistics:
        """A context's statistics, which start empty, after more examples."""

    @abstractmethod
    def merge(self, statistics: Statistics, other: Statistics, labels: list[int]) -> Statistics:
        """Statistics, which start empty, with another context's in them. `labels` renumbers that one's labels."""

    def labels(self, statistics: Statistics) -> Iterable[int]:
        """The indices of the labels that it keeps statistics of, where the processor need not count them."""
        return ()

    @abstractmethod
    def predictor(self, context: Context) -> Predictor | None:
        """None if this context's targets do not suit the head."""
