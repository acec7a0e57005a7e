"""`tddi route`."""

import csv
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tddi.commands.folder import naming_places, open_model, usual_columns
from tddi.commands.options import Opening
from tddi.io.layout import Columns, Rows
from tddi.settings import check_count

_DIGITS = 6


@dataclass(frozen=True)
class Asking:
    """What to ask of the router.

    Args:
        false_alarm_rate: The share of a known domain's sequences that may be called unknown. By default the model's.
        top: Also write this many of the likeliest domains, with their probabilities.
        novelty: Also write how far past the limit for "unknown" each sequence is, and its p-value.
        explain: Also write the runner-up, each term's share, and the tokens or steps that decided.
        among: The only domains to choose from, as in legal,tax.
        priors: How likely some domains are before the input is seen, as in legal=0.7,tax=0.1.
    """

    false_alarm_rate: float | None = None
    top: int | None = None
    novelty: bool = False
    explain: bool = False
    among: str = ""
    priors: str = ""

    @property
    def choice(self) -> dict[str, Any]:
        """The `among` and `priors` of `route`. A name that holds a comma is quoted, as in CSV."""
        among, pairs = (next(csv.reader([own], skipinitialspace=True)) for own in (self.among, self.priors))
        try:
            priors = {name: float(prior) for name, prior in (pair.rsplit("=", 1) for pair in pairs)}
        except ValueError:
            raise ValueError(f"--priors must be like legal=0.7,tax=0.1, but is {self.priors!r}") from None
        return {"among": among or None, "priors": priors or None}


def route(model: str, data: str, columns: Columns, opening: Opening, asking: Asking) -> None:
    """Write each sequence's domain, and the prediction if the model makes one, as JSON Lines.

    Args:
        model: The model's folder.
        data: Files, a folder, a Hub data set, or - for standard input.
    """
    from tddi.io.rows import stream_rows

    router = open_model(Path(model), opening.encoder, device=opening.device)
    if not router.contexts:
        raise ValueError(f"{model} has no context yet; run tddi learn without --keep_open to close its window")
    if asking.false_alarm_rate is not None:
        router.false_alarm_rate = asking.false_alarm_rate
    if asking.top is not None:
        check_count("--top", asking.top)
    router.route([], **asking.choice)  # a wrong name is no fault of the data
    if not router.describe()["unknown"]["can_judge"]:
        print(f'tddi: note: {model} cannot tell what is unknown yet, so "unknown" is null', file=sys.stderr)
    encode = json.JSONEncoder(default=_plain).encode
    for rows in stream_rows(
        data, columns, usual=usual_columns(Path(model)), file_format=opening.format, labelled=False
    ):
        with naming_places(data, rows):
            fields = _fields(router, rows, asking)
        answers = (dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True))
        print("\n".join(map(encode, answers)), flush=True)


def _fields(router: Any, rows: Rows, asking: Asking) -> dict[str, list[Any]]:
    routing = router.route(rows.inputs, exact=bool(asking.top or asking.explain), **asking.choice)
    fields = {
        "id": _finite(rows.ids),
        "time": _finite(rows.times),
        "domain": routing.domains,
        "probability": routing.probabilities.max(1).astype(float).round(_DIGITS).tolist(),
        "unknown": [
            own if judged else None for own, judged in zip(routing.unknown.tolist(), routing.judged, strict=True)
        ],
        "prediction": router.predict(rows.inputs, routing=routing) if router.settings.has_targets else None,
    }
    if asking.top:
        fields["top"] = list(map(_rounded, routing.top(asking.top)))
    if asking.novelty:
        fields["novelty"] = _finite(routing.novelty.round(_DIGITS).tolist())
        fields["p_value"] = _finite([float(f"{own:.{_DIGITS}g}") for own in routing.p_values])
    if asking.explain:
        fields["explanation"] = list(map(_explanation, router.explain(rows.inputs, **asking.choice)))
    return {name: values for name, values in fields.items() if values is not None}


def _explanation(explanation: Any) -> dict[str, Any]:
    return {
        "runner_up": explanation.runner_up,
        "lead": round(explanation.lead, _DIGITS),
        "shares": _rounded(explanation.shares),
        "deciding": list(_rounded(dict(explanation.deciding())).items()),
        "against": list(_rounded(dict(explanation.against())).items()),
    }


def _rounded(figures: dict[Any, float]) -> dict[Any, float]:
    return {name: round(figure, _DIGITS) for name, figure in figures.items()}


def _finite(cells: list[Any] | None) -> list[Any] | None:
    """JSON has no NaN, which pandas writes for a missing number."""
    return cells and [None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in cells]


def _plain(value: Any) -> Any:
    """Arrays, and Parquet's dates and decimals, as JSON can hold them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
