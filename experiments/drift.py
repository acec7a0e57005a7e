"""Measure the monitor with default settings: false alarms without drift, and what it says of each kind of drift.

python experiments/drift.py recipes recipes_4k.json.gz
python experiments/drift.py text ud_genres/train.jsonl.gz
python experiments/drift.py small ud_genres/train.jsonl.gz
python experiments/drift.py signals motionsense/train.parquet
python experiments/drift.py bikes bike_sharing/stream.parquet
"""

from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from jsonargparse import auto_cli
from pyarrow import parquet

import tddi
from tddi.cli import main
from tddi.data.shifts import permutation
from tddi.data.tokenizer import RECIPE_BUCKETS
from tddi.io.layout import Columns, Rows
from tddi.io.rows import read_rows
from tddi.studies.recipes.corpus import load_corpus

WINDOW = 50
# For each of 16 windows, the share of its sequences that have drifted.
SHAPES = {
    "sudden": np.repeat([0, 1], 8),
    "gradual": np.clip(np.arange(-5, 11) / 10, 0, 1),
    "seasonal": np.sin(np.pi * np.arange(16) / 8) ** 2,
}
LETTERS = {"stable": ".", "recurring context": "R", "new domain": "N", "input drift": "I"}
LETTERS |= {"label shift": "L", "concept drift": "C"}


def recipes(data: str, seed: int = 0, keep: Path | None = None) -> None:
    """Frequency-matched domains, of which the model knows three. Sentences keep the order of their recipes."""
    rng, sentences = np.random.default_rng(seed), load_corpus(data, None).sentences
    edges = (len(sentences) * np.array([0.35, 0.43, 0.51, 0.59])).astype(int)
    pretraining, *shares, rest = map(sentences.select, np.split(np.arange(len(sentences)), edges))
    counts = np.bincount(pretraining.values, minlength=RECIPE_BUCKETS)
    ids = [permutation("frequency-matched", counts, rng) for _ in range(4)]

    def cloze(part: Any, domain: int) -> Rows:
        return Rows(list(part.holding(ids[domain][part.values])), list(part))

    lessons = {f"domain {domain}": cloze(share, domain) for domain, share in enumerate(shares)}
    model = trained(lessons, keep, Rows(list(pretraining), list(pretraining)), seed=seed, mask_current=True)
    (fresh, stream), known, unseen = (cut(cloze(rest, domain), 1000) for domain in (0, 1, 3))
    references = {"fresh": fresh, "training": lessons["domain 0"], "no": None}
    for name, reference in references.items():
        false_alarms(f"{name} reference", model, [(reference, cut(stream, (200 if reference else 267) * WINDOW)[0])])
    for name in ("fresh", "training"):
        drifts(f"{name} reference", model, references[name], stream, {"known": known[1], "unseen": unseen[1]})


def text(data: str, size: int = 600, runs: int | None = None, seed: int = 0, keep: Path | None = None) -> None:
    """Tagged sentences. Of each large domain, `size` train the model, and as many are a fresh reference.

    They are in file order, or in shuffled `runs` of consecutive sentences, which takes out a file's slow trends.
    """
    rows = read_rows(data, Columns(target="tags"))
    rows = shuffled(rows, runs, seed) if runs else rows
    domains = np.array(rows.domains)
    large = [name for name, count in Counter(rows.domains).items() if count >= 3 * size]
    parts = {name: cut(rows.select(np.flatnonzero(domains == name)), size, 2 * size) for name in large}
    unseen = parts.pop(large[-1])[2]
    model = trained({name: part[0] for name, part in parts.items()}, keep, seed=seed)
    for name, column in (("fresh", 1), ("training", 0)):
        false_alarms(f"{name} reference", model, [(part[column], part[2]) for part in parts.values()])
    (training, _, stream), (_, _, known) = list(parts.values())[:2]
    others = {large[1]: known, f"{large[-1]} (unseen)": unseen}
    drifts(f"training reference, {large[0]}", model, training, stream, others | {"tags": mislabelled(stream, rows)})


