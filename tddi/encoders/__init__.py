"""Frozen encoders, which turn any sequence into a sequence of vectors."""

from pathlib import Path

from tddi.encoders.identities import check_identity, identity
from tddi.encoders.running import Encoder, encode
from tddi.encoders.sentences import SentenceEncoder
from tddi.encoders.words import HuggingFaceEncoder

__all__ = ["Encoder", "HuggingFaceEncoder", "SentenceEncoder", "as_encoder", "check_identity", "encode", "identity"]


def as_encoder(value: Encoder | str | Path, words: bool = False) -> Encoder:
    """The encoder itself, or the Hugging Face model of that name: for sentences or, with `words`, for each word."""
    if isinstance(value, str | Path):
        return HuggingFaceEncoder(value) if words else SentenceEncoder(value)
    if isinstance(value, type) or not callable(value):
        raise TypeError(f"encoder must be a module, a function or a Hugging Face name, but got {value!r}")
    return value
