"""A vector for each text, from a sentence-transformers model."""

import json
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from tddi.data.validation import rows_of
from tddi.devices import choose_device, inference
from tddi.encoders.pretrained import USUAL_LIMIT, loading, positions, refuse_missing
from tddi.encoders.running import each_row

# Tokenizers read a whole string before they truncate it, so it is cut first, far beyond what the model will read.
_CHARACTERS_A_TOKEN = 100
_MOST_CHARACTERS = 1_000_000
_CJK = r"[\u3001-\u30ff\u3400-\u9fff]"
_SPACE_OF_SPLITTING = re.compile(
    rf"""[ ](?=[.,;:!?%)\]}}]+(?:[ ]|$))                # stop .
    | (?<=[(\[{{])[ ]                                   # ( aside
    | [ ](?=(?:n['\u2019]t|['\u2019][ ]?(?:s|t|d|m|re|ve|ll))\b)  # do n't, it 's
    | (?<=[ ]['\u2019])[ ](?=(?:s|t|d|m|re|ve|ll)\b)    # don ' t
    | (?<={_CJK})[ ](?={_CJK})""",
    re.IGNORECASE | re.VERBOSE,
)
# A call changes its tokenizer's settings. A lock in each encoder could be neither copied nor pickled.
_ENCODING = threading.Lock()


class SentenceEncoder(nn.Module):
    """One vector a text, with the pooling, normalisation, default prompt and length limit that the model declares.

    A plain transformers checkpoint gets mean pooling, or its last token if it is a causal language model.
    No code that comes with the model is run, and its weights must be safetensors.

    Args:
        name: A model on the Hub, or a folder.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.

    Attributes:
        pooling: Such as `mean` or `cls`; `own` for a model with no pooling module.
        features: The length of a vector.
    """

    def __init__(self, name: str | Path, device: str | torch.device = "auto") -> None:
        super().__init__()
        self.name, device = str(name), choose_device(device)
        self.model = _load(self.name)
        self.pooling = _pooling(self.model)
        self.features: int = self.model.get_embedding_dimension()
        self._characters = int(min(_CHARACTERS_A_TOKEN * (self.model.max_seq_length or np.inf), _MOST_CHARACTERS))
        self._keeps_end = getattr(self.model.tokenizer, "truncation_side", "right") == "left"
        self.requires_grad_(False).eval().to(device)

    def embed(self, texts: Sequence[str | Sequence[str]]) -> np.ndarray:
        """The vectors, float32 `[len(texts), features]`; zeros for a blank text.

        A string is read as it is. A list of tokens is joined, with punctuation and contractions put back together.
        """
        return self._embed(list(each_row(self._text, dict(enumerate(rows_of("texts", texts)))).values()))

    def forward(self, sequence: str | Sequence[str]) -> np.ndarray:
        return self.encode_batch([sequence])[0]

    def encode_batch(self, sequences: Sequence[str | Sequence[str]]) -> list[np.ndarray]:
        """Each text as a sequence of one step, `[1, features]`."""
        return list(self._embed([self._text(sequence) for sequence in sequences])[:, None])

    def _text(self, sequence: Any) -> str:
        if isinstance(sequence, str):
            text = self._cut(sequence)
        elif np.iterable(sequence) and all(isinstance(token, str) for token in sequence):
            text = _SPACE_OF_SPLITTING.sub("", self._cut(" ".join(filter(None, sequence))))
        else:
            found = "None" if sequence is None else "bytes" if isinstance(sequence, bytes) else "numbers"
            raise TypeError(f"{self.name} reads strings and lists of strings, not {found}")
        return text.encode(errors="replace").decode()  # Tokenizers refuse lone surrogates.

    def _cut(self, text: str) -> str:
        if len(text) <= self._characters:
            return text
        return text.rstrip()[-self._characters :] if self._keeps_end else text.lstrip()[: self._characters]

    def _embed(self, texts: list[str]) -> np.ndarray:
        distinct = {text: row for row, text in enumerate(dict.fromkeys(filter(str.strip, texts)))}
        vectors = np.zeros((len(distinct) + 1, self.features), np.float32)
        if distinct:
            with _ENCODING, inference(self.model.device):
                vectors[:-1] = self.model.encode(list(distinct), show_progress_bar=False)
        if not np.isfinite(vectors).all():
            raise ValueError(f"the encoder {self.name!r} gave NaN or infinity")
        return vectors[[distinct.get(text, -1) for text in texts]]


def _load(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer, SentenceTransformerModelCardData
        from sentence_transformers.base.modules import Transformer
    except ImportError as error:
        raise ImportError("a sentence encoder needs sentence-transformers: pip install 'tddi[hf]'") from error
    with loading(name):
        _refuse_pickles(name)
        model = SentenceTransformer(
            name,
            device="cpu",
            trust_remote_code=False,
            model_kwargs={"dtype": torch.float32, "use_safetensors": True},
            # Or the Hub would be asked about a local folder, by its path, to fill in a model card.
            model_card_data=SentenceTransformerModelCardData(local_files_only=True),
        )
    if not set(model.modalities) <= {"text", "message"}:
        raise ValueError(
            f"the encoder {name!r} reads media, and would open the URLs and paths in texts; use a text model"
        )
    for module in model.modules():
        if isinstance(module, Transformer):
            _complete(name, module)
    return model


def _refuse_pickles(name: str) -> None:
    """`use_safetensors` covers the transformer, but not the modules after it."""
    from sentence_transformers.util import load_file_path

    listing = load_file_path(name, "modules.json") if Path(name).is_dir() or name.count("/") == 1 else None
    for folder in [module["path"] for module in json.loads(Path(listing).read_bytes())] if listing else []:
        if not load_file_path(name, "model.safetensors", folder) and load_file_path(name, "pytorch_model.bin", folder):
            raise ValueError(f"{Path(folder, 'pytorch_model.bin')} is a pickle; save the weights as safetensors")


def _complete(name: str, transformer: Any) -> None:
    """Check the weights, and supply what a plain checkpoint leaves out: a length limit and a padding token."""
    from transformers.tokenization_utils_base import LARGE_INTEGER

    model, tokenizer = transformer.auto_model, transformer.tokenizer
    # sentence-transformers drops the loading report, but transformers marks each weight that it read.
    refuse_missing(name, (key for key, value in model.named_parameters() if not hasattr(value, "_is_hf_initialized")))
    declared = tokenizer.model_max_length if tokenizer.model_max_length < LARGE_INTEGER else None
    transformer.max_seq_length = min(filter(None, [declared, positions(model)]), default=USUAL_LIMIT)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)  # Once masked, its id does not matter.


def _pooling(model: Any) -> str:
    modes = [module.pooling_mode for module in model.modules() if hasattr(module, "pooling_mode")]
    return "+".join(mode if isinstance(mode, str) else "+".join(mode) for mode in modes) or "own"
