"""Frozen encoders, which turn any sequence into a sequence of vectors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from tddi.data.errors import one_line
from tddi.data.tokenizer import Tokenizer
from tddi.devices import choose_device

_WORDS = Tokenizer(lowercase=False)
_TOKENS_AT_ONCE = 2048
_UNUSED_PARTS = ("pooler.", "decoder.")


class Encoder(Protocol):
    """A frozen module or callable that gives one sequence's vectors: `[steps, features]`, or `[features]` for one step.

    Text comes as it was given, ids as an int64 tensor and floats as a float32 tensor, on the module's device.
    If there is a method `encode_batch(sequences)`, which returns a result for each, it is called instead.
    """

    def __call__(self, sequence: Any, /) -> torch.Tensor | np.ndarray: ...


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
        try:
            with _quiet():
                model, report = AutoModel.from_pretrained(
                    name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
                )
                # Byte-level tokenizers know a word by the space before it.
                self.tokenizer = AutoTokenizer.from_pretrained(
                    name, trust_remote_code=False, add_prefix_space=True, truncation_side="right"
                )
        except (OSError, ValueError) as error:
            kind = OSError if isinstance(error, OSError) else ValueError
            raise kind(f"cannot load the encoder {self.name!r} from disk or the Hub: {one_line(error)}") from error
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(_UNUSED_PARTS)):
            raise ValueError(f"the encoder {self.name!r} lacks weights such as {missing[0]}, which would be random")
        self.features = model.config.hidden_size
        self.limit = min(self.tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512))
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.requires_grad_(False).eval().to(choose_device(device))

    def forward(self, sequence: str | Sequence[str]) -> np.ndarray:
        return self.encode_batch([sequence])[0]

    def encode_batch(self, sequences: Sequence[str | Sequence[str]]) -> list[np.ndarray]:
        """The vectors of each text, `[words, features]`, or `[1, features]` if pooled."""
        texts = [self._words(sequence) for sequence in sequences]
        if not texts:
            return []
        parts = self.tokenizer(
            texts, is_split_into_words=True, truncation=True, max_length=self.limit, return_overflowing_tokens=True
        )
        sums = [np.zeros((1 if self.pooled else len(words), self.features), np.float32) for words in texts]
        counts = [np.zeros((len(vectors), 1), np.float32) for vectors in sums]
        for part, states in self._states(parts["input_ids"]):
            row = parts["overflow_to_sample_mapping"][part]
            for word, state in zip([0] * len(states) if self.pooled else parts.word_ids(part), states, strict=True):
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


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the bars and reports of transformers, then restore the user's settings."""
    from transformers.utils import logging

    with ExitStack() as restore:
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            restore.callback(logging.enable_progress_bar)
        restore.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        yield


def as_encoder(value: Encoder | str | Path) -> Encoder:
    """The encoder itself, or the Hugging Face model of that name."""
    if isinstance(value, str | Path):
        return HuggingFaceEncoder(value)
    if isinstance(value, type) or not callable(value):
        raise TypeError(f"encoder must be a module, a function or a Hugging Face name, but got {value!r}")
    return value


def encode(encoder: Encoder, rows: list[Any]) -> list[np.ndarray]:
    """Each row's vectors, float32 `[steps, features]`. An empty row has no steps, and the encoder does not see it.

    >>> encode(lambda text: [len(text), text.count(" ")], ["to be", ""])
    [array([[5., 1.]], dtype=float32), array([], shape=(0, 2), dtype=float32)]
    """
    with _frozen(encoder) as device:
        prepared = _each(lambda row: _prepared(row, device), dict(enumerate(rows)))
        sequences = {row: sequence for row, sequence in prepared.items() if len(sequence)}
        if sequences and hasattr(encoder, "encode_batch"):
            encoded = _each(_vectors, _all_at_once(encoder.encode_batch, sequences))
        else:
            encoded = _each(lambda sequence: _vectors(encoder(sequence)), sequences)
    encoded = {row: vectors for row, vectors in encoded.items() if vectors.size}
    features = next((vectors.shape[1] for vectors in encoded.values()), 0)
    for row, vectors in encoded.items():
        if vectors.shape[1] != features:
            raise ValueError(f"the encoder gave inputs[{row}] {vectors.shape[1]} features, but earlier rows {features}")
    return [encoded.get(row, np.zeros((0, features), np.float32)) for row in range(len(rows))]


@contextmanager
def _frozen(encoder: Encoder) -> Iterator[torch.device]:
    """Evaluation mode and full precision, with no gradients. Gives the encoder's device."""
    module = encoder if isinstance(encoder, nn.Module) else nn.Module()
    device = next(chain(module.parameters(), module.buffers()), torch.empty(0)).device
    modes = {part: part.training for part in module.modules()}
    if any(modes.values()):
        module.eval()
    try:
        # Not inference mode: what the module cached there could never be trained through again.
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            yield device
    finally:
        for part, training in modes.items():
            if training:
                part.training = True


def _each(function: Callable[[Any], Any], by_row: dict[int, Any]) -> dict[int, Any]:
    results = {}
    for row, value in by_row.items():
        try:
            results[row] = function(value)
        except Exception as error:
            raise ValueError(f"inputs[{row}] cannot be encoded: {one_line(error)}") from error
    return results


def _all_at_once(encode_batch: Callable[[list[Any]], Any], sequences: dict[int, Any]) -> dict[int, Any]:
    try:
        results = list(encode_batch(list(sequences.values())))
    except Exception:
        _each(lambda sequence: encode_batch([sequence]), sequences)  # Names the row, if one is to blame.
        raise
    if len(results) != len(sequences):
        raise ValueError(f"encode_batch gave {len(results)} results for {len(sequences)} sequences")
    return dict(zip(sequences, results, strict=True))


def _prepared(row: Any, device: torch.device) -> Any:
    if isinstance(row, str):
        return row
    if not np.iterable(row):
        raise TypeError(f"{row!r} is not a sequence")
    if not isinstance(row, torch.Tensor) and all(isinstance(item, str) for item in row):
        return list(row)
    numbers = row.detach() if isinstance(row, torch.Tensor) else torch.from_numpy(np.array(list(row)))
    return numbers.to(device, torch.float32 if numbers.is_floating_point() else torch.int64, copy=True)


def _vectors(result: Any) -> np.ndarray:
    if not isinstance(result, torch.Tensor | np.ndarray | list):
        raise TypeError(f"the encoder gave a {type(result).__name__}, not a tensor or an array")
    vectors = np.array(result.float().numpy(force=True) if isinstance(result, torch.Tensor) else result, np.float32)
    if vectors.ndim not in (1, 2):
        raise ValueError(f"the encoder gave the shape {list(vectors.shape)}, not [steps, features] or [features]")
    if not np.isfinite(vectors).all():
        raise ValueError("the encoder gave NaN or infinity")
    return np.atleast_2d(vectors)
