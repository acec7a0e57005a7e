"""A sentence encoder for several models of the same texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tddi.encoders.sentences import SentenceEncoder


class EncodedOnce(SentenceEncoder):
    """A sentence encoder that remembers its vectors, however many models read them."""

    def __init__(self, name: str, device: str) -> None:
        super().__init__(name, device=device)
        self.vectors: dict[Any, np.ndarray] = {}

    def embed(self, texts: Sequence[Any]) -> np.ndarray:
        keys = [text if isinstance(text, str) else tuple(text) for text in texts]
        new = [key for key in dict.fromkeys(keys) if key not in self.vectors]
        self.vectors.update(zip(new, super().embed(new), strict=True))
        return np.array([self.vectors[key] for key in keys], np.float32).reshape(len(keys), self.features)
