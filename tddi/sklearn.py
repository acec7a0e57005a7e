"""`DomainRouter` as a scikit-learn estimator."""

import copy
import re
from dataclasses import replace
from numbers import Number
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from tddi.data.tokenizer import Tokenizer
from tddi.encoders import Encoder
from tddi.router import DomainRouter
from tddi.routing.result import Routing
from tddi.settings import Training


class DomainClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A classifier whose classes are domains, each learned from its own rows alone. The arguments are `DomainRouter`'s.

    `X` holds sequences, or is a matrix of numbers whose rows are sequences of one step. For a matrix of token ids,
    pass `kind="tokens"`.

    Attributes:
        classes_: The labels, sorted, which the columns of `predict_proba` and `transform` stand for.
        router_: The fitted `DomainRouter`.
    """

    def __init__(
        self,
        width: int = 48,
        seed: int = 0,
        *,
        kind: Literal["tokens", "vectors"] | None = None,
        encoder: Encoder | str | None = None,
        training: Training | None = None,
        false_alarm_rate: float = 0.01,
        tokenizer: Tokenizer | None = None,
        device: str = "auto",
    ) -> None:
        self.width = width
        self.seed = seed
        self.kind = kind
        self.encoder = encoder
        self.training = training
        self.false_alarm_rate = false_alarm_rate
        self.tokenizer = tokenizer
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn a context for each label."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn new labels, or more of old ones. `classes` is ignored, since a label may come at any time."""
        fresh = not hasattr(self, "router_")
        y = column_or_1d(y, warn=True)
        if y.dtype == object and (missing := [row for row, label in enumerate(y) if label is None or label != label]):
            raise ValueError(f"y[{missing[0]}] is {y[missing[0]]!r}, but every row needs a label")
        check_classification_targets(y)
        is_matrix = self.kind != "tokens" and _is_matrix(X) if fresh else self.is_matrix_
        inputs = self._sequences(X, is_matrix, reset=fresh)
        check_consistent_length(inputs, y)
        if not len(y):
            raise ValueError("X has no rows, so there is nothing to learn from")
        labels = unique_labels(y) if fresh else unique_labels(self.classes_, y)
        # Work on copies, so that a call that fails changes nothing.
        options = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        router = DomainRouter(**options) if fresh else copy.copy(self.router_)
        contexts: dict[Any, str] = {} if fresh else dict(self.contexts_)
        for label in dict.fromkeys(y.tolist()):
            rows = np.flatnonzero(y == label)
            try:
                router.learn(_safe_indexing(inputs, rows), domain=contexts.setdefault(label, str(label) or "''"))
            except (TypeError, ValueError) as error:
                error.args = (_in_terms_of_x(str(error), rows),)
                error.add_note(f"while learning the label {label!r}")
                raise
        self.is_matrix_: bool = is_matrix
        self.classes_: np.ndarray = labels
        self.contexts_: dict[Any, str] = contexts
        self.router_: DomainRouter = router
        return self

    def route(self, X: Any) -> Routing:
        """The router's whole answer, `unknown` included, with its columns in the order of `classes_`."""
        check_is_fitted(self, "router_")
        router = copy.copy(self.router_)
        router.false_alarm_rate = self.false_alarm_rate
        routing = router.route(self._sequences(X, self.is_matrix_, reset=False), exact=True)
        contexts = [self.contexts_[label] for label in self.classes_.tolist()]
        columns = [routing.contexts.index(context) for context in contexts]
        return replace(routing, contexts=contexts, discrepancy=routing.discrepancy[:, columns])

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row's best context."""
        best = self.route(X).best
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[rows, classes]`: the posterior under a uniform prior."""
        return self.route(X).probabilities

    def transform(self, X: Any) -> np.ndarray:
        """`[rows, classes]`: the discrepancy, where lower is closer."""
        return self.route(X).discrepancy

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "router_")
        return np.array([f"discrepancy_{label}" for label in self.classes_], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags

    def _sequences(self, X: Any, is_matrix: bool, reset: bool) -> Any:
        if is_matrix:
            return validate_data(self, X, reset=reset, dtype=(np.float64, np.float32))[:, None]
        # A `ColumnTransformer` hands over texts as a table of one column.
        is_column = getattr(X, "shape", ())[1:] == (1,) and np.asarray(X).dtype.kind in "OU"
        return np.asarray(X)[:, 0] if is_column else X


def _in_terms_of_x(message: str, rows: np.ndarray) -> str:
    """The router counts among one label's rows."""
    return re.sub(r"inputs\[(\d+)\]", lambda match: f"X[{rows[int(match[1])]}]", message)


def _is_matrix(X: Any) -> bool:
    """Whether the rows are equally long and hold numbers."""
    if issparse(X):
        return True
    rows = np.asarray(X) if hasattr(X, "__array__") else X
    if not all(np.iterable(row) and isinstance(next(iter(row), None), Number) for row in rows):
        return False
    return len(set(map(len, rows))) == 1
