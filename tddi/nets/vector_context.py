"""A context over vectors: moments of its data, and the processor and head that follow from them."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.moments import Moments
from tddi.data.sequences import Sequences
from tddi.data.targets import Label
from tddi.nets.context import Context
from tddi.nets.mixture import Regimes, standardised
from tddi.nets.shared import Schema, Shared
from tddi.nets.windows import gather

# The ridge penalty: as many examples as this, of the features' mean variance; and at least this share of all.
_PENALTY, _LEAST_PENALTY = 5.0, 1e-3
_SAME_SCALE = 1.25


class VectorContext(Context):
    """Everything in it is found in closed form.

    Attributes:
        scale: The mean and the spread of each feature in its first data, `[2, features]`.
        windows: The moments of each regime's standardised windows.
        lessons: The moments of the ActionModel's features, followed by the targets or their one-hot codes.
    """

    def __init__(
        self, schema: Schema, scale: np.ndarray, windows: Moments, labels: list[Label], steps_seen: int
    ) -> None:
        super().__init__(labels)
        self.schema, self.scale, self.windows, self.steps_seen = schema, scale, windows, steps_seen
        self.lessons: Moments | None = None

    @property
    def steps(self) -> int:
        return self.steps_seen

    @cached_property
    def regimes(self) -> Regimes:
        if not self.schema.one_step:
            return Regimes.of(self.windows, self.scale.shape[1])
        # Pretraining's spread, in this context's units. Only a domain of quite another scale takes it along.
        spread = np.array(self.schema.spread) / self.scale[1]
        ratio = np.median(spread)
        spread *= ratio.clip(1 / _SAME_SCALE, _SAME_SCALE) / ratio
        return Regimes.of(self.windows, len(spread), torch.as_tensor(spread**2, device=self.windows.mean.device))

    def states(self, shared: Shared, sequences: Sequences) -> Tensor:
        return bounded_states(shared, standardised(sequences.values, self.scale, shared.device), sequences)

    def read_out(self, features: Tensor, output: nn.Linear) -> tuple[Tensor, Tensor, Tensor]:
        if "_head" not in vars(self):
            self._head = (output.weight, output.bias) if self.lessons is None else _ridge(self.lessons, output)
        return features, *self._head


def bounded_states(shared: Shared, frames: Tensor, sequences: Sequences) -> Tensor:
    """The states of standardised frames. `asinh` keeps values far outside the first data apart."""
    return shared.processor(gather(frames.asinh(), sequences.windows(shared.processor.reach)))


def _ridge(lessons: Moments, output: nn.Linear) -> tuple[Tensor, Tensor]:
    size, mean, scatter = output.in_features, lessons.mean[0].double(), lessons.scatter[0].double()
    gram = scatter[:size, :size].clone()
    share = max(_PENALTY / float(lessons.count), _LEAST_PENALTY)
    gram.diagonal().add_(share * gram.diagonal().mean() + 1e-9)
    weight = torch.linalg.solve(gram, scatter[:size, size:]).T
    return weight.float(), (mean[size:] - weight @ mean[:size]).float()
