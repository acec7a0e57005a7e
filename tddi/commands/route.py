"""`tddi route`."""

import gc
import json
import sys
from pathlib import Path
from typing import Any

from tddi.commands.folder import naming_places, open_model, usual_columns
from tddi.data.layout import Columns, Rows


def route(
    model: str,
    data: str,
    columns: Columns,
    format: str | None = None,
    encoder: str | None = None,
    device: str = "auto",
) -> None:
    """Write each sequence's domain, and the prediction if the model makes one, as JSON Lines.

    Args:
        model: The model's folder.
        data: A file, a folder of JSON files, a Hub data set, or - for standard input.
        format: csv, tsv, jsonl, json, parquet, conllu or txt, with .gz if gzipped. By default the file's suffix.
        encoder: The name of the Hugging Face encoder that the model was made with.
        device: auto, cpu, cuda or cuda:N.
    """
    from tddi.data.rows import stream_rows

    # Importing torch makes many objects that stay, and the collector would walk them again and again.
    gc.disable()
    try:
        router = open_model(Path(model), encoder, device=device)
    finally:
        gc.freeze()
        gc.enable()
    if not router.contexts:
        raise ValueError(f"{model} has no context yet; run tddi learn without --keep_open to close its window")
    encode = json.JSONEncoder(default=_plain).encode
    for rows in stream_rows(data, columns, usual=usual_columns(Path(model)), file_format=format):
        with naming_places(data, rows):
            fields = _fields(router, rows)
        answers = (dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True))
        sys.stdout.write("".join(f"{encode(answer)}\n" for answer in answers))
        sys.stdout.flush()


def _fields(router: Any, rows: Rows) -> dict[str, list[Any]]:
    routing = router.route(rows.inputs)
    fields = {
        "id": rows.ids,
        "time": rows.times,
        "domain": routing.domains,
        "probability": routing.probabilities.max(1).astype(float).round(6).tolist(),
        "unknown": routing.unknown.tolist(),
        "prediction": router.predict(rows.inputs, routing=routing) if router.settings.has_targets else None,
    }
    return {name: values for name, values in fields.items() if values is not None}


def _plain(value: Any) -> Any:
    """Arrays, and Parquet's dates and decimals, as JSON can hold them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
