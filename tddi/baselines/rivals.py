"""The rival routers that suit some data, each with the settings to try."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tddi.baselines.autoencoder import Autoencoders
from tddi.baselines.bayes import NaiveBayes
from tddi.baselines.centroid import NearestCentroid
from tddi.baselines.features import Embeddings, Features, NGrams, Signals
from tddi.baselines.lda import StreamingLDA
from tddi.baselines.mixture import Mixtures
from tddi.baselines.neighbours import NearestNeighbours
from tddi.baselines.prototypes import Prototypes
from tddi.baselines.tuning import Rival

_SMOOTHING = (0.1, 0.001, 0.003, 0.01, 0.03, 0.3, 1.0)
_SHRINKAGE = (0.1, 0.0001, 0.001, 0.01, 0.4, 0.8)
_METRICS = ("cosine", "euclidean")
_SCALINGS = ("normalised", "standardised")


def token_rivals(inputs: Sequence[Any], seed: int) -> dict[str, Rival]:
    """For text, lists of tokens, or ids."""
    counts = NGrams(inputs)
    is_text = isinstance(inputs[0][0], str)
    kinds = ["characters 2-4", "characters 1-3", "words 1-1"] if is_text else ["words 1-1", "words 1-2", "words 2-2"]
    rivals = _vector_rivals(counts.dense, kinds, seed, covariances=["diag"])
    words = ("words 1-1", "words 1-2", "words 1-3", "words 2-2", "uncased words 1-1", "uncased words 1-2")
    rivals["word_bayes"] = Rival(NaiveBayes, counts, {"smoothing": _SMOOTHING, "features": words}, None, 1000)
    if is_text:
        spans = [f"characters {orders}" for orders in ("2-5", "1-3", "1-4", "1-5", "3-5", "3-6")] + [
            "uncased characters 2-5"
        ]
        rivals["character_bayes"] = Rival(NaiveBayes, counts, {"smoothing": _SMOOTHING, "features": spans}, None, 1000)
    return rivals


def signal_rivals(inputs: Sequence[Any], first: np.ndarray, seed: int) -> dict[str, Rival]:
    """For float sequences. `first` is the rows of the first domain."""
    signals, summaries = Signals(inputs, first), ["statistics", "moments"]
    rivals = _vector_rivals(signals, summaries, seed, covariances=["full"])
    for name in ("prototypes", "autoencoder"):
        grid = rivals[name].grid | {"features": [*summaries, "frames 1", "frames 4"]}
        rivals[name] = replace(rivals[name], grid=grid, validation_rows=30)
    grid = {"features": ("frames 8", "frames 4", "frames 1"), "components": (8, 2), "floor": (1e-2, 1e-3)}
    # Fewer domains, not fewer rows: on fewer rows the search would favour too small a mixture.
    return rivals | {"frame_mixture": Rival(partial(Mixtures, seed=seed), signals, grid, tuning_domains=6)}


def embedding_rivals(encoded: Sequence[Any], first: np.ndarray, seed: int) -> dict[str, Rival]:
    """For an encoder's vectors, pooled."""
    return _vector_rivals(Embeddings(encoded, first), _SCALINGS, seed, covariances=["diag", "full"])


def _vector_rivals(features: Features, kinds: Sequence[str], seed: int, covariances: list[str]) -> dict[str, Rival]:
    def rival(classifier: Any, tuning_rows: int | None, **grid: Sequence[Any]) -> Rival:
        return Rival(classifier, features, {"features": kinds, **grid}, tuning_rows)

    return {
        "centroid": rival(NearestCentroid, 2000, metric=_METRICS, decay=(1.0, 0.99)),
        "lda": rival(StreamingLDA, 1000, shrinkage=_SHRINKAGE),
        "neighbours": rival(NearestNeighbours, 500, k=(5, 1, 15, 50), metric=_METRICS),
        "prototypes": rival(partial(Prototypes, seed=seed), 500, prototypes=(8, 2, 32)),
        "autoencoder": rival(partial(Autoencoders, seed=seed), 1000, units=(16, 64)),
        "mixture": rival(
            partial(Mixtures, seed=seed), 500, floor=(0.1, 0.01, 1.0), components=(1, 4, 8), covariance=covariances
        ),
    }
