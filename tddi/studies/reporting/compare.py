"""The report of a comparison."""

from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tddi.studies.page import AS_PERCENT, BLUE
from tddi.studies.reporting import figures
from tddi.studies.reporting.document import Curves, Part, Report, Results, by_stage
from tddi.studies.reporting.text import Table, percent, rate

_POINTS = {"average_accuracy": "average", "forgetting": "forgetting"}
_POINTS |= {"backward_transfer": "backward", "forward_transfer": "forward"}
_COSTS = {"seconds": "seconds of learning", "parameters": "parameters", "stored_bytes": "bytes of stored data"}
_QUICK = "This is a quick comparison: the rivals were not both tuned and trained to convergence. It may flatter TDDI."
_READING = (
    "Accuracy is the mean over the stages' tests: final at the end, and average over the whole stream. Forgetting is "
    "the fall from a stage's best to the end. Backward transfer is the change since it was learned, and forward "
    "transfer its accuracy just before, over that of the starting network. Only oracle rows are told a test's stage. "
    "Figures are means over seeds, and the 95% interval is over seeds too; with one seed it is that of the test alone."
)


def report(results: Results) -> Report:
    settings, data, rows, parts = results["settings"], results["data"], results["rows"], []
    seeds, quick = settings["seeds"], " (quick comparison)" if results["quick"] else ""
    headline = data["name"] + ("" if settings["shift"] == "natural" else f", {settings['shift']}")
    headline += f": {settings['scenario']}-incremental, {len(data['stages'])} stages"
    headline += f" of {settings['steps']} steps" if settings["steps"] else ""
    headline += f", width {settings['width']}, first seed {settings['seed']}, {data['test_sequences']:,} test sequences"
    runs = {name: by_stage("accuracy", matrix) for name, matrix in results["matrices"].items()}
    for name, matrix in results["error_by_stage"].items():
        runs[name] |= by_stage("routing_error", matrix)
    notes = [_QUICK] * bool(quick) + [f"Left out: {name}, as {why}." for name, why in results["skipped"].items()]
    for key in (key for key in _POINTS if key not in _differing(rows, _POINTS)):
        notes += [f"Every method's {key.replace('_', ' ')} is {percent(value)}." for value in _values(rows, key)[:1]]
    if results["routing_error"] is not None:
        error = rate(results["routing_error"], data["test_sequences"], of_steps=seeds > 1)
        notes.append(f"Routed rows use one DomainRouter, whose routing error is {error}.")
    if failures := results["failures"]:
        table = [["method", "cause"], *map(list, failures.items())]
        parts.append(Part("Failures", "The same command will try them again.", [table]))
    parts.append(Part("Results", _READING, [_table(rows, quick)], notes=notes, main=True))
    if rows:
        text = f"On the stages learned so far, for the first seed and a sample of {data['sample_sequences']:,} "
        text += "sequences. A dashed line is an oracle, and a cross is tested only at the end."
        parts.append(Part("Accuracy over the stream", text, draw=partial(_curves, rows, runs, quick)))
        text = "The most accurate comes first. A bar is a 95% interval, and a hollow mark is an oracle."
        parts.append(Part("Accuracy against cost", text, draw=partial(_costs, rows, quick)))
    if results["tuning"]:
        table = [["method", "setting", "validation accuracy"]]
        for name, own in ((name, own) for name, tried in results["tuning"].items() for own in tried):
            setting = ", ".join(f"{key} {value}" for key, value in own["settings"].items())
            table.append([name, setting, percent(own["accuracy"])])
        parts.append(Part("Tuning", "Each setting's accuracy on the end of the training data. The best won.", [table]))
    return Report(f"Continual learners{quick}", headline, results, parts, runs)


def _values(rows: list[Results], key: str) -> list[float]:
    return [row[key] for row in rows if row[key] is not None]


