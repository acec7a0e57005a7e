"""The rows of `results.csv`. None is unmeasured."""

import math
from typing import Any

import numpy as np
from scipy import stats

from tddi.baselines.learners.catalogue import family_of
from tddi.studies import metrics
from tddi.studies.protocol import Results

_COSTS = ("seconds", "test_seconds", "parameters", "stored_bytes")
_FIGURES = ("accuracy", "average_accuracy", "forgetting", "backward_transfer", "forward_transfer", *_COSTS)
COLUMNS = ["method", "family", "blind", *_FIGURES, "seeds", "accuracy_low", "accuracy_high", "test_labels"]


def rows_of(cells: Results, untrained: list[float], router: Results | None) -> tuple[list[Results], Results]:
    """For one seed, a row for each method and way to test it; and their matrices."""
    rows, matrices = [], {}
    for name, cell in cells.items():
        for mode, outcome in cell.items():
            label, matrix = name if mode == "blind" else f"{name} ({mode})", np.array(outcome["matrix"])
            figures = {
                "accuracy": float(np.mean(outcome["final"])),
                "average_accuracy": metrics.average_accuracy(matrix),
                "forgetting": metrics.forgetting(matrix),
                "backward_transfer": metrics.backward_transfer(matrix),
                "forward_transfer": metrics.forward_transfer(matrix, np.array(untrained)),
            }
            routing = router["costs"] if router and mode == "routed" else {}
            costs = {key: None if outcome[key] is None else outcome[key] + routing.get(key, 0) for key in _COSTS}
            row = {"method": label, "family": family_of(name), "blind": mode != "oracle"}
            rows.append(row | {key: _measured(value) for key, value in figures.items()} | costs)
            matrices[label] = [list(map(_measured, stage)) for stage in outcome["matrix"]]
    return rows, matrices


def over_seeds(rows: list[Results], labels: np.ndarray) -> list[Results]:
    """Each method's mean row, the most accurate first. `labels` counts the test labels of each stage."""
    means = []
    for method in dict.fromkeys(row["method"] for row in rows):
        own = [row for row in rows if row["method"] == method]
        low, high = interval([row["accuracy"] for row in own], labels)
        counts = {"seeds": len(own), "accuracy_low": low, "accuracy_high": high, "test_labels": int(labels.sum())}
        means.append(own[0] | {key: _mean([row[key] for row in own]) for key in _FIGURES} | counts)
    return sorted(means, key=lambda row: -row["accuracy"])


def interval(accuracies: list[float], labels: np.ndarray) -> tuple[float, float]:
    """95%: the wider of Wilson's over the test and Student's over the seeds, which all share that test."""
    mean, seeds = float(np.mean(accuracies)), len(accuracies)
    half = float(stats.t.ppf(0.975, seeds - 1) * stats.sem(accuracies)) if seeds > 1 else 0
    # Every stage counts alike, so small stages make the mean as unsure as a smaller test would.
    count = round(len(labels) * stats.hmean(labels))
    low, high = stats.binomtest(round(mean * count), count).proportion_ci(method="wilson")
    return max(0.0, min(mean - half, float(low))), min(1.0, max(mean + half, float(high)))


def _mean(values: list[Any]) -> float | None:
    if None in values:
        return None
    return round(np.mean(values)) if isinstance(values[0], int) else float(np.mean(values))


def _measured(value: float) -> float | None:
    return None if math.isnan(value) else value
