"""Choose a rival's settings on validation rows, then train it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tddi.baselines.classifier import Classifier
from tddi.baselines.features import Features

Setting = dict[str, Any]


@dataclass(frozen=True)
class Rival:
    """A classifier, what it reads, and the values to try for `features` and for each of its arguments.

    The search starts from each first value. To save time it takes at most `tuning_domains`, learns from at most
    `tuning_rows` of each, and is scored on at most `validation_rows` of each.
    """

    classifier: Callable[..., Classifier]
    features: Features
    grid: dict[str, Sequence[Any]]
    tuning_rows: int | None = None
    validation_rows: int = 200
    tuning_domains: int | None = None

    def route(self, setting: Setting, domains: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Learn the rows of one domain after another, then give the number of a domain for each of `rows`."""
        arguments = dict(setting)
        kind = arguments.pop("features")
        classifier = self.classifier(**arguments)
        # Iterations are capped on purpose.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for domain, own in enumerate(domains):
                classifier.learn(self.features(own, kind), np.full(len(own), domain))
        return classifier.predict(self.features(rows, kind))

    def tune(self, fitting: Sequence[np.ndarray], validation: Sequence[np.ndarray]) -> tuple[Setting, float]:
        """The best setting and its validation error. Both arguments hold the rows of each domain."""
        domains = _thinned(np.arange(len(fitting)), self.tuning_domains)
        fitting = [_thinned(fitting[domain], self.tuning_rows) for domain in domains]
        validation = [_thinned(validation[domain], self.validation_rows) for domain in domains]
        truth = np.repeat(np.arange(len(validation)), [len(rows) for rows in validation])
        rows = np.concatenate(validation)
        return search(self.grid, lambda setting: float(np.mean(self.route(setting, fitting, rows) != truth)))


def search(grid: dict[str, Sequence[Any]], error: Callable[[Setting], float]) -> tuple[Setting, float]:
    """Change one value at a time, until no such change lowers the error."""
    best = {name: values[0] for name, values in grid.items()}
    errors: dict[tuple[Any, ...], float] = {}

    def known_error(setting: Setting) -> float:
        if (key := tuple(setting.values())) not in errors:
            errors[key] = error(setting)
        return errors[key]

    start = None
    while best != start:
        start = best
        for name, values in grid.items():
            if known_error(best) > 0:
                best = min([best, *(best | {name: value} for value in values)], key=known_error)
    return best, known_error(best)


def _thinned(rows: np.ndarray, most: int | None) -> np.ndarray:
    """At most `most` of the rows, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most or len(rows))).astype(int)]
