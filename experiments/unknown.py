"""Measure "unknown" and the calibration of probabilities, with default settings.

python experiments/unknown.py out_of_scope clinc150 clinc150/out_of_scope_test.jsonl.gz [--encoder NAME]
python experiments/unknown.py left_out shapes/Libras
python experiments/unknown.py false_alarms fsdd --domains 5
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from jsonargparse import auto_cli

from tddi import DomainRouter
from tddi.encoders.once import EncodedOnce
from tddi.io.layout import Columns, Rows
from tddi.io.rows import read_rows
from tddi.studies.benchmark import Benchmark
from tddi.studies.metrics import auroc, calibration_error
from tddi.studies.reading import read_benchmark

DRAWS = range(3)


def out_of_scope(data: str, unknown: str, encoder: str | None = None) -> None:
    """How well the requests in the file `unknown` are told from the test part, at 5, 20 and all examples a domain."""
    split, others = read_benchmark(data, Columns()), read_rows(unknown, Columns(domain="")).inputs
    shared = encoder and EncodedOnce(encoder, "auto")
    for shots in (5, 20, None):
        figures = []
        for draw in DRAWS:
            router = learned(split, drawn(split, shots, draw), encoder=shared)
            known, outside = router.route(split.test.inputs), router.route(others)
            right = np.array(known.domains) == split.test.domains
            rates = outside.unknown.mean(), known.unknown.mean(), calibration_error(known.probabilities.max(1), right)
            figures.append([auroc(known.novelty, outside.novelty), *rates, 1 - right.mean()])
        line = "AUROC {:.3f}, caught {:.1%}, false alarms {:.2%}, calibration error {:.1%}, routing error {:.1%}"
        print(f"{shots or 'all'} examples:", line.format(*np.mean(figures, axis=0)), flush=True)


def left_out(data: str) -> None:
    """Each domain in turn is unknown to a model of the others."""
    split, figures = read_benchmark(data, Columns()), []
    whole = learned(split, drawn(split, None, 0))
    for name in split.names:
        routing, outside = copy.copy(whole).forget(name).route(split.test.inputs), np.array(split.test.domains) == name
        ranking = auroc(routing.novelty[~outside], routing.novelty[outside])
        figures.append([ranking, routing.unknown[outside].mean(), routing.unknown[~outside].mean()])
    print(f"{split.name}:", "AUROC {:.3f}, caught {:.1%}, false alarms {:.1%}".format(*np.mean(figures, axis=0)))


def false_alarms(data: str, domains: int = 1, examples: int = 100, draws: int = 5) -> None:
    """On the rest of the training part, when the whole model has learned only so many examples."""
    split, shots = read_benchmark(data, Columns()), examples // domains
    for way, call, copies in (("at once", None, 1), ("one row a call", 1, 1), ("every row five times", None, 5)):
        rates = []
        for draw in range(draws):
            chosen = dict(list(drawn(split, None, draw).items())[:domains])
            rows = {
                name: np.random.default_rng(draw).permutation(own[:shots].repeat(copies))
                for name, own in chosen.items()
            }
            fresh: Rows = split.train.select(
                np.concatenate([own[shots:][: 1000 // domains] for own in chosen.values()])
            )
            rates.append(learned(split, rows, call).route(fresh.inputs).unknown.mean())
        print(f"{split.name}, {domains} domains, {way}: mean {np.mean(rates):.1%}, worst {max(rates):.1%}", flush=True)


def drawn(split: Benchmark, shots: int | None, seed: int) -> dict[str, Any]:
    """Rows of each domain, both in random order."""
    rng, rows = np.random.default_rng(seed), split.by_domain(split.train)
    return {split.names[domain]: rng.permutation(rows[domain])[:shots] for domain in rng.permutation(len(rows))}


def learned(split: Benchmark, rows: dict[str, Sequence[int]], call: int | None = None, **options: Any) -> DomainRouter:
    router = DomainRouter(**options)
    for name, own in rows.items():
        for start in range(0, len(own), call or len(own)):
            router.learn(split.train.select(np.array(own[start:][:call])).inputs, domain=name)
    return router


if __name__ == "__main__":
    auto_cli([out_of_scope, left_out, false_alarms])
