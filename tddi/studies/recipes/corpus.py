"""A corpus of recipes as sentences of hashed words."""

from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.data.synthetic import synthetic_recipes
from tddi.data.tokenizer import RECIPE_TOKENIZER
from tddi.data.validation import flatten
from tddi.io.layout import Columns, name_of
from tddi.io.tables import read_documents
from tddi.studies.benchmark import Benchmark, PackedRows
from tddi.studies.settings import ExperimentSettings

_DOCUMENTS_AT_ONCE = 4096
_MOST_SHARED_TOKENS = 10_000_000


@dataclass(frozen=True, eq=False)
class Corpus:
    """`sentences`, in 16 bits an id, and for each the number of the recipe that it is from."""

    name: str
    synthetic: bool
    sentences: Sequences
    recipes: np.ndarray

    def select(self, rows: np.ndarray) -> Sequences:
        """Some sentences, as the model takes them."""
        chosen = self.sentences.select(rows)
        return chosen.holding(chosen.values.astype(np.int64))

    @property
    def recipe_count(self) -> int:
        return int(self.recipes[-1]) + 1


def load_corpus(source: Any, column: str | None = None, options: Columns | None = None) -> Corpus:
    """Read and tokenise a source as the paper does; without one, the built-in synthetic recipes."""
    if source is None and column is not None:
        raise ValueError("--column needs --data: the built-in corpus has no columns")
    documents = iter(synthetic_recipes()) if source is None else read_documents(source, column, options)
    parts: list[Sequences] = []
    sentence_counts: list[int] = []
    while some := list(islice(documents, _DOCUMENTS_AT_ONCE)):
        recipes = [sentences for document in some if (sentences := RECIPE_TOKENIZER.sentences(document))]
        words, lengths = flatten(list(chain.from_iterable(recipes)))
        parts.append(Sequences(RECIPE_TOKENIZER.keys(words).astype(np.int16), lengths))
        sentence_counts += map(len, recipes)
    if not sentence_counts:
        raise ValueError(f"{name_of(source)}: holds no words")
    name = "built-in synthetic recipes" if source is None else Path(name_of(source)).name
    return Corpus(name, source is None, Sequences.join(parts), np.arange(len(sentence_counts)).repeat(sentence_counts))


def split_corpus(corpus: Corpus, settings: ExperimentSettings) -> Benchmark:
    """Cloze rows, not shifted yet. Pretraining, each domain's training rows and the test have no recipe in common."""
    splitting, _, sampling = np.random.default_rng(settings.seed).spawn(3)
    pretraining, *shares, test = _split(corpus, settings, splitting)
    test = test.select(np.flatnonzero(test.lengths >= settings.shortest))
    if not len(test):
        raise ValueError(f"{corpus.name}: no test sentence has {settings.shortest} tokens; lower --shortest")
    trains, tests = [], []
    for share in shares:
        tests.append(test.select(sampling.permutation(len(test))[: settings.test_sentences]))
        if settings.context_tokens is not None:
            share = share.select(sampling.permutation(len(share))).span(0, min(settings.context_tokens, share.size))
        trains.append(share)
    names = [f"domain {number}" for number in range(1, len(shares) + 1)]
    train, held = (PackedRows.of_domains(names, own, own) for own in (trains, tests))
    shared = PackedRows(pretraining, pretraining)
    return Benchmark(corpus.name, train, held, synthetic=corpus.synthetic, pretraining=shared)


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
