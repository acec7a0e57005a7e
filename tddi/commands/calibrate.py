"""`tddi calibrate`."""

from dataclasses import replace
from pathlib import Path

from tddi.commands.folder import naming_places, open_model, sole_writer, usual_columns
from tddi.commands.options import Opening
from tddi.io.layout import Columns


def calibrate(
    model: str,
    columns: Columns,
    opening: Opening,
    data: str | None = None,
    unknown: str | None = None,
    false_alarm_rate: float | None = None,
) -> None:
    """Set a model's limit for "unknown" and its probabilities from a validation set, or change its false-alarm rate.

    Args:
        model: The model's folder.
        data: Sequences that the model has not learned, with a domain column.
        unknown: Sequences of none of the model's domains. They need DATA.
        false_alarm_rate: The share of a known domain's sequences that may be called unknown from now on.
    """
    from tddi.io.rows import read_rows

    if data is None and (unknown is not None or false_alarm_rate is None):
        raise ValueError("give a validation set as DATA, or only --false_alarm_rate to change the rate")
    folder, columns = Path(model), replace(columns, target="")
    with sole_writer(folder):
        router, usual = open_model(folder, opening.encoder, device=opening.device), usual_columns(folder)
        if false_alarm_rate is not None:
            router.false_alarm_rate = false_alarm_rate
        if data is not None:
            rows = read_rows(data, columns, usual=usual, file_format=opening.format)
            if rows.domains is None:
                raise ValueError(f"{data} has no domain column; name one with --domain")
            others = unknown and read_rows(
                unknown, replace(columns, domain=""), usual=usual, file_format=opening.format
            )
            with naming_places(data, rows):
                router.calibrate(rows.inputs, list(map(str, rows.domains)), unknown=others.inputs if others else None)
        router.save(folder)
    found = router.describe()["unknown"]
    print(f"{folder} now has a false-alarm rate of {router.false_alarm_rate:g}, set from {found['trials']:,} trials.")
