"""Correct 30 misrouted test rows, one call each, and see whether they hold and what happens to the other rows.

python experiments/corrections.py clinc150 [--encoder NAME]
"""

import numpy as np
from jsonargparse import auto_cli

from tddi import DomainRouter
from tddi.encoders.once import EncodedOnce
from tddi.io.layout import Columns
from tddi.studies.reading import read_benchmark

CORRECTED = 30


def main(data: str, encoder: str | None = None) -> None:
    benchmark, router = read_benchmark(data, Columns()), DomainRouter(encoder=encoder and EncodedOnce(encoder, "auto"))
    router.learn_chunks([(benchmark.train.inputs, benchmark.train.domains)])
    inputs, domains = benchmark.test.inputs, np.array(benchmark.test.domains)
    before = router.route(inputs).domains != domains
    chosen = np.random.default_rng(0).choice(np.flatnonzero(before), CORRECTED, replace=False)
    for row in chosen:
        router.learn([inputs[row]], domain=domains[row])
    after = router.route(inputs).domains != domains
    others = (np.delete(wrong, chosen).mean() for wrong in (before, after))
    print(
        f"{np.sum(~after[chosen])} of {CORRECTED} hold. The other rows' error goes from {{:.2%}} to {{:.2%}}.".format(
            *others
        )
    )


if __name__ == "__main__":
    auto_cli(main)
