"""From what a user names as data to a benchmark."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tddi.data.inputs import Expected, pack_inputs
from tddi.data.tokenizer import Tokenizer
from tddi.io.errors import blaming
from tddi.io.layout import Columns, name_of
from tddi.io.roles import expected_names, find_column
from tddi.io.rows import Rows, read_rows
from tddi.io.sources import batches_of
from tddi.studies.benchmark import Benchmark, held_out_ends, sequence_labels
from tddi.studies.named import named_rows
from tddi.studies.recipes.corpus import Corpus, load_corpus, split_corpus
from tddi.studies.settings import ExperimentSettings
from tddi.studies.shifts import by_class, shift_of

Source = Corpus | Benchmark
_USUAL_TARGETS = ("target", "tags", "label")


def read_sources(data: Any, test: Any, settings: ExperimentSettings, seeds: Sequence[int]) -> dict[int, Source]:
    """The data for each seed, before any shift. A file is read once; only a named benchmark depends on the seed."""
    if settings.on_recipes:
        return dict.fromkeys(seeds, load_corpus(data, settings.column, settings.columns))
    sources: dict[int, Source] = {}
    regrouping = "classes" if settings.classes_of_a_stage(False) else None if settings.shift == "natural" else "shift"
    for seed in seeds:
        if (named := named_rows(data, seed)) is None:
            own = read_benchmark(data, settings.columns, test, settings.test_share, settings.task, regrouping)
            return dict.fromkeys(seeds, _laid_out(own, settings))
        sources[seed] = Benchmark(named.name, named.train, named.test, by_class=named.by_class)
    return sources


def make_benchmark(source: Source, settings: ExperimentSettings) -> Benchmark:
    """The shifted data, once it is known to suit the settings."""
    shift = shift_of(settings)
    if isinstance(source, Corpus):
        return shift(split_corpus(source, settings), settings.seed)
    benchmark = shift(source, settings.seed)
    if not isinstance(benchmark, Benchmark):
        raise TypeError(f"--shift {settings.shift} must return a benchmark, but gave a {type(benchmark).__name__}")
    if size := settings.classes_of_a_stage(benchmark.by_class):
        benchmark = by_class(benchmark, size)
    _check_domains(benchmark, settings.test or benchmark.name)
    benchmark = replace(benchmark, test=benchmark.sample(settings.test_sentences, settings.seed))
    if settings.shots is not None:
        benchmark = benchmark.with_shots(settings.shots, settings.seed)
    labels = set(map(str, sequence_labels(benchmark.test) or ()))
    if absent := [label for label in settings.subset_labels if label not in labels]:
        raise ValueError(f"--subset: no test sequence of {benchmark.name} has the label {absent[0]!r}")
    if benchmark.kind != "text" and (settings.encoder or settings.rival_encoder):
        raise ValueError(f"an encoder reads text, but {benchmark.name} holds {benchmark.kind}")
    return benchmark


def read_benchmark(
    source: Any,
    columns: Columns,
    test_source: Any = None,
    test_share: float = 0.1,
    task: str | None = None,
    regrouping: str | None = None,
) -> Benchmark:
    """Read a folder's `train.*` and `test.*`, or one source; without a test source, hold out each domain's end.

    Empty sequences are left out. With a `regrouping`, by `classes` or by a `shift`, rows need no domain.
    """
    name = Path(name_of(source)).expanduser().resolve().name
    if train_source := _file_in(source, "train"):
        source, test_source = train_source, _file_in(source, "test") if test_source is None else test_source
    if columns.target is None:
        columns = replace(columns, target=_usual_target(source, columns, regrouping == "classes"))
    train = _read(source, columns, regrouping, task=task)
    task = task or ("regression" if any(np.asarray(y).dtype.kind == "f" for y in train.targets or ()) else "classes")
    if test_source is None:
        held = held_out_ends(train, test_share)
        train, test = train.select(np.flatnonzero(~held)), train.select(np.flatnonzero(held))
    else:
        # The test file alone could suggest another task, or another shape of targets.
        per_step = any(isinstance(target, list) for target in train.targets or ())
        test = _read(test_source, columns, regrouping, task=task, per_step=per_step)
    return Benchmark(name, train, test, is_regression=task == "regression")


def _usual_target(source: Any, columns: Columns, by_classes: bool) -> str:
    """A column that has another role would give the answer away, or the domain."""
    with blaming(source):
        present = next((own.columns for own in batches_of(source, columns, expected_names(columns, columns))), {})
    roles = columns.input, None if by_classes else columns.domain, columns.time, columns.id, *columns.channel_names
    taken = {name.strip().casefold() for name in roles if name}
    return next(filter(None, (find_column(present, name) for name in _USUAL_TARGETS if name not in taken)), "")


def _laid_out(benchmark: Benchmark, settings: ExperimentSettings) -> Benchmark:
    if not settings.channels_first and settings.kind != "vectors":
        return benchmark
    expected = Expected("vectors", channels_first=bool(settings.channels_first))
    parts = benchmark.train, benchmark.test
    train, test = (replace(own, inputs=list(pack_inputs(own.inputs, Tokenizer(), expected)[0])) for own in parts)
    return replace(benchmark, train=train, test=test)


def _file_in(source: Any, stem: str) -> str | None:
    found = sorted(Path(source).expanduser().glob(f"{stem}.*")) if isinstance(source, str | Path) and source else []
    if len(found) > 1:
        raise ValueError(f"{source} holds both {found[0].name} and {found[1].name}; name one with --data or --test")
    return str(found[0]) if found else None


def _read(source: Any, columns: Columns, regrouping: str | None, **reading: Any) -> Rows:
    rows = read_rows(source, columns, **reading)
    if rows.domains is None and not regrouping:
        raise ValueError(f"{name_of(source)}: there is no column 'domain'; name the column of domains with --domain")
    rows = replace(rows, domains=rows.domains or ["all"] * len(rows))
    return rows.select(row for row, own in enumerate(rows.inputs) if len(own.strip() if isinstance(own, str) else own))


def _check_domains(benchmark: Benchmark, source: str) -> None:
    names, tested = benchmark.names, set(benchmark.test.domains or ())
    if len(names) < 2:
        raise ValueError(f"{benchmark.name}: routing needs at least 2 domains, but the data has {len(names)}")
    if untested := [name for name in names if name not in tested]:
        raise ValueError(f"{source}: domain {untested[0]!r} has no row to test on, or too few rows to hold one out")
    if unlearned := tested.difference(names):
        raise ValueError(f"{source}: domain {min(unlearned)!r} is not in the training data")
