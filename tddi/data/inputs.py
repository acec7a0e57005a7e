"""Check and pack the inputs and targets that users pass."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from typing import Any, Literal

import numpy as np

from tddi.data.arrays import distinct
from tddi.data.sequences import Sequences
from tddi.data.tokenizer import Tokenizer

Inputs = Collection[Any] | Sequences
Label = str | int
Form = Literal["text", "ids"]


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels as they were given, and for each step an index into them."""

    names: list[Label]
    indices: np.ndarray
    per_sequence: bool

    def among(self, known: Sequence[Label]) -> tuple[np.ndarray, list[Label]]:
        """Each step's index in `known` followed by the labels that it lacks; and those labels."""
        places = {label: place for place, label in enumerate(known)}
        return self.renumbered(places), list(places)[len(known) :]

    def renumbered(self, places: dict[Label, int]) -> np.ndarray:
        """Each step's number in `places`, which gains the labels that it lacks."""
        return np.array([places.setdefault(name, len(places)) for name in self.names], np.int64)[self.indices]


def pack_inputs(inputs: Inputs, tokenizer: Tokenizer) -> tuple[Sequences, Form | None]:
    """The key of every token, and the form that the tokens came in (None if there are none)."""
    if isinstance(inputs, Sequences):
        return inputs, "ids"
    rows = [tokenizer.split(row) if isinstance(row, str) else row for row in _rows("inputs", inputs)]
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple):
            fix = "; put a single sequence in a list: [sequence]" if isinstance(row, Integral) else ""
            raise TypeError(f"inputs[{number}] is {_described(row)}, not a sequence{fix}")
    tokens, lengths = _flatten(rows)
    if not tokens:
        return Sequences(np.zeros(0, np.int64), lengths), None
    is_text = isinstance(tokens[0], str)
    _check_types("inputs", rows, tokens, str if is_text else Integral, "all strings or all integer ids")
    if is_text:
        return Sequences(tokenizer.keys(tokens), lengths), "text"
    try:
        return Sequences(np.array(tokens, np.int64), lengths), "ids"
    except OverflowError:
        raise ValueError("inputs hold a token id that does not fit in 64 bits") from None


def pack_targets(targets: Inputs, inputs: Sequences, cloze: Tokenizer | None = None) -> Targets:
    """A label for every step of `inputs`. With `cloze`, a string is a text to split, not one label."""
    if isinstance(targets, Sequences):
        _check_lengths(targets.lengths, inputs)
        values, indices = distinct(targets.values)
        return Targets(values.tolist(), indices, per_sequence=False)
    rows = [cloze.split(row) if cloze and isinstance(row, str) else row for row in _rows("targets", targets)]
    per_step = [isinstance(row, list | tuple) for row in rows]
    if any(per_step) and not all(per_step):
        raise ValueError(
            f"targets[{per_step.index(True)}] has a label per step, but targets[{per_step.index(False)}] "
            f"is {_described(rows[per_step.index(False)])}; give every sequence one or the other"
        )
    per_sequence = not any(per_step)
    rows = [[row] for row in rows] if per_sequence else rows
    labels, lengths = _flatten(rows)
    _check_types("targets", rows, labels, (str, Integral, np.bool_), "strings or integers")
    _check_lengths(lengths, inputs, per_sequence)
    places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    indices = np.fromiter(map(places.__getitem__, labels), np.int64, len(labels))
    names = [_plain(label) for label in places]
    return Targets(names, np.repeat(indices, inputs.lengths) if per_sequence else indices, per_sequence)


def _rows(name: str, collection: Any) -> list[Any]:
    if isinstance(collection, str | bytes):
        raise TypeError(f"{name} is one string, not a collection; put it in a list: [text]")
    if hasattr(collection, "columns") or hasattr(collection, "column_names"):
        raise TypeError(f"{name} is a whole table; pass one of its columns")
    if isinstance(collection, Mapping | Set) or not hasattr(collection, "__len__"):
        raise TypeError(f"{name} is {_described(collection)}; pass a list with one item per sequence")
    rows = _plain(collection)
    if name == "inputs" and getattr(collection, "ndim", 0) == 2 and "float" in str(collection.dtype):
        raise TypeError(
            "inputs is a 2-D float array; cast token ids to integers, with one row per sequence "
            "(sequences of float vectors are not supported)"
        )
    return [_plain(row) for row in rows]


def _plain(value: Any) -> Any:
    """Arrays, tensors and their scalars as Python's own types."""
    return value.tolist() if hasattr(value, "tolist") else value


def _flatten(rows: list[Any]) -> tuple[list[Any], np.ndarray]:
    return list(chain.from_iterable(rows)), np.fromiter(map(len, rows), np.int64, len(rows))


def _check_types(name: str, rows: list[Any], items: list[Any], allowed: Any, expected: str) -> None:
    if all(issubclass(kind, allowed) for kind in set(map(type, items))):
        return
    for number, row in enumerate(rows):
        for item in row:
            if not isinstance(item, allowed):
                what = "tokens" if name == "inputs" else "labels"
                raise TypeError(f"{name}[{number}] holds {_described(item)}; {what} must be {expected}")


def _check_lengths(lengths: np.ndarray, inputs: Sequences, per_sequence: bool = False) -> None:
    if len(lengths) != len(inputs):
        raise ValueError(f"inputs has {len(inputs)} sequences, but targets has {len(lengths)}")
    if not per_sequence and (lengths != inputs.lengths).any():
        row = int(np.argmax(lengths != inputs.lengths))
        raise ValueError(
            f"inputs[{row}] has {inputs.lengths[row]} tokens, but targets[{row}] has {lengths[row]} labels"
        )


def _described(value: Any) -> str:
    if value is None:
        return "None"
    kind = type(value).__name__
    return f"the {kind} {value!r}" if isinstance(value, int | float | str) else f"a {kind}"
