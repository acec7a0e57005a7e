"""Check and pack the inputs that users pass."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import torch
from torch.utils.data import Dataset

from tddi.data.gaps import with_gaps
from tddi.data.sequences import Sequences
from tddi.data.tokenizer import Tokenizer
from tddi.data.validation import check_types, described, flatten, plain, rows_of
from tddi.settings import MAX_FEATURES, MAX_STEPS, Kind

Inputs = Iterable[Any] | Dataset | Sequences
Form = Literal["text", "ids", "vectors"]

_AS_VECTORS = "a float sequence is [steps, features]: x[:, None] makes it one channel, and x[None] one step"


@dataclass(frozen=True)
class Expected:
    """What inputs must be, as far as that is fixed. Earlier data fixes the `form` and the `features`."""

    kind: Kind | None = None
    form: Form | None = None
    features: int | None = None
    channels_first: bool = False


def pack_inputs(
    inputs: Inputs, tokenizer: Tokenizer, expected: Expected | None = None
) -> tuple[Sequences, Form | None]:
    """Every step's key or vector, and the form that they came in (None if there are no steps)."""
    expected = expected or Expected()
    if isinstance(inputs, Sequences):
        return inputs, "vectors" if inputs.values.ndim == 2 else "ids" if inputs.words is None else "text"
    if getattr(inputs, "ndim", 0) == 2 and "float" in str(getattr(inputs, "dtype", "")) and expected.kind != "vectors":
        raise TypeError(
            "inputs is a 2-D float array, which is ambiguous: pass [x] for one sequence, x[:, None] for a sequence "
            "of one step a row, or x[..., None] for one channel; token ids must be integers"
        )
    texts = rows_of("inputs", inputs)
    rows = [tokenizer.split(row) if isinstance(row, str) else row for row in _without_tables(texts)]
    for number, row in enumerate(rows):
        _check_sequence(number, row)
    first = next((number for number, row in enumerate(rows) if len(row)), None)
    if first is None:
        shape = (0, expected.features) if expected.features else 0
        return Sequences(np.zeros(shape, np.int64), np.zeros(len(rows), np.int64), {}), None
    form = _form(rows[first], expected.kind)
    _check_form(first, form, expected, tokenizer)
    if form == "vectors":
        return _pack_vectors(rows, expected), form
    sequences = _pack_tokens([plain(row) for row in rows], form, tokenizer)
    return replace(sequences, shares=_shares(texts, sequences, tokenizer)), form


def _without_tables(rows: list[Any]) -> list[Any]:
    """A pandas table holds a step in each row. Its columns take the order of the first table's."""
    if (
        not rows
        or isinstance(rows[0], str)
        or (first := next((row for row in rows if hasattr(row, "columns")), None)) is None
    ):
        return rows

    def array(number: int, table: Any) -> np.ndarray:
        if set(table.columns) != set(first.columns):
            raise ValueError(f"inputs[{number}] has the columns {list(table.columns)}, not {list(first.columns)}")
        if others := [name for name, kind in table.dtypes.items() if kind.kind not in "biuf"]:
            raise TypeError(f"inputs[{number}] has the column {others[0]!r}, which is not of numbers; drop it")
        return table.reindex(columns=first.columns).to_numpy(np.float64, na_value=np.nan)

    return [array(number, row) if hasattr(row, "columns") else row for number, row in enumerate(rows)]


def _shares(texts: list[Any], sequences: Sequences, tokenizer: Tokenizer) -> np.ndarray | None:
    found = {row: own for row, text in enumerate(texts) if isinstance(text, str) and (own := tokenizer.shares(text))}
    if not found:
        return None
    shares = np.ones(sequences.size, np.float32)
    for row, own in found.items():
        shares[sequences.starts[row] : sequences.ends[row]] = own
    return shares


def _check_sequence(number: int, row: Any) -> None:
    if not isinstance(row, list | tuple) and not getattr(row, "ndim", 0):
        fix = "; put a single sequence in a list: [sequence]" if isinstance(row, Real) and row == row else ""
        raise TypeError(f"inputs[{number}] is {described(row)}, not a sequence{fix}")
    if len(row) > MAX_STEPS:
        raise ValueError(f"inputs[{number}] has {len(row):,} steps, over the limit of {MAX_STEPS:,}; cut it in pieces")