def _differing(rows: list[Results], labels: dict[str, str]) -> dict[str, str]:
    """A figure that is the same for every method compares nothing."""
    return {key: labels[key] for key in labels if (own := _values(rows, key)) and (len(own) == 1 or np.ptp(own) > 1e-9)}


def _table(rows: list[Results], quick: str) -> Table:
    points = _differing(rows, _POINTS)
    table = [[f"accuracy in percent{quick}", "final", "95% interval", "seeds", "labels", *points.values()]]
    table[0] += ["seconds", "parameters", "stored"]
    for row in rows:
        final, low, high = (f"{100 * row[key]:.2f}" for key in ("accuracy", "accuracy_low", "accuracy_high"))
        cells = [row["method"], final, f"{low} to {high}", str(row["seeds"]), f"{row['test_labels']:,}"]
        cells += ["-" if row[key] is None else f"{100 * row[key]:z.2f}" for key in points]
        cells += [f"{row['seconds']:.1f}", "-" if row["parameters"] is None else f"{row['parameters']:,.0f}"]
        table.append([*cells, f"{row['stored_bytes'] / 1000:,.1f} kB" if row["stored_bytes"] else ""])
    return table


def _curves(rows: list[Results], runs: dict[str, Curves], quick: str) -> Figure:
    """A panel for each family, with TDDI in all of them."""
    families = sorted({row["family"] for row in rows} - {"TDDI"}) or ["TDDI"]
    groups = [[row for row in rows if row["family"] in ("TDDI", family)] for family in families]
    heights = [max(2.1, 0.3 + 0.17 * len(group)) for group in groups]  # room for the legend
    figure = Figure(figsize=(9, 0.6 + sum(heights)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, sharey=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, family, group in zip(panels, families, groups, strict=True):
        rivals = dict.fromkeys(row["method"].split(" (")[0] for row in group if row["family"] != "TDDI")
        colours = dict(zip(rivals, cycle(figures.COLOURS[1:])))
        for row in group:
            curve, colour = runs[row["method"]]["accuracy"], colours.get(row["method"].split(" (")[0], BLUE)
            shape, width = "x" if len(curve) == 1 else "-" if row["blind"] else "--", 2.5 if colour == BLUE else 1.3
            axes.plot([*curve], [*curve.values()], shape, label=row["method"], color=colour, linewidth=width)
        axes.set_title(family, loc="left", fontsize=10)
        figures.rate_axis(axes)
        axes.grid(alpha=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8.5, labelspacing=0.2)
    axes.set_xlabel(f"stages learned{quick}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _costs(rows: list[Results], quick: str) -> Figure:
    """A line for each method, since the labels of a scatter plot would cover each other."""
    costs = {key: label for key, label in _differing(rows, _COSTS).items() if any(row[key] for row in rows)}
    figure = Figure(figsize=(9, 1 + 0.24 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 1 + len(costs), sharey=True, squeeze=False, width_ratios=[2] + [1] * len(costs))[0]
    for axes, (key, label) in zip(panels, [("accuracy", f"final accuracy{quick}"), *costs.items()], strict=True):
        for place, row in enumerate(rows):
            colour = BLUE if row["family"] == "TDDI" else "#555555"
            if key == "accuracy":
                axes.plot([row["accuracy_low"], row["accuracy_high"]], [place] * 2, color=colour, linewidth=1)
            if row[key] or key == "accuracy":
                axes.plot(row[key], place, "o", color=colour, markerfacecolor=colour if row["blind"] else "white")
        if key in costs:
            low, high = np.log10(axes.dataLim.intervalx)
            axes.set(xscale="log", xlim=(10 ** np.floor(low) / 2, 10 ** np.ceil(high) * 2))
        axes.set_xlabel(label)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    panels[0].set_yticks(range(len(rows)), [row["method"] for row in rows], fontsize=9)
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    panels[0].xaxis.set_major_formatter(AS_PERCENT)
    return figure
