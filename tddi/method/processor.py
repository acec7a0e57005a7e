"""The processor: the part of a context that turns observations into macro states."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from tddi.data.sequences import Sequences
from tddi.method.shared import Shared


class Processor(nn.Module, ABC):
    """`s_t = Processor(o_t and its neighbours)`, from tokens `[steps]` or frames `[steps, features]` to states.

    Each context has its own, and it is all that stands between a domain's observations and the shared networks.
    `TokenProcessor` and `VectorProcessor` are its two kinds.
    """

    @abstractmethod
    def states(self, shared: Shared, sequences: Sequences) -> Tensor:
        """The macro states, `[steps, width]`."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """What is saved."""