def _form(row: Any, kind: Kind | None) -> Form:
    step = plain(next(iter(row)))
    if isinstance(step, str):
        return "text"
    return "vectors" if kind == "vectors" or isinstance(step, list | tuple) else "ids"


def _check_form(number: int, form: Form, expected: Expected, tokenizer: Tokenizer) -> None:
    if expected.kind is not None and (form == "vectors") != (expected.kind == "vectors"):
        raise TypeError(f"inputs[{number}] holds {form}, but the model was made with kind={expected.kind!r}")
    # Hashing into buckets gives ids, so such a model takes text and ids alike.
    alike = tokenizer.buckets is not None and "vectors" not in (form, expected.form)
    if expected.form not in (None, form) and not alike:
        if form == "ids" and expected.form == "vectors":
            raise TypeError(f"the model was trained on vectors, but inputs[{number}] is flat; {_AS_VECTORS}")
        raise TypeError(f"the model was trained on {expected.form}, but inputs hold {form}, from inputs[{number}] on")


def _pack_tokens(rows: list[Any], form: Form, tokenizer: Tokenizer) -> Sequences:
    tokens, lengths = flatten(rows)
    if form == "text":
        check_types("inputs", rows, tokens, str, "tokens must be all strings or all integer ids")
        keys, words = tokenizer.keys_and_words(tokens)
        return Sequences(keys, lengths, words if tokenizer.buckets is None else None)
    check_types("inputs", rows, tokens, Integral, f"tokens must be all strings or all integer ids, and {_AS_VECTORS}")
    try:
        return Sequences(np.array(tokens, np.int64), lengths)
    except OverflowError:
        raise ValueError("inputs hold a token id that does not fit in 64 bits") from None


def _pack_vectors(rows: list[Any], expected: Expected) -> Sequences:
    arrays = {number: _vectors(number, row, expected) for number, row in enumerate(rows) if len(row)}
    features = expected.features or next(iter(arrays.values())).shape[1]
    for number, array in arrays.items():
        if array.shape[1] != features:
            source = "the model takes" if expected.features else "the sequences before it have"
            layout = "[channels, steps]" if expected.channels_first else "[steps, features], unless channels_first=True"
            fix = f"; a sequence is {layout}" if len(array) in (features, len(next(iter(arrays.values())))) else ""
            raise ValueError(f"inputs[{number}] has {array.shape[1]} features a step, but {source} {features}{fix}")
    lengths = np.array([len(arrays.get(number, ())) for number in range(len(rows))], np.int64)
    sequences = Sequences(np.concatenate(list(arrays.values())), lengths)
    return with_gaps(sequences)


def _vectors(number: int, row: Any, expected: Expected) -> np.ndarray:
    """A gap, which is None or a masked value, becomes NaN."""
    if isinstance(row, torch.Tensor):
        row = row.to(torch.promote_types(row.dtype, torch.float32)).numpy(force=True)
    if isinstance(row, np.ma.MaskedArray):
        row = np.ma.filled(row.astype(np.promote_types(row.dtype, np.float32)), np.nan)
    try:
        array = np.asarray(row.tolist() if getattr(row, "dtype", None) == np.dtype(object) else row)
    except ValueError:
        raise ValueError(f"inputs[{number}] has steps with different numbers of features") from None
    if array.dtype == object and all(cell is None or isinstance(cell, Real) for cell in array.flat):
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"inputs[{number}] holds text; vectors must be numbers")
    if array.ndim == 1 and expected.kind == "vectors":
        array = array[:, None]
    elif expected.channels_first:
        array = array.T
    if array.ndim != 2:
        raise ValueError(f"inputs[{number}] has the shape {list(array.shape)}; {_AS_VECTORS}")
    if not 0 < array.shape[1] <= MAX_FEATURES:
        raise ValueError(f"inputs[{number}] has {array.shape[1]:,} features a step, but 1 to {MAX_FEATURES:,} fit")
    return array.astype(np.promote_types(array.dtype, np.float32), copy=False)
