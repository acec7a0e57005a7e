"""The rivals that train on all domains at once. They show what continual learning costs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, RidgeClassifierCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import LinearSVC

from tddi.baselines.features import Embeddings
from tddi.baselines.tuning import Rival, thinned

_TUNING_BUDGET, _LEAST_TUNING_ROWS = 3000, 20
_KERNEL_FRAMES = 9
_MOST_LEFT_OUT_ROWS = 1500


def svm_rival(inputs: Sequence[Any], domains: int, seed: int) -> Rival:
    """For text, lists of tokens, or ids."""
    texts = [row if isinstance(row, str) else " ".join(map(str, row)) for row in inputs]
    # The digits of an id mean nothing.
    classifier = partial(TfidfSVM, characters=isinstance(inputs[0][0], str), seed=seed)
    return _rival(classifier, lambda rows, _: [texts[row] for row in rows], domains, C=(1.0, 10.0, 0.1))


def logistic_rival(encoded: Sequence[Any], first: np.ndarray, domains: int) -> Rival:
    """For an encoder's vectors, pooled."""
    return _rival(Logistic, Embeddings(encoded, first), domains, features=["normalised"], C=(10.0, 100.0, 1.0))


def minirocket_rival(inputs: Sequence[Any], training_rows: int, domains: int, seed: int) -> Rival:
    """For float sequences, of which the first `training_rows` are for training. It needs aeon."""
    unequal = len({len(row) for row in inputs[:training_rows]}) > 1
    grid = {"lengths": ("padded", "stretched") if unequal else ("padded",)}
    return _rival(partial(MiniRocket, seed=seed), lambda rows, _: [inputs[row] for row in rows], domains, **grid)


def has_aeon() -> bool:
    return find_spec("aeon") is not None


def _rival(classifier: Callable[..., Any], source: Any, domains: int, **grid: Sequence[Any]) -> Rival:
    rows = max(_LEAST_TUNING_ROWS, _TUNING_BUDGET // domains)
    return Rival(classifier, source, grid, tuning_rows=rows, validation_rows=rows, joint=True)


class _Pipeline:
    """A scikit-learn pipeline as a classifier of one batch: learning again starts afresh."""

    def __init__(self, *steps: Any) -> None:
        self.pipeline = make_pipeline(*steps)

    def learn(self, features: Any, labels: np.ndarray) -> None:
        self.pipeline.fit(features, labels)

    def predict(self, features: Any) -> np.ndarray:
        return self.pipeline.predict(features)


class TfidfSVM(_Pipeline):
    """A linear SVM on the TF-IDF of word 1-2-grams and, with `characters`, of character 2-5-grams."""

    def __init__(self, C: float = 1.0, characters: bool = True, seed: int = 0) -> None:
        tfidf = partial(TfidfVectorizer, sublinear_tf=True)
        blocks = [tfidf(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2))]
        if characters:
            blocks.append(tfidf(analyzer="char_wb", ngram_range=(2, 5)))
        super().__init__(make_union(*blocks), LinearSVC(C=C, tol=0.01, random_state=seed))


class Logistic(_Pipeline):
    """Multinomial logistic regression on vectors scaled to unit length."""

    def __init__(self, C: float = 10.0) -> None:
        super().__init__(Normalizer(), LogisticRegression(C=C, max_iter=300))


@contextmanager
def _keeping_threads() -> Iterator[None]:
    """Numba shares torch's OpenMP, and would leave it with a thread for every core whatever the user asked for."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class MiniRocket:
    """MiniRocket's features (Dempster and others, 2021) with a ridge classifier, which learns one batch.

    MiniRocket reads one length, of at least 9 frames. Sequences are `padded` with the channels' means, or cut,
    to the longest that it learns from, or are `stretched` to that length.
    """

    @_keeping_threads()
    def __init__(self, lengths: str = "padded", seed: int = 0) -> None:
        from aeon.transformations.collection import convolution_based

        self.lengths = lengths
        self.channels = StandardScaler()
        self.features = make_pipeline(convolution_based.MiniRocket(random_state=seed), StandardScaler(copy=False))

    @_keeping_threads()
    def learn(self, features: Sequence[Any], labels: np.ndarray) -> None:
        self.frames = max(_KERNEL_FRAMES, *map(len, features))
        # A kernel adds channels up, so one in large units would drown the others.
        self.channels.fit(np.concatenate(features, dtype=np.float64))
        vectors = self.features.fit_transform(self._collection(features))
        # Leaving one out at a time takes an eigendecomposition, which is too slow for all rows of large data.
        sample = thinned(np.arange(len(labels)), _MOST_LEFT_OUT_ROWS)
        search = RidgeClassifierCV(np.logspace(-3, 3, 10)).fit(vectors[sample].astype(np.float64), labels[sample])
        self.ridge = search if len(sample) == len(labels) else RidgeClassifier(search.alpha_).fit(vectors, labels)

    @_keeping_threads()
    def predict(self, features: Sequence[Any]) -> np.ndarray:
        return self.ridge.predict(self.features.transform(self._collection(features)))

    def _collection(self, sequences: Sequence[Any]) -> np.ndarray:
        """`[sequences, channels, frames]`, standardised."""
        collection = np.zeros((len(sequences), len(self.channels.mean_), self.frames), np.float32)
        for series, sequence in zip(collection, sequences, strict=True):
            channels = ((np.asarray(sequence) - self.channels.mean_) / self.channels.scale_).T
            if self.lengths == "stretched":
                moments = np.linspace(0, len(sequence) - 1, self.frames)
                series[:] = [np.interp(moments, np.arange(len(sequence)), channel) for channel in channels]
            else:
                series[:, : len(sequence)] = channels[:, : self.frames]
        return collection
