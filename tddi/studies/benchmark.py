"""Split a corpus by recipe, and make domains of it."""

from dataclasses import dataclass

import numpy as np

from tddi.data.sequences import Examples, Sequences
from tddi.data.shifts import permutation
from tddi.data.tokenizer import RECIPE_BUCKETS
from tddi.studies.corpus import Corpus
from tddi.studies.settings import ExperimentSettings

_MOST_SHARED_TOKENS = 10_000_000


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Cloze examples whose label is the unmapped id; `train` and `test` have an entry per domain.

    Pretraining sees unmapped ids, which is none of the domains. It, each entry of `train`, and `test`
    have no recipe in common. `unseen` is test sentences in one more domain.
    """

    pretraining: Examples
    train: list[Examples]
    test: list[Examples]
    unseen: Sequences

    @property
    def names(self) -> list[str]:
        return [f"domain {number}" for number in range(1, len(self.train) + 1)]


def make_benchmark(corpus: Corpus, settings: ExperimentSettings) -> Benchmark:
    splitting, mapping, sampling = np.random.default_rng(settings.seed).spawn(3)
    pretraining, *shares, test = _split(corpus, settings, splitting)
    test = test.select(np.flatnonzero(test.lengths >= settings.shortest))
    if not len(test):
        raise ValueError(f"{corpus.name}: no test sentence has {settings.shortest} tokens; lower --shortest")
    counts = np.bincount(pretraining.values, minlength=RECIPE_BUCKETS)
    trains, tests = [], []
    for share in shares:
        ids = permutation(settings.shift, counts, mapping)
        tests.append(_cloze(test.select(sampling.permutation(len(test))[: settings.test_sentences]), ids))
        if settings.context_tokens is not None:
            share = share.select(sampling.permutation(len(share)))
            share = share.span(0, min(settings.context_tokens, share.size))
        trains.append(_cloze(share, ids))
    unseen = tests[0].inputs.holding(permutation(settings.shift, counts, mapping)[tests[0].labels])
    return Benchmark(Examples(pretraining, pretraining.values), trains, tests, unseen)


def _cloze(sentences: Sequences, ids: np.ndarray) -> Examples:
    return Examples(sentences.holding(ids[sentences.values]), sentences.values)


def _split(corpus: Corpus, settings: ExperimentSettings, rng: np.random.Generator) -> list[Sequences]:
    """The sentences of pretraining, of each domain, and of the test."""
    inner = np.linspace(settings.pretrain_share, 1 - settings.test_share, settings.domains + 1)
    edges = np.round(np.array([0, *inner, 1]) * corpus.recipe_count)
    if not np.diff(edges).all():
        raise ValueError(
            f"{corpus.name}: {corpus.recipe_count} recipes are too few to split among pretraining, "
            f"{settings.domains} domains and a test; a row or a line of the data is one recipe"
        )
    ranks = rng.permutation(corpus.recipe_count)[corpus.recipes]
    # The first and last parts give up random recipes that they have no use for.
    most = np.ceil(_MOST_SHARED_TOKENS * corpus.recipe_count / corpus.sentences.size)
    starts, ends = edges[:-1], edges[1:].copy()
    ends[[0, -1]] = np.minimum(ends, starts + most)[[0, -1]]
    return [
        corpus.select(np.flatnonzero((start <= ranks) & (ranks < end))) for start, end in zip(starts, ends, strict=True)
    ]
