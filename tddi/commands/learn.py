"""`tddi learn`."""

from __future__ import annotations

import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from tddi.commands.folder import (
    fixed_targets,
    holds_model,
    naming_places,
    open_model,
    save_model,
    sole_writer,
    usual_columns,
)
from tddi.commands.inspect import maps_in_words
from tddi.commands.options import Opening
from tddi.io.layout import Columns, Rows
from tddi.settings import Kind, Task, Training

CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class NewModel:
    """How to make a model. An existing one must agree with those that are given.

    Args:
        width: The size of a macro state; 48 by default.
        seed: The same seed and data give the same model; 0 by default.
        task: What the target is. By default regression if it has decimals, and otherwise classes.
        kind: Whether lists of whole numbers are tokens or the readings of one channel, which are vectors.
        channels_first: Whether an array in the data is [channels, steps], and not [steps, features].
        training: Fields of tddi.Training, as in --training.pretrain_steps 200.
    """

    width: int | None = None
    seed: int | None = None
    task: Task | None = None
    kind: Kind | None = None
    channels_first: bool | None = None
    training: dict[str, int | float] | None = None

    def __post_init__(self) -> None:
        known = [field.name for field in fields(Training)]
        if unknown := [name for name in self.training or {} if name not in known]:
            raise ValueError(f"--training has no field {unknown[0]!r}; choose from {', '.join(known)}")

    def create(self, has_targets: bool, **options: Any) -> Any:
        from tddi.model import TDDI
        from tddi.router import DomainRouter

        if self.task and not has_targets:
            raise ValueError("--task needs a column to predict; name it with --target")
        training: Any = self.training or {}
        given: dict[str, Any] = asdict(self) | options | {"training": Training(**training)}
        return (TDDI if has_targets else DomainRouter)(**{name: it for name, it in given.items() if it is not None})

    def check(self, description: dict[str, Any], folder: Path) -> None:
        fixed = _flat(description["settings"] | {"task": fixed_targets(description)[0]})
        for name, value in _flat(asdict(self)).items():
            if value is not None and value != fixed.get(name):
                raise ValueError(f"{folder} has {name} {fixed.get(name)}, which --{name} {value} cannot change")


