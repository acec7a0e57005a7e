"""The figures of Romain Mouret (2021), github.com/rom1mouret/domain_identification, by width."""

from tddi.studies.settings import ExperimentSettings

ERROR_STEP_ORACLE = {16: 0.0731, 32: 0.0223, 48: 0.0077}
ACCURACY_ORACLE = {16: 0.541, 32: 0.5724, 48: 0.582}
ERROR_SEQUENCE_105_CONTEXTS = {16: 0.287, 32: 0.163}


def comparable(settings: ExperimentSettings) -> dict[str, float]:
    """The published figures for the same task, by the name of our metric."""
    if settings.data is None or (settings.shift, settings.domains) != ("permuted", 7):
        return {}
    tables = {"error_step_oracle": ERROR_STEP_ORACLE, "accuracy_oracle": ACCURACY_ORACLE}
    if settings.contexts is not None:
        tables = {"error_sequence": ERROR_SEQUENCE_105_CONTEXTS} if settings.contexts == 105 else {}
    return {name: table[settings.width] for name, table in tables.items() if settings.width in table}
