"""`tddi route`."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from tddi.commands.folder import naming_places, open_model, usual_columns
from tddi.commands.options import Opening
from tddi.data.layout import Columns, Rows


def route(model: str, data: str, columns: Columns, opening: Opening, false_alarm_rate: float | None = None) -> None:
    """Write each sequence's domain, and the prediction if the model makes one, as JSON Lines.

    Args:
        model: The model's folder.
        data: A file, a folder of JSON files, a Hub data set, or - for standard input.
        false_alarm_rate: The share of a known domain's sequences that may be called unknown. By default the model's.
    """
    from tddi.data.rows import stream_rows

    router = open_model(Path(model), opening.encoder, device=opening.device)
    if not router.contexts:
        raise ValueError(f"{model} has no context yet; run tddi learn without --keep_open to close its window")
    if false_alarm_rate is not None:
        router.false_alarm_rate = false_alarm_rate
    if not router.describe()["unknown"]["can_judge"]:
        print(f'tddi: note: {model} cannot tell what is unknown yet, so "unknown" is null', file=sys.stderr)
    encode = json.JSONEncoder(default=_plain).encode
    for rows in stream_rows(data, columns, usual=usual_columns(Path(model)), file_format=opening.format):
        with naming_places(data, rows):
            fields = _fields(router, rows)
        answers = (dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True))
        print("\n".join(map(encode, answers)), flush=True)


def _fields(router: Any, rows: Rows) -> dict[str, list[Any]]:
    routing = router.route(rows.inputs)
    fields = {
        "id": _finite(rows.ids),
        "time": _finite(rows.times),
        "domain": routing.domains,
        "probability": routing.probabilities.max(1).astype(float).round(6).tolist(),
        "unknown": [
            own if judged else None for own, judged in zip(routing.unknown.tolist(), routing.judged, strict=True)
        ],
        "prediction": router.predict(rows.inputs, routing=routing) if router.settings.has_targets else None,
    }
    return {name: values for name, values in fields.items() if values is not None}


def _finite(cells: list[Any] | None) -> list[Any] | None:
    """JSON has no NaN, which pandas writes for a missing number."""
    return cells and [None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in cells]


def _plain(value: Any) -> Any:
    """Arrays, and Parquet's dates and decimals, as JSON can hold them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
