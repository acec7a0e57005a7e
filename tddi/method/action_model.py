"""The ActionModel: the frozen network that turns macro states into features for a head."""

from collections.abc import Collection
from functools import partial
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.arrays import gather
from tddi.data.sequences import Sequences
from tddi.method.part import Factory, Part, Windowed, perceptron
from tddi.settings import Settings

_NEIGHBOURS, _TOKEN_FEATURES = 3, 96
# Signals are smooth, so their ActionModel skips steps to see further.
_SIGNAL_REACH = (-8, -4, -2, -1, 0, 1, 2, 4, 8)


class ActionModel(Part):
    """`f_t = ActionModel(s_{t-k}, ..., s_{t+k})`, from `[steps, 2k + 1, width]` to `[steps, features]`.

    Attributes:
        output: The layer from features to pretraining's labels or to a number, which a context's head corrects.
    """

    def __init__(self, factory: Factory, width: int, features: int, labels: int) -> None:
        super().__init__("action_model", factory, width, features)
        self.output = nn.Linear(features, max(1, labels), dtype=torch.float32)

    def features(self, states: Tensor, sequences: Sequences, steps: np.ndarray | None = None) -> Tensor:
        """The output at `steps`, given the states of all of `sequences`."""
        return self(gather(states, sequences.windows(self.reach, steps)))


def pool(features: Tensor, sequences: Sequences, steps: np.ndarray | slice = slice(None)) -> Tensor:
    """What the features of `steps` add to the mean of each sequence."""
    rows = sequences.rows[steps]
    shares = features.float() / torch.as_tensor(sequences.lengths[rows, None], device=features.device)
    means = shares.new_zeros(len(sequences), features.shape[1])
    return means.index_add(0, torch.as_tensor(rows, device=features.device), shares)


def for_tokens(settings: Settings, processor_reach: Collection[int] = (0,)) -> tuple[Factory, int]:
    """The default network and its number of features. It reads the 3 nearest states on each side that it may."""
    hidden = _hidden(settings, processor_reach)
    before, after = (list(islice((o for o in count(side, side) if o not in hidden), _NEIGHBOURS)) for side in (-1, 1))
    return perceptron(sorted({*before, 0, *after} - hidden), settings.training.action_units), _TOKEN_FEATURES


def for_vectors(settings: Settings, processor_reach: Collection[int] = (0,)) -> tuple[Factory, int]:
    """The default network, which is one rectified layer, and its number of features."""
    reach = sorted(set(_SIGNAL_REACH) - _hidden(settings, processor_reach))
    return partial(_rectified_layer, reach), settings.training.action_units


def _hidden(settings: Settings, processor_reach: Collection[int]) -> set[int]:
    """The offsets whose states have read the step that `mask_current` hides."""
    return {-offset for offset in processor_reach} if settings.mask_current else set()


def _rectified_layer(reach: list[int], inputs: int, outputs: int) -> Windowed:
    return perceptron(reach)(inputs, outputs).append(nn.ReLU(inplace=True))
