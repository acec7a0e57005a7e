"""Recognise the encoder that a model learned on, since the encoder itself is never saved."""

from typing import Any

import numpy as np

from tddi.encoders.running import Encoder, encode
from tddi.encoders.sentences import SentenceEncoder
from tddi.encoders.words import HuggingFaceEncoder

# Saved models depend on the probe and on its projections.
_PROBE = "The quick brown fox doesn't jump over 12 lazy dogs, does it?"
_PROJECTIONS = 16
# Relative to the probe's norm. Half precision moves it by up to 1%, and another model by tens of percent.
_TOLERANCE = 0.02


def identity(encoder: Encoder) -> dict[str, Any] | None:
    """A small record for JSON: the encoder's name and pooling, and a few projections of its output for one sentence.

    None if the encoder cannot read text, or gives other numbers on a second call.

    >>> record = identity(lambda text: [len(text), text.count(" ")])
    >>> record["name"], record["pooling"], record["shape"]
    ('<lambda>', None, [1, 2])
    """
    try:
        first, second = _probe(encoder), _probe(encoder)
    except ValueError:
        if isinstance(encoder, SentenceEncoder | HuggingFaceEncoder):
            raise  # These do read text, so the fault is real.
        return None
    # Stricter than the later check, which an encoder with a little noise would pass only at times.
    return _label(encoder) | first if _alike(first, second, _TOLERANCE / 10) else None


def check_identity(saved: dict[str, Any], encoder: Encoder) -> None:
    """Raise `ValueError` unless `encoder` pools and answers as the one whose `identity` was saved. Names may differ."""
    given = _label(encoder)
    if saved["pooling"] and given["pooling"] and saved["pooling"] != given["pooling"]:
        raise _mismatch(saved, given, "pools another way")
    try:
        probe = _probe(encoder)
    except ValueError as error:
        raise _mismatch(saved, given, "fails on a test sentence") from error
    if not _alike(saved, probe, _TOLERANCE):
        raise _mismatch(saved, given, "gives other vectors for the same sentence")


def _label(encoder: Encoder) -> dict[str, Any]:
    if isinstance(encoder, SentenceEncoder):
        return {"kind": "SentenceEncoder", "name": encoder.name, "pooling": encoder.pooling}
    if isinstance(encoder, HuggingFaceEncoder):
        return {"kind": "HuggingFaceEncoder", "name": encoder.name, "pooling": "text" if encoder.pooled else "word"}
    return {"kind": None, "name": getattr(encoder, "__name__", type(encoder).__name__), "pooling": None}


def _probe(encoder: Encoder) -> dict[str, Any]:
    [vectors] = encode(encoder, [_PROBE])
    # Projections see every feature, even of sparse vectors. Unlike Generator, RandomState never changes its stream.
    random = np.random.RandomState(0)
    projections = [random.standard_normal(vectors.size) @ vectors.ravel() for _ in range(_PROJECTIONS)]
    return {"shape": list(vectors.shape), "probe": [float(f"{value:.6g}") for value in projections]}


def _alike(first: dict[str, Any], second: dict[str, Any], tolerance: float) -> bool:
    distance = np.linalg.norm(np.subtract(first["probe"], second["probe"]))
    return first["shape"] == second["shape"] and bool(distance <= tolerance * np.linalg.norm(first["probe"]))


def _mismatch(saved: dict[str, Any], given: dict[str, Any], cause: str) -> ValueError:
    return ValueError(
        f"the model learned on the encoder {_spelled(saved)}, but was given {_spelled(given)}, which {cause}; "
        "pass the first as encoder=, with the weights that it had then, or learn a new model"
    )


def _spelled(record: dict[str, Any]) -> str:
    """As a user would write it, where that is known."""
    if record["kind"] == "HuggingFaceEncoder":
        return f"HuggingFaceEncoder({record['name']!r}, pooled={record['pooling'] == 'text'})"
    if record["kind"] == "SentenceEncoder":
        return f"SentenceEncoder({record['name']!r}) with {record['pooling']} pooling"
    return repr(record["name"])
