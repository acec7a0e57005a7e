"""The trade between false alarms and unknown inputs caught."""

from typing import Any

import numpy as np

from tddi.evaluation.intervals import share

RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
# Fine near 0, where unknown inputs gather, and all along the way to 1.
_EDGES = np.unique([*np.geomspace(1e-30, 1e-2, 2000), *np.linspace(0.01, 1, 2000), *RATES])
_POINTS_OF_THE_CURVE = 200


class Alarms:
    """Histograms of the p-values of known and of unknown rows. A row that was not judged raises no alarm."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, len(_EDGES) + 1), np.int64)
        self.judged = 0

    def add(self, p_values: np.ndarray, known: np.ndarray) -> None:
        self.judged += int(np.isfinite(p_values).sum())
        np.add.at(self._counts, (np.where(known, 0, 1), _EDGES.searchsorted(p_values, "right")), 1)

    def results(self) -> dict[str, Any]:
        """What each rate would give; and, with rows of both kinds, the ROC curve and the area under it."""
        below, (known, unknown) = self._counts.cumsum(1), self._counts.sum(1).tolist()
        rates = [
            {"rate": rate} | share("false_alarms", false, known) | share("caught", caught, unknown)
            for rate, (false, caught) in zip(RATES, below.T[_EDGES.searchsorted(RATES)].tolist(), strict=True)
        ]
        if not (known and unknown):
            return {"rates": rates, "auroc": None, "curve": []}
        curve = np.unique(np.vstack([[0, 0], below.T / [known, unknown]]), axis=0)
        shown = np.unique(np.linspace(0, len(curve) - 1, _POINTS_OF_THE_CURVE).round().astype(int))
        return {"rates": rates, "auroc": float(np.trapezoid(curve[:, 1], curve[:, 0])), "curve": curve[shown].tolist()}
