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
    A `joint` rival learns all domains in one batch.
    """

    classifier: Callable[..., Classifier]
    features: Features
    grid: dict[str, Sequence[Any]]
    tuning_rows: int | None = None
    validation_rows: int = 200
    tuning_domains: int | None = None
    joint: bool = False

    def route(self, setting: Setting, domains: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Learn the rows of each domain, then give the number of a domain for each of `rows`."""
        arguments = dict(setting)
        kind = arguments.pop("features", "")
        classifier = self.classifier(**arguments)
        batches = [(own, np.full(len(own), domain)) for domain, own in enumerate(domains)]
        if self.joint:
            batches = [(np.concatenate(domains), np.concatenate([labels for _, labels in batches]))]
        # Iterations are capped on purpose.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # Few rows a domain look like real targets to scikit-learn, and aeon remarks on a level channel.
            warnings.filterwarnings("ignore", "The number of unique classes|.* very little variation")
            for own, labels in batches:
                classifier.learn(self.features(own, kind), labels)
            return classifier.predict(self.features(rows, kind))

    def tune(self, fitting: Sequence[np.ndarray], validation: Sequence[np.ndarray]) -> tuple[Setting, float | None]:
        """The best setting and its validation error. Both arguments hold the rows of each domain.

        With no row to validate on, it is the first setting and None.
        """
        domains = thinned(np.arange(len(fitting)), self.tuning_domains)
        fitting = [thinned(fitting[domain], self.tuning_rows) for domain in domains]
        validation = [thinned(validation[domain], self.validation_rows) for domain in domains]
        truth = np.repeat(np.arange(len(validation)), [len(rows) for rows in validation])
        rows = np.concatenate(validation)
        if not len(rows):
            return _first(self.grid), None
        return search(self.grid, lambda setting: float(np.mean(self.route(setting, fitting, rows) != truth)))


def search(grid: dict[str, Sequence[Any]], error: Callable[[Setting], float]) -> tuple[Setting, float]:
    """Change one value at a time, until no such change lowers the error."""
    best = _first(grid)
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


def _first(grid: dict[str, Sequence[Any]]) -> Setting:
    return {name: values[0] for name, values in grid.items()}


def thinned(rows: np.ndarray, most: int | None) -> np.ndarray:
    """At most `most` of the rows, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most or len(rows))).astype(int)]