def small(
    data: str,
    size: int = 200,
    runs: int | None = None,
    length: int = 1000,
    window: int = 100,
    seed: int = 0,
    keep: Path | None = None,
) -> None:
    """For each domain, a router learns `size` consecutive sentences of it and of two others, as `tddi learn` would.

    It watches the next `length` of every domain, against its training file and against the first domain's part of that.
    """
    rows, rng = read_rows(data, Columns(target="tags")), np.random.default_rng(seed)
    rows = shuffled(rows, runs, seed) if runs else rows
    texts, alarms = defaultdict(list), defaultdict(list)
    for words, domain in zip(rows.inputs, rows.domains, strict=True):
        texts[domain].append(" ".join(words))
    for first in texts:
        known = [first, *rng.choice([name for name in texts if name != first], 2, replace=False).tolist()]
        starts = {name: rng.integers(len(text) - size) for name, text in texts.items()}
        turned = {name: text[starts[name] :] + text[: starts[name]] for name, text in texts.items()}
        router = trained({name: Rows(turned[name][:size]) for name in known}, keep and keep / first, seed=seed)
        streams = {
            name: text[size:][: min(len(text) - size, length) // window * window] for name, text in turned.items()
        }
        sources = [name for name, stream in streams.items() for _ in stream[::window]]
        for title, domains in (("the training file", known), ("one domain", [first])):
            reference = [text for name in domains for text in turned[name][:size]]
            results = tddi.monitor(router, [*chain(*streams.values())], reference=reference, window=window)
            for source, row in zip(sources, results["rows"], strict=True):
                kind = "no drift" if source in domains else "known" if source in known else "unseen"
                alarms[title, kind].append((source, row["drift"]))
    for (title, kind), found in sorted(alarms.items()):
        counts, raised = Counter(name for name, _ in found), Counter(name for name, drift in found if drift)
        each = ", ".join(f"{name} {raised[name]}/{count}" for name, count in counts.items())
        print(f"against {title}, {kind}: {raised.total()} alarms in {len(found)} windows ({each})")


def signals(data: str, seed: int = 0, keep: Path | None = None) -> None:
    """Activities of two groups of people, in shuffled runs of 10 consecutive sequences. Windows hold 25."""
    rows = read_rows(data, Columns(target="label"))
    training, fresh, stream = cut(shuffled(rows, 10, seed), 1500, 3000)
    first = np.array(training.domains) <= "s12"
    lessons = {"s01-s12": training.select(np.flatnonzero(first)), "s13-s24": training.select(np.flatnonzero(~first))}
    model = trained(lessons, keep, training, seed=seed)
    for name, reference in (("fresh", fresh), ("training", training)):
        false_alarms(f"{name} reference", model, [(reference, cut(stream, 5000)[0])], window=25)
    others = {
        "a biased sensor": Rows([frames + np.eye(9)[7] for frames in stream.inputs], stream.targets),
        "only jogging": stream.select(np.flatnonzero(np.array(stream.targets) == "jogging")),
        "labels": mislabelled(stream, rows),
    }
    drifts("training reference", model, training, stream, others)


def bikes(data: str, out: Path = Path("runs/bikes")) -> None:
    """Learn the seasons of 2011 from the hour and the weather, and watch both years by the week, with the commands."""
    out.mkdir(parents=True, exist_ok=True)
    for name, months in (("winter", 2), ("2011", 12)):
        table = parquet.read_table(data, filters=[("yr", "=", 0), ("mnth", "<=", months)])
        parquet.write_table(table, out / f"{name}.parquet")
    model, columns = f"{out}/model", "--channels hr,workingday,temp,hum,windspeed --target cnt --domain season"
    if not Path(model).exists():
        main(["learn", model, f"{out}/2011.parquet", "--task", "regression", *columns.split()])
    for name in ("winter", "2011"):
        files = ["--reference", f"{out}/{name}.parquet", "--out", f"{out}/{name}"]
        try:
            main(["monitor", model, data, "--time", "timestamp", "--window", "7d", *files])
        except SystemExit as status:
            print("Exit status:", status)


def trained(lessons: dict[str, Rows], keep: Path | None, pretraining: Rows | None = None, **options: Any) -> Any:
    """`keep` is a folder that saves training the model again."""
    if keep and keep.exists():
        return tddi.load(keep)
    routes_only = next(iter(lessons.values())).targets is None
    model = (tddi.DomainRouter if routes_only else tddi.TDDI)(**options)
    if pretraining:
        model.pretrain(pretraining.inputs, pretraining.targets)
    for name, lesson in lessons.items():
        model.learn(lesson.inputs, *([] if routes_only else [lesson.targets]), domain=name)
    if keep:
        model.save(keep, overwrite=True)
    return model


def shuffled(rows: Rows, run: int, seed: int) -> Rows:
    runs = np.arange(len(rows) // run * run).reshape(-1, run)
    return rows.select(np.random.default_rng(seed).permutation(runs).ravel())


def cut(rows: Rows, *edges: int) -> list[Rows]:
    return [rows.select(part) for part in np.split(np.arange(len(rows)), edges)]


def mislabelled(stream: Rows, rows: Rows) -> Rows:
    """The same inputs, with each label renamed to the next."""
    names = sorted(set(np.hstack(rows.targets).tolist()))
    rename = np.vectorize(dict(zip(names, np.roll(names, 1), strict=True)).get, otypes=[object])
    return Rows(stream.inputs, [rename(target).tolist() for target in stream.targets])


def false_alarms(title: str, model: Any, pairs: list[tuple[Rows | None, Rows]], window: int = WINDOW) -> None:
    results = [tddi.monitor(model, stream, reference=reference, window=window) for reference, stream in pairs]
    rows = [row for result in results for row in result["rows"] if row["verdict"] in LETTERS]
    causes = Counter(name for row in rows for name in row["alarms"].split())
    print(f"no drift, {title}: {sum(row['drift'] for row in rows)} alarms in {len(rows)} windows", dict(causes))


def drifts(title: str, model: Any, reference: Rows, stream: Rows, others: dict[str, Rows]) -> None:
    """One stream holds every shape of drift to every other source, so the reference is calibrated once."""
    cases = [(shape, name) for name in others for shape in SHAPES]
    inputs, targets = [], []
    for shape, name in cases:
        for row, share in enumerate(SHAPES[shape].repeat(WINDOW)):
            source = others[name] if row % WINDOW < round(share * WINDOW) else stream
            inputs.append(source.inputs[row % len(source)])
            targets.append(source.targets[row % len(source)])
    rows = tddi.monitor(model, inputs, targets=targets, reference=reference, window=WINDOW)["rows"]
    letters = np.array([LETTERS[row["verdict"]] for row in rows]).reshape(len(cases), -1)
    for (shape, name), line in zip(cases, letters, strict=True):
        print("".join(line), f"{shape}, {name}, {title}")


if __name__ == "__main__":
    auto_cli([recipes, text, small, signals, bikes])
