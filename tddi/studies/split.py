"""A user's data with a domain column, as training rows and test rows."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tddi.io.errors import blaming
from tddi.io.layout import Columns, name_of
from tddi.io.roles import expected_names, find_column
from tddi.io.rows import Rows, read_rows
from tddi.io.sources import batches_of

_USUAL_TARGETS = ("target", "tags", "label")


@dataclass(frozen=True, eq=False)
class Split:
    """Training and test rows of the same domains. A domain's number is its place in `names`."""

    name: str
    train: Rows
    test: Rows
    is_regression: bool = False

    @cached_property
    def names(self) -> list[str]:
        """The domains, in the order in which the training rows bring them."""
        return list(dict.fromkeys(self.train.domains or ()))

    @property
    def kind(self) -> str:
        """`text`, `ids` or `signals`."""
        first = self.train.inputs[0]
        return "text" if isinstance(first[0], str) else "signals" if np.ndim(first) == 2 else "ids"

    def numbers(self, rows: Rows) -> np.ndarray:
        """The number of each row's domain."""
        places = {name: place for place, name in enumerate(self.names)}
        return np.array([places[name] for name in rows.domains or ()])

    def by_domain(self, rows: Rows) -> list[np.ndarray]:
        """The row numbers of each domain."""
        numbers = self.numbers(rows)
        return [np.flatnonzero(numbers == domain) for domain in range(len(self.names))]

    def sample(self, most: int, seed: int) -> Rows:
        """Up to `most` test rows of each domain, at random."""
        return self.test.select(np.sort(self._drawn(self.test, most, seed)))

    def with_shots(self, shots: int, seed: int) -> "Split":
        """The same test, and up to `shots` training rows of each domain, at random."""
        # Domain by domain, so that the draw cannot change the order of `names`.
        return replace(self, train=self.train.select(self._drawn(self.train, shots, seed)))

    def _drawn(self, rows: Rows, most: int, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        return np.concatenate([np.sort(rng.permutation(own)[:most]) for own in self.by_domain(rows)])


def read_split(
    source: Any, columns: Columns, test_source: Any = None, test_share: float = 0.1, task: str | None = None
) -> Split:
    """Read a folder's `train.*` and `test.*`, or one source; without a test source, hold out each domain's end.

    Empty sequences are left out.
    """
    name = Path(name_of(source)).expanduser().resolve().name
    if train_source := _file_in(source, "train"):
        source, test_source = train_source, _file_in(source, "test") if test_source is None else test_source
    if columns.target is None:
        with blaming(source):
            present = next((own.columns for own in batches_of(source, columns, expected_names(columns, columns))), {})
        columns = replace(columns, target=next(filter(None, (find_column(present, n) for n in _USUAL_TARGETS)), None))
    train = _read(source, columns, task=task)
    task = task or ("regression" if _has_real_targets(train) else "classes")
    if test_source is None:
        held = held_out_ends(train, test_share)
        train, test = train.select(np.flatnonzero(~held)), train.select(np.flatnonzero(held))
    else:
        # The test file alone could suggest another task, or another shape of targets.
        per_step = any(isinstance(target, list) for target in train.targets or ())
        test = _read(test_source, columns, task=task, per_step=per_step)
    split = Split(name, train, test, is_regression=task == "regression")
    _check_domains(split, name_of(source), None if test_source is None else name_of(test_source))
    return split


def sequence_labels(rows: Rows) -> list[Any] | None:
    """The targets, if each is one class for a whole sequence."""
    return rows.targets if rows.targets and all(isinstance(label, str | int) for label in rows.targets) else None


def held_out_ends(rows: Rows, share: float) -> np.ndarray:
    """Marks the last `share` of each domain's rows, and never all of them.

    Neighbouring rows come from one document or recording, so a random part would flatter every method.
    Recordings are often sorted by label, so with a label per sequence each label's end is taken.
    """
    groups = defaultdict(list)
    for row, key in enumerate(zip(rows.domains or (), sequence_labels(rows) or [None] * len(rows), strict=True)):
        groups[key].append(row)
    held = np.zeros(len(rows), bool)
    for group in groups.values():
        held[group[max(1, len(group) - max(1, round(share * len(group)))) :]] = True
    return held


def _has_real_targets(rows: Rows) -> bool:
    return any(np.asarray(target).dtype.kind == "f" for target in rows.targets or ())


def _file_in(source: Any, stem: str) -> str | None:
    found = sorted(Path(source).expanduser().glob(f"{stem}.*")) if isinstance(source, str | Path) and source else []
    if len(found) > 1:
        raise ValueError(f"{source} holds both {found[0].name} and {found[1].name}; name one with --data or --test")
    return str(found[0]) if found else None


def _read(source: Any, columns: Columns, **reading: Any) -> Rows:
    rows = read_rows(source, columns, **reading)
    if rows.domains is None:
        raise ValueError(f"{name_of(source)}: there is no column 'domain'; name the column of domains with --domain")
    return rows.select(row for row, sequence in enumerate(rows.inputs) if not _is_empty(sequence))


def _is_empty(sequence: Any) -> bool:
    return not len(sequence.strip() if isinstance(sequence, str) else sequence)


def _check_domains(split: Split, source: str, test_source: str | None) -> None:
    if len(split.names) < 2:
        raise ValueError(f"{source}: routing needs at least 2 domains, but the data has {len(split.names)}")
    tested = set(split.test.domains or ())
    if untested := [name for name in split.names if name not in tested]:
        cause = "has no row" if test_source else "has too few rows to hold out a test"
        raise ValueError(f"{test_source or source}: domain {untested[0]!r} {cause}")
    if unlearned := tested.difference(split.names):
        raise ValueError(f"{test_source}: domain {min(unlearned)!r} is not in the training data")
