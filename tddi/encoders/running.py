"""Run any encoder, frozen, on rows, and check what it gives."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from tddi.io.errors import one_line


class Encoder(Protocol):
    """A frozen module or callable that gives one sequence's vectors: `[steps, features]`, or `[features]` for one step.

    Text comes as it was given, ids as an int64 tensor and floats as a float32 tensor, on the module's device.
    If there is a method `encode_batch(sequences)`, which returns a result for each, it is called instead.
    """

    def __call__(self, sequence: Any, /) -> torch.Tensor | np.ndarray: ...


def encode(encoder: Encoder, rows: list[Any]) -> list[np.ndarray]:
    """Each row's vectors, float32 `[steps, features]`. An empty row has no steps, and the encoder does not see it.

    >>> encode(lambda text: [len(text), text.count(" ")], ["to be", ""])
    [array([[5., 1.]], dtype=float32), array([], shape=(0, 2), dtype=float32)]
    """
    with _frozen(encoder) as device:
        prepared = each_row(lambda row: _prepared(row, device), dict(enumerate(rows)))
        sequences = {row: sequence for row, sequence in prepared.items() if len(sequence)}
        if sequences and hasattr(encoder, "encode_batch"):
            encoded = each_row(_vectors, _all_at_once(encoder.encode_batch, sequences))
        else:
            encoded = each_row(lambda sequence: _vectors(encoder(sequence)), sequences)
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


def each_row(function: Callable[[Any], Any], by_row: dict[int, Any]) -> dict[int, Any]:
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
        each_row(lambda sequence: encode_batch([sequence]), sequences)  # Names the row, if one is to blame.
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
