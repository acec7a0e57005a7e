"""A corpus of recipes as sentences of hashed words."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tddi.data.arrays import distinct
from tddi.data.readers import read_documents
from tddi.data.sequences import Sequences
from tddi.data.synthetic import synthetic_recipes
from tddi.data.tokenizer import RECIPE_TOKENIZER

_DOCUMENTS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Corpus:
    """`sentences`, and for each the number of the recipe that it is from."""

    name: str
    synthetic: bool
    sentences: Sequences
    recipes: np.ndarray

    @property
    def recipe_count(self) -> int:
        return int(self.recipes[-1]) + 1


def load_corpus(source: str | Path | None, column: str | None = None) -> Corpus:
    """Read and tokenise a source as the paper does; without one, the built-in synthetic recipes."""
    if source is None and column is not None:
        raise ValueError("--column needs --data: the built-in corpus has no columns")
    documents = synthetic_recipes() if source is None else read_documents(source, column)
    parts, recipes = [], []
    for first in range(0, len(documents), _DOCUMENTS_AT_ONCE):
        words: list[str] = []
        lengths = []
        for number, document in enumerate(documents[first : first + _DOCUMENTS_AT_ONCE], first):
            for sentence in RECIPE_TOKENIZER.sentences(document):
                words += sentence
                lengths.append(len(sentence))
                recipes.append(number)
        parts.append(Sequences(RECIPE_TOKENIZER.keys(words), np.array(lengths, np.int64)))
    if not recipes:
        raise ValueError(f"{source}: holds no words")
    name = "built-in synthetic recipes" if source is None else Path(source).name
    return Corpus(name, source is None, Sequences.join(parts), distinct(np.array(recipes))[1])
