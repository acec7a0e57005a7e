"""The figures of Romain Mouret (2021), github.com/rom1mouret/domain_identification, by width."""

from typing import Any

from tddi.studies.settings import ExperimentSettings

ERROR_STEP_ORACLE = {16: 0.0731, 32: 0.0223, 48: 0.0077}
ACCURACY_ORACLE = {16: 0.541, 32: 0.5724, 48: 0.582}
ERROR_SEQUENCE_105_CONTEXTS = {16: 0.287, 32: 0.163}


def by_width(settings: dict[str, Any]) -> dict[str, dict[int, float]]:
    """The published figures for an experiment's task, by the name of our metric."""
    if settings["data"] is None or (settings["shift"], settings["domains"]) != ("permuted", 7):
        return {}
    if settings["contexts"] is None:
        return {"error_step_oracle": ERROR_STEP_ORACLE, "accuracy_oracle": ACCURACY_ORACLE}
    return {"error_sequence": ERROR_SEQUENCE_105_CONTEXTS} if settings["contexts"] == 105 else {}


def comparable(settings: ExperimentSettings) -> dict[str, float]:
    """The same at the experiment's width."""
    tables = by_width(vars(settings))
    return {metric: table[settings.width] for metric, table in tables.items() if settings.width in table}
