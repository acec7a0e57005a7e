"""`DomainRouter` as a scikit-learn estimator."""

import copy
import re
from numbers import Number
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from tddi.data.integers import holds_ids
from tddi.data.tokenizer import Tokenizer
from tddi.encoders import Encoder
from tddi.router import DomainRouter
from tddi.routing.result import Routing
from tddi.settings import Training

# Matrix products round their last few rows another way, so a row's answer would depend on the size of its batch.
_ROWS_A_BLOCK = 16


class DomainClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A classifier whose classes are domains, each learned from its own rows alone. The arguments are `DomainRouter`'s.

    `X` holds sequences, or is a matrix of numbers whose rows are sequences of one step. Equally long rows of
    integers could be either: they are token ids if the first call's rows clearly look like that, and otherwise
    features. `kind="tokens"` or `kind="vectors"` settles it.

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
        """Learn new labels, or more of old ones. A label may come at any time.

        `classes` gives labels their columns before their rows come, and this call's labels must be among them.
        Until a class has rows, its probability is 0 and its discrepancy infinite.
        """
        fresh = not hasattr(self, "router_")
        y = column_or_1d(y, warn=True)
        if y.dtype == object and (missing := [row for row, label in enumerate(y) if label is None or label != label]):
            raise ValueError(f"y[{missing[0]}] is {y[missing[0]]!r}, but every row needs a label")
        check_classification_targets(y)
        is_matrix = self._is_matrix(X, y) if fresh else self.is_matrix_
        inputs = self._sequences(X, is_matrix, reset=fresh)
        check_consistent_length(inputs, y)
        if not len(y):
            raise ValueError("X has no rows, so there is nothing to learn from")
        labels = unique_labels(y) if classes is None else _declared(classes, y)
        labels = labels if fresh else unique_labels(self.classes_, labels)
        # Work on copies, so that a call that fails changes nothing.
        options = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        router = DomainRouter(**options) if fresh else copy.copy(self.router_)
        contexts: dict[Any, str] = {} if fresh else dict(self.contexts_)
        for label in dict.fromkeys(y.tolist()):
            rows = np.flatnonzero(y == label)
            try:
                router.learn(_safe_indexing(inputs, rows), domain=contexts.setdefault(label, _context_name(label)))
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
        inputs = self._sequences(X, self.is_matrix_, reset=False)
        padded = (
            np.pad(inputs, ((0, -len(inputs) % _ROWS_A_BLOCK), (0, 0), (0, 0)), "edge") if self.is_matrix_ else inputs
        )
        routing, rows = router.route(padded, exact=True), slice(len(inputs))
        contexts = [self.contexts_.get(label, _context_name(label)) for label in self.classes_.tolist()]
        columns = {context: column for column, context in enumerate(contexts)}
        discrepancy = np.full((len(inputs), len(contexts)), np.inf, routing.discrepancy.dtype)
        discrepancy[:, [columns[context] for context in routing.contexts]] = routing.discrepancy[rows]
        return Routing(contexts, discrepancy, routing.novelty[rows], routing.temperature[rows], routing.p_values[rows])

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
        tags.input_tags.string = tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def _is_matrix(self, X: Any, y: np.ndarray) -> bool:
        if self.kind == "tokens" or not _holds_numbers(X):
            return False
        if self.kind == "vectors" or issparse(X) or hasattr(X, "columns"):
            return True
        matrix = np.asarray(X)
        return not (matrix.ndim == 2 and matrix.dtype.kind in "iu" and len(matrix) == len(y) and holds_ids(matrix, y))

    def _sequences(self, X: Any, is_matrix: bool, reset: bool) -> Any:
        if is_matrix:
            if isinstance(X, list) and len({len(row) for row in X if hasattr(row, "__len__")}) > 1:
                raise ValueError(
                    'X has rows of different lengths, but was read as features; for ids pass kind="tokens"'
                )
            return validate_data(self, X, reset=reset, dtype=(np.float64, np.float32), ensure_all_finite="allow-nan")[
                :, None
            ]
        # A `ColumnTransformer` hands over texts as a table of one column.
        is_column = getattr(X, "shape", ())[1:] == (1,) and np.asarray(X).dtype.kind in "OU"
        return np.asarray(X)[:, 0] if is_column else X


def _context_name(label: Any) -> str:
    return str(label) or "''"


def _declared(classes: Any, y: np.ndarray) -> np.ndarray:
    labels = unique_labels(np.asarray(list(classes)))
    if len(others := np.setdiff1d(unique_labels(labels, y), labels)):
        raise ValueError(f"y holds the label {others.tolist()[0]!r}, which is not in classes")
    return labels


def _in_terms_of_x(message: str, rows: np.ndarray) -> str:
    """The router counts among one label's rows."""
    return re.sub(r"inputs\[(\d+)\]", lambda match: f"X[{rows[int(match[1])]}]", message)


def _holds_numbers(X: Any) -> bool:
    """Whether the rows are equally long and hold numbers. So that scikit-learn refuses it, a flat array counts too."""
    if issparse(X):
        return True
    rows = np.asarray(X) if hasattr(X, "__array__") else X
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biufc":
        return rows.ndim < 3
    if not all(np.iterable(row) and isinstance(next(iter(row), None), Number) for row in rows):
        return False
    return len(set(map(len, rows))) == 1