def learn(
    model: str,
    data: str,
    columns: Columns,
    new: NewModel,
    opening: Opening,
    domain_name: str | None = None,
    window: int | str | None = None,
    keep_open: bool = False,
    adapt: bool = False,
    like: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Create or extend a model from a file. Without a target column, the model only routes.

    Args:
        model: The model's folder.
        data: Files, a folder, a Hub data set, or - for standard input.
        domain_name: The domain of a whole file that has no domain column.
        window: Without domains, find them in windows of a duration (24h with --time) or of a number of sequences.
        keep_open: Save the last window unlearned, for the next file to continue.
        adapt: Learn from the inputs alone, and answer with the head of a known domain.
        like: With adapt, the context whose head answers. By default the model chooses.
        workers: Learn a router from a file of any size, in chunks, on so many local processes. No target is read.
        scheduler: The address of a Dask scheduler whose workers learn the chunks instead.
    """
    from tddi.io.rows import read_rows, stream_rows

    folder, encoder = Path(model), opening.encoder
    runtime = {"device": opening.device, "verbose": sys.stderr.isatty()}
    creating = runtime | {"encoder": encoder} | ({"channels_first": False} if columns.channels else {})
    in_chunks = workers is not None or scheduler is not None
    if in_chunks and (columns.target or columns.time or new.task or adapt or like or window is not None or keep_open):
        raise ValueError(
            "--workers and --scheduler learn a router of named domains, so they take no targets or windows"
        )
    if new.channels_first and columns.channels:
        raise ValueError("--channels_first is for arrays, but with --channels each row is a step")
    named_by_path = domain_name is None and window is None and not keep_open
    reading: dict[str, Any] = {"file_format": opening.format, "domains_from_paths": named_by_path}
    with sole_writer(folder):
        learner: Any = open_model(folder, encoder, **runtime) if holds_model(folder) else None
        if adapt or like:
            _check_adapting(learner, folder, columns, adapt)
        task: str | None = new.task
        per_step = None
        if learner is not None:
            description = learner.describe()
            new.check(description, folder)
            task, per_step = fixed_targets(description)
            if not learner.settings.has_targets:
                if columns.target:
                    raise ValueError(f"{folder} only routes, so it cannot learn a --target; make a new model for that")
                columns = replace(columns, target="")
        usual = usual_columns(folder)
        if in_chunks:
            learner = learner or new.create(False, **creating)
            if learner.settings.has_targets:
                raise ValueError(f"{folder} predicts a target, and only a router learns with --workers or --scheduler")
            batches = stream_rows(data, columns, usual=usual, size=CHUNK_BYTES, **reading)
            count = _learn_chunks(learner, batches, data, domain_name, workers, scheduler)
            save_model(learner, folder, columns, encoder)
            print(_summary(count, learner, folder))
            return
        wanted = replace(columns, target="") if adapt else columns
        rows = read_rows(data, wanted, usual=usual, **reading, task=task, per_step=per_step)
        groups = _by_domain(rows, domain_name, observes=window is not None or keep_open)
        if like and not groups:
            raise ValueError("--like needs named domains, since each window chooses its own head")
        if learner is None:
            learner = new.create(rows.targets is not None, **creating)
        elif learner.settings.has_targets and rows.targets is None and not adapt:
            raise ValueError(
                f"{folder} predicts a target, but {data} has none; name its column with --target, or give --adapt"
            )

        _warn_of_lookalikes([*learner.contexts, *groups], new_names=set(groups) - set(learner.contexts))
        for domain, group in groups.items():
            with naming_places(f"{data}, domain {domain!r}", group):
                if adapt:
                    learner._adapt(group.inputs, domain, like)
                else:
                    learner.learn(*_examples(learner, group), domain=domain)
        if not groups:
            _observe(learner, rows, data, window, keep_open)
        save_model(learner, folder, columns, encoder)
    print(_summary(len(rows), learner, folder))
    if adapt:
        print(*maps_in_words(learner.describe(), columns.channel_names or usual.channel_names), sep="\n")


def _summary(count: int, learner: Any, folder: Path) -> str:
    return f"Read {count:,} sequences. Contexts in {folder}: {learner.contexts}; pending: {learner.pending:,}."


def _learn_chunks(
    router: Any,
    batches: Iterable[Rows],
    source: str,
    domain_name: str | None,
    workers: int | None,
    scheduler: str | None,
) -> int:
    """Return the number of sequences."""
    count, before = 0, set(router.contexts)

    def chunks() -> Iterator[tuple[list[Any], list[str]]]:
        nonlocal count
        for rows in batches:
            if (rows.domains is None) == (domain_name is None):
                raise ValueError(
                    f"{source} needs either a domain column or --domain_name; --domain '' ignores a column"
                )
            domains = rows.domains or [str(domain_name)] * len(rows)
            count += len(rows)
            yield rows.inputs, domains

    router.learn_chunks(chunks(), workers=1 if workers is None else workers, scheduler=scheduler)
    _warn_of_lookalikes(router.contexts, new_names=set(router.contexts) - before)
    return count


def _check_adapting(learner: Any, folder: Path, columns: Columns, adapt: bool) -> None:
    if not adapt:
        raise ValueError("--like needs --adapt")
    if columns.target:
        raise ValueError("--adapt learns without targets, so it does not go with --target")
    if learner is None or not learner.settings.has_targets:
        raise ValueError(f"--adapt needs a model that has learned with targets, and {folder} holds none")


def _by_domain(rows: Rows, domain_name: str | None, observes: bool) -> dict[str, Rows]:
    """In order of appearance; nothing if the domains are to be found."""
    if rows.domains is None and domain_name is None:
        if rows.times is None and not observes:
            raise ValueError(
                "the data has no domain column; name one with --domain, name the file's domain with --domain_name, "
                "or have domains found with --time or --window"
            )
        return {}
    if rows.domains is not None and (observes or domain_name is not None):
        raise ValueError("the data has a domain column; give --domain '' to use --domain_name or windows instead")
    if observes:
        raise ValueError("--window and --keep_open are for finding domains, so they do not go with --domain_name")
    indices = defaultdict(list)
    for index, domain in enumerate(rows.domains or [domain_name] * len(rows)):
        indices[str(domain)].append(index)
    return {domain: rows.select(chosen) for domain, chosen in indices.items()}


def _warn_of_lookalikes(names: list[str], new_names: set[str]) -> None:
    firsts: dict[str, str] = {}
    for name in names:
        first = firsts.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
        if first != name and name in new_names:
            print(f"tddi: warning: {first!a} and {name!a} look alike, but are two domains", file=sys.stderr)


def _observe(learner: Any, rows: Rows, source: str, window: int | str | None, keep_open: bool) -> None:
    from tddi.discovery.times import instants

    if rows.times is not None:
        # A late sequence joins the open window, so a file with the newest row first would be one window.
        with naming_places(source, rows):
            rows = rows.select(instants(rows.times, len(rows))[0].argsort(kind="stable"))
    with naming_places(source, rows):
        learner.observe(*_examples(learner, rows), times=rows.times, window=window)
    if not keep_open:
        learner.flush()


def _examples(learner: Any, rows: Rows) -> list[Any]:
    return [rows.inputs, rows.targets] if learner.settings.has_targets else [rows.inputs]


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | {"training": None} | {f"training.{name}": it for name, it in (settings["training"] or {}).items()}
