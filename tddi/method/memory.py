"""Center's table of the state histories that pretraining saw."""

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.sequences import Sequences
from tddi.statistics.table import Table
from tddi.statistics.trigram import Trigram

# A float32 adds this many powers of two exactly.
_BITS = 24
_MIXER = 0x1F83D9ABFB41BD6B


class Memory(nn.Module):
    """A trigram over the sign patterns of macro states.

    A state gives one bit a dimension, so the table too sees only what passes the bottleneck.
    """

    powers: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        dimensions = torch.arange(width)
        powers = torch.zeros(width, -(-width // _BITS), dtype=torch.float32)
        powers[dimensions, dimensions // _BITS] = (2 ** (dimensions % _BITS)).float()
        self.register_buffer("powers", powers, persistent=False)
        self.trigram = Trigram()
        self.marginal = Table(absent=np.nan)

    def codes(self, states: Tensor) -> np.ndarray:
        """A hash of each state's signs; 0 for the zeros before a sequence."""
        words = (states.sign() @ self.powers).cpu().numpy().astype(np.int64)
        codes = words[..., 0]
        for word in range(1, words.shape[-1]):
            codes = codes * _MIXER + words[..., word]
        return codes

    def fit(self, codes: Sequences) -> None:
        self.trigram.fit(codes.around((-2, -1, 0)))
        distinct, counts = np.unique(codes.values, return_counts=True)
        self.marginal.fill(distinct, counts / codes.size)

    def log_ratio(self, codes: np.ndarray) -> np.ndarray:
        """`-log p(s | past) / p(s)`, or NaN for an `s` that pretraining never saw.

        `codes` is `[steps, 3 or more]` and ends with that of `s`.
        """
        codes = codes[:, -3:]
        return np.log(self.marginal.get(codes[:, -1]) / self.trigram.probability(codes, 1 / len(self.marginal)))
