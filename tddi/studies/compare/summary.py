"""A comparison's results as text and tables, for the terminal and for the report."""

from tddi.studies.recipe_study import Results
from tddi.studies.summary import Table, as_text

_POINTS = {
    "accuracy": "final",
    "average_accuracy": "average",
    "forgetting": "forgetting",
    "backward_transfer": "backward",
    "forward_transfer": "forward",
}


def headline(results: Results) -> str:
    settings, data = results["settings"], results["data"]
    shift = "" if settings["shift"] == "natural" else f", {settings['shift']}"
    return (
        f"{data['name']}{shift}: {settings['scenario']}-incremental, {len(data['stages'])} stages of "
        f"{settings['steps']} steps, width {settings['width']}, seed {settings['seed']}, "
        f"{data['test_sequences']:,} test sequences"
    )


def table(results: Results) -> Table:
    rows = [
        [
            row["method"],
            *("" if row[key] is None else f"{100 * row[key]:z.2f}" for key in _POINTS),
            f"{row['seconds']:.1f}",
            f"{row['parameters'] / 1e6:.2f} M",
            f"{row['stored_bytes'] / 1000:,.0f} kB" if row["stored_bytes"] else "",
        ]
        for row in results["rows"]
    ]
    return [["accuracy in percent", *_POINTS.values(), "seconds", "parameters", "stored"], *rows]


def tuning_table(results: Results) -> Table:
    def shown(outcome: Results) -> str:
        settings = ", ".join(f"{key} {value}" for key, value in outcome["settings"].items())
        return f"{settings}: {outcome['accuracy']:.1%}"

    rows = [[name, "; ".join(map(shown, tried))] for name, tried in results["tuning"].items()]
    return [["method", "validation accuracy"], *rows]


def notes(results: Results) -> list[str]:
    lines = [f"Left out: {name}, as {why}." for name, why in results["skipped"].items()]
    if results["routing_error"] is not None:
        lines.insert(0, f"Routed rows use one DomainRouter, which errs on {results['routing_error']:.2%} of the test.")
    return lines


def compare_text(results: Results) -> str:
    return "\n\n".join(filter(None, [headline(results), as_text(table(results)), "\n".join(notes(results))]))
