"""The rows of `results.csv`."""

import math

import numpy as np

from tddi.baselines.learners.catalogue import family_of
from tddi.studies import metrics
from tddi.studies.recipe_study import Results

COLUMNS = [
    *("method", "family", "blind", "accuracy", "average_accuracy", "forgetting", "backward_transfer"),
    *("forward_transfer", "seconds", "test_seconds", "parameters", "stored_bytes"),
]


def rows_of(cells: Results, untrained: list[float], router: Results | None) -> tuple[list[Results], Results]:
    """A row for each method and way to test it, the most accurate first; and their matrices. None is unmeasured."""
    rows, matrices = [], {}
    for name, cell in cells.items():
        for mode, outcome in cell.items():
            label, matrix = name if mode == "blind" else f"{name} ({mode})", np.array(outcome["matrix"])
            figures = {
                "accuracy": metrics.final_accuracy(np.array([outcome["final"]])),
                "average_accuracy": metrics.average_accuracy(matrix),
                "forgetting": metrics.forgetting(matrix),
                "backward_transfer": metrics.backward_transfer(matrix),
                "forward_transfer": metrics.forward_transfer(matrix, np.array(untrained)),
            }
            routing = router["costs"] if router and mode == "routed" else {}
            row = {"method": label, "family": family_of(name), "blind": mode != "oracle"}
            row |= {key: _measured(value) for key, value in figures.items()}
            rows.append(row | {key: outcome[key] + routing.get(key, 0) for key in COLUMNS if key not in row})
            matrices[label] = [list(map(_measured, stage)) for stage in outcome["matrix"]]
    return sorted(rows, key=lambda row: -row["accuracy"]), matrices


def _measured(value: float) -> float | None:
    return None if math.isnan(value) else value
