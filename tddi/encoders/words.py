"""A vector for each word, from a Hugging Face text model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from tddi.data.tokenizer import Tokenizer
from tddi.devices import choose_device
from tddi.encoders.pretrained import USUAL_LIMIT, loading, positions, refuse_missing

_WORDS = Tokenizer(lowercase=False)
_TOKENS_AT_ONCE = 2048


class _Part(NamedTuple):
    """As much of one row as the model reads at once, and the word of each token: None for special tokens."""

    row: int
    ids: list[int]
    words: Sequence[int | None]


class HuggingFaceEncoder(nn.Module):
    """The last hidden states of a Hugging Face text model, averaged over each word's pieces.

    A list of strings gives one vector an item, zeros where the model reads nothing in it. A text too long for the
    model is encoded in parts. No code that comes with the model is run.

    Args:
        name: A model on the Hub, or a folder.
        pooled: Give one vector a text instead, the mean over all its tokens.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
    """

    def __init__(self, name: str | Path, *, pooled: bool = False, device: str | torch.device = "auto") -> None:
        super().__init__()
        try:
            from transformers import AutoModel, AutoTokenizer
        except ImportError as error:
            raise ImportError("a Hugging Face encoder needs transformers: pip install 'tddi[hf]'") from error
        self.name, self.pooled = str(name), pooled
        with loading(self.name):
            model, report = AutoModel.from_pretrained(
                name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
            # Byte-level tokenizers know a word by the space before it.
            self.tokenizer = AutoTokenizer.from_pretrained(
                name, trust_remote_code=False, add_prefix_space=True, truncation_side="right"
            )
        refuse_missing(self.name, report["missing_keys"])
        self.features = model.config.hidden_size
        self.limit = min(self.tokenizer.model_max_length, positions(model) or USUAL_LIMIT)
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.requires_grad_(False).eval().to(choose_device(device))

    def forward(self, sequence: str | Sequence[str]) -> np.ndarray:
        return self.encode_batch([sequence])[0]

    def encode_batch(self, sequences: Sequence[str | Sequence[str]]) -> list[np.ndarray]:
        """The vectors of each text, `[words, features]`, or `[1, features]` if pooled."""
        texts = [self._words(sequence) for sequence in sequences]
        if not texts:
            return []
        parts = list(self._parts(texts) if self.tokenizer.is_fast else self._parts_word_by_word(texts))
        sums = [np.zeros((1 if self.pooled else len(words), self.features), np.float32) for words in texts]
        counts = [np.zeros((len(vectors), 1), np.float32) for vectors in sums]
        for part, states in self._states([part.ids for part in parts]):
            row = parts[part].row
            for word, state in zip([0] * len(states) if self.pooled else parts[part].words, states, strict=True):
                if word is not None:
                    sums[row][word] += state
                    counts[row][word] += 1
        return [np.divide(total, count.clip(1), out=total) for total, count in zip(sums, counts, strict=True)]

    def _words(self, sequence: Any) -> list[str]:
        if isinstance(sequence, str):
            return [sequence] if self.pooled else _WORDS.split(sequence)
        if not all(isinstance(word, str) for word in sequence):
            raise TypeError(f"{self.name} reads strings and lists of strings, not numbers")
        return list(sequence)

    def _parts(self, texts: list[list[str]]) -> Iterator[_Part]:
        parts = self.tokenizer(
            texts, is_split_into_words=True, truncation=True, max_length=self.limit, return_overflowing_tokens=True
        )
        for part, row in enumerate(parts["overflow_to_sample_mapping"]):
            yield _Part(row, parts["input_ids"][part], parts.word_ids(part))

    def _parts_word_by_word(self, texts: list[list[str]]) -> Iterator[_Part]:
        """Tokenizers written in Python, such as ByT5's, neither trace pieces to words nor cut a text into parts."""
        sample = self.tokenizer("a", return_special_tokens_mask=True)
        content = np.flatnonzero(np.equal(sample["special_tokens_mask"], 0))
        opening, closing = sample["input_ids"][: content[0]], sample["input_ids"][content[-1] + 1 :]
        room = self.limit - len(opening) - len(closing)
        for row, words in enumerate(texts):
            ids: list[int] = []
            owners: list[int | None] = []
            for number, word in enumerate(words):
                # The space between words is a byte like any other, and counts with the word after it.
                pieces = self.tokenizer.encode(
                    f" {word}" if ids and word else word, add_special_tokens=False, verbose=False
                )
                ids += pieces
                owners += [number] * len(pieces)
            for start in range(0, len(ids), room):
                part = slice(start, start + room)
                yield _Part(
                    row, opening + ids[part] + closing, [None] * len(opening) + owners[part] + [None] * len(closing)
                )

    def _states(self, parts: list[list[int]]) -> Iterator[tuple[int, np.ndarray]]:
        """Each part's number and hidden states. Parts of like length share a batch, so that little is padding."""
        waiting = sorted((part for part, ids in enumerate(parts) if ids), key=lambda part: -len(parts[part]))
        while waiting:
            size = max(1, _TOKENS_AT_ONCE // len(parts[waiting[0]]))
            batch, waiting = waiting[:size], waiting[size:]
            # Padding on the right moves no position, and once masked its id does not matter.
            ids = nn.utils.rnn.pad_sequence([torch.tensor(parts[part]) for part in batch], True, padding_value=-1)
            ids = ids.to(self.model.device)
            states = self.model(input_ids=ids.clamp(0), attention_mask=(ids >= 0).long()).last_hidden_state
            for part, padded in zip(batch, states.float().numpy(force=True), strict=True):
                yield part, padded[: len(parts[part])]
