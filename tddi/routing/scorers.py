"""The scorer that fits a model's inputs."""

from collections.abc import Sequence
from typing import Any

from tddi.nets.shared import Shared
from tddi.routing.scorer import Scorer
from tddi.routing.token_scorer import TokenScorer
from tddi.routing.vector_scorer import VectorScorer


def scorer_for(shared: Shared, contexts: Sequence[Any]) -> Scorer:
    return (VectorScorer if shared.schema.form == "vectors" else TokenScorer)(shared, contexts)
