"""The features of the methods that train no network after the first stage."""

import numpy as np
from sklearn.preprocessing import normalize

from tddi.baselines.learners.backbone import Backbone
from tddi.baselines.learners.method import Setup
from tddi.data.sequences import Sequences

_TOKEN_BUCKETS, _BAG_BUCKETS = 512, 2048
_MOST_VALUES = 1024
_MOST_SCALED_STEPS = 2**14


class Features:
    """A vector of about unit length for each step, or each sequence, of encoded inputs like `first`.

    A frozen network knows the first stage only, so beside its features stand the raw inputs: hashed tokens, or a
    signal's values, stretched to one length. They get the share `raw` of the squared length.
    """

    def __init__(self, network: Backbone, setup: Setup, first: Sequences, per_sequence: bool, raw: float = 0.5) -> None:
        self.network, self.setup, self.per_sequence = network, setup, per_sequence
        self.frames = int(np.clip(_MOST_VALUES // first.values.shape[1], 1, np.median(first.lengths)))
        blocks = self._blocks(next(first.groups(_MOST_SCALED_STEPS)))
        spreads = [np.square(block).sum(1).mean() or 1 for block in blocks]
        self.scales = np.sqrt(np.array([1 - raw, raw])[: len(blocks)] / spreads).astype(np.float32)
        self.size = sum(block.shape[1] for block in blocks)

    def __call__(self, inputs: Sequences) -> np.ndarray:
        return np.hstack([block * scale for block, scale in zip(self._blocks(inputs), self.scales, strict=True)])

    def _blocks(self, inputs: Sequences) -> list[np.ndarray]:
        learned = self.network.read(inputs, per_sequence=self.per_sequence)
        if self.setup.cloze and not self.per_sequence:  # a step's own token is the answer
            return [learned]
        if self.setup.kind != "signals":
            return [normalize(learned), self._hashed(inputs)]
        return [learned, self._stretched(inputs) if self.per_sequence else inputs.values]

    def _hashed(self, inputs: Sequences) -> np.ndarray:
        """With random signs, so that collisions cancel. A root keeps the commonest clues from drowning the words."""
        rows, size = (inputs.rows, _BAG_BUCKETS) if self.per_sequence else (np.arange(inputs.size), _TOKEN_BUCKETS)
        laps, columns = np.divmod(inputs.values.astype(int), size)
        counts = np.zeros((len(inputs) if self.per_sequence else inputs.size, size), np.float32)
        np.add.at(counts, (rows[:, None], columns), (1 - 2 * (laps % 2)).astype(np.float32))
        return normalize(np.sign(counts) * np.sqrt(np.abs(counts)))

    def _stretched(self, inputs: Sequences) -> np.ndarray:
        places = np.rint(np.linspace(0, inputs.lengths - 1, self.frames, axis=1)).astype(int)
        return inputs.values[inputs.starts[:, None] + places].reshape(len(inputs), -1)
