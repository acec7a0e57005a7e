"""An evaluation's results as tables, for the terminal and for the report."""

from typing import Any

from tddi.studies.reporting.text import Table, as_text, printable

Results = dict[str, Any]

_PRINTED_DOMAINS, _PRINTED_CONFUSIONS, _NAMED = 10, 5, 5
_LABELS = {"f1": "F1", "mae": "mean absolute error", "rmse": "root mean squared error", "r2": "R²"}
_LABELS |= {"accuracy": "task accuracy", "false_alarms": "false alarms", "macro_f1": "macro F1"}
_LABELS |= {"open_set_error": "error, with unknown as an answer", "auroc": "AUROC of unknown rows"}
_NOT_SHARES = ("mae", "rmse", "r2", "auroc")


def headline(results: Results) -> str:
    known, unknown = results["known_rows"], results["unknown_rows"]
    kinds = f": {known:,} of domains that the model has, and {unknown:,} of domains that it lacks" if unknown else ""
    return f"{_counted(results['rows'])}{kinds}. Brackets hold 95% confidence intervals."


def notes(results: Results) -> list[str]:
    """What a reader must know to take the figures rightly."""
    found, task = [], results["task"]
    if not (results["known_rows"] or results["unknown_rows"]):
        found.append("The data has no domains, so only the predictions are scored.")
    elif results["unknown"] is None:
        found.append("The model cannot tell what is unknown yet, so it called no row unknown.")
    if results["unknown_rows"]:
        found.append(f"These domains have no context, so they count as unknown: {_some(results['unknown_domains'])}.")
    if results["untested"] and (results["known_rows"] or results["unknown_rows"]):
        found.append(f"These contexts have no rows in the data: {_some(results['untested'])}.")
    if task and task["unanswered"]:
        fate = "are left out" if "mae" in task else "count as wrong"
        found.append(f"{task['unanswered']:,} targets went to contexts that make no prediction, and {fate}.")
    return found


def overview(results: Results) -> Table:
    unknown, calibration, task = (results[name] or {} for name in ("unknown", "calibration", "task"))
    lines = [("routing error", results, "error"), (None, results, "macro_f1")]
    lines += [("calibration error", calibration, "error"), (None, unknown, "false_alarms")]
    lines += [("unknown rows caught", unknown, "caught"), (None, unknown, "auroc")]
    lines += [(None, results, "open_set_error"), *((None, task, key) for key in ("accuracy", "mae", "rmse", "r2"))]
    rows = [[label or _LABELS[key], _figure(source, key)] for label, source, key in lines]
    return [["measure", "value"], *(row for row in rows if row[1])]


def domains(results: Results) -> Table:
    """The lowest F1 first."""
    ordered = sorted(results["domains"].items(), key=lambda item: item[1]["f1"])
    alarms = ("false_alarms",) if results["unknown"] else ()
    return _by_domain("domain", ordered, ("rows", "errors", "error", "precision", "f1", *alarms))


def unknown_domains(results: Results) -> Table:
    """The least often caught first."""
    ordered = sorted(results["unknown_domains"].items(), key=lambda item: item[1]["caught"])
    return _by_domain("unknown domain", ordered, ("rows", "caught"))


def rates(results: Results) -> Table:
    keys = [key for key in ("false_alarms", "caught") if results["unknown"][key] is not None]
    rows = [[f"{row['rate']:g}", *(_figure(row, key) for key in keys)] for row in results["unknown"]["rates"]]
    return [["false_alarm_rate", *(_LABELS.get(key, key) for key in keys)], *rows]


def confusions(pairs: list[Results]) -> Table:
    rows = [
        [printable(pair["domain"]), printable(pair["context"]), f"{pair['rows']:,}", "\n".join(_examples(pair))]
        for pair in pairs
    ]
    return [["domain", "routed to", "rows", "examples"], *rows]


def evaluation_text(results: Results) -> str:
    parts = [headline(results), as_text(overview(results))]
    for table in (domains(results), unknown_domains(results)):
        if table[1:]:
            more = len(table) - 1 - _PRINTED_DOMAINS
            parts.append(as_text(table[: _PRINTED_DOMAINS + 1]) + (f"\nand {more:,} more in the report" * (more > 0)))
    if pairs := results["confusions"][:_PRINTED_CONFUSIONS]:
        lines = ["Commonest confusions"]
        for pair in pairs:
            lines.append(f"{printable(pair['domain'])} -> {printable(pair['context'])}: {_counted(pair['rows'])}")
            lines += [f"    {example}" for example in _examples(pair)[:1]]
        parts.append("\n".join(lines))
    if results["unknown"]:
        parts.append(as_text(rates(results)))
    return "\n\n".join(filter(None, [*parts, "\n".join(notes(results))]))


def _by_domain(title: str, ordered: list[tuple[str, Results]], keys: tuple[str, ...]) -> Table:
    keys += tuple(key for key in ("accuracy", "mae") if ordered and key in ordered[0][1])
    rows = [[printable(name), *(_figure(own, key) for key in keys)] for name, own in ordered]
    return [[title, *(_LABELS.get(key, key) for key in keys)], *rows]


def _figure(source: Results, key: str) -> str:
    if (value := source.get(key)) is None:
        return ""
    style = "," if isinstance(value, int) else ".4g" if key in _NOT_SHARES else ".1%"
    bounds = source.get(f"{key}_interval")
    return f"{value:{style}}" + (f" [{bounds[0]:{style}}, {bounds[1]:{style}}]" if bounds else "")


def _examples(pair: Results) -> list[str]:
    return [
        f"{printable(example.get('id', example['place']))}: {printable(' '.join(example['input'].split()))}"
        for example in pair["examples"]
    ]


def _some(names: Any) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(repr, list(names)[:_NAMED])) + more


def _counted(rows: int) -> str:
    return f"{rows:,} row{'s' * (rows != 1)}"
