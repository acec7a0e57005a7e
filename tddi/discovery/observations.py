"""Sequences with their targets, on their way to a context."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tddi.data.sequences import Sequences
from tddi.data.targets import Label, Targets


@dataclass(frozen=True, eq=False)
class Observations:
    """`arrivals` holds each sequence's number in the stream, from 0."""

    inputs: Sequences
    targets: Targets
    arrivals: np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def size(self) -> int:
        return self.inputs.size

    def select(self, rows: np.ndarray | slice) -> Observations:
        """Some of the sequences, with only their own labels, numbered in order of appearance."""
        inputs, steps = self.inputs.select(rows), self.inputs.steps_of(rows)
        used, first, kinds = np.unique(self.targets.indices[steps], return_index=True, return_inverse=True)
        order = np.argsort(first)
        names = [self.targets.names[label] for label in used[order]]
        targets = replace(self.targets, names=names, indices=np.argsort(order)[kinds])
        return Observations(inputs, targets, self.arrivals[rows])

    @staticmethod
    def join(parts: Sequence[Observations]) -> Observations:
        places: dict[Label, int] = {}
        indices = np.concatenate([part.targets.renumbered(places) for part in parts])
        targets = replace(parts[0].targets, names=list(places), indices=indices)
        arrivals = np.concatenate([part.arrivals for part in parts])
        return Observations(Sequences.join([part.inputs for part in parts]), targets, arrivals)
