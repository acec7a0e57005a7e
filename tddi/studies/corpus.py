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

_DOCUMENTS_AT_ONCE = 4096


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
