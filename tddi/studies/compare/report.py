"""The report of a comparison."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tddi.studies.compare import summary
from tddi.studies.metrics import accuracy_so_far
from tddi.studies.page import Section, inline, page
from tddi.studies.recipe_study import Results
from tddi.studies.report import AS_PERCENT, COLOURS

_FAMILY_COLOURS = {
    "TDDI": COLOURS["tddi"],
    "bounds": "#555555",
    "regularisation": "#e69f00",
    "memory": "#009e73",
    "architecture": "#cc3311",
    "frozen features": "#cc79a7",
    "own": "#56b4e9",
}
_LINE_COLOURS = colormaps["tab10"]([1, 2, 3, 4, 5, 6, 7, 8, 9])
_COSTS = {"seconds": "seconds of learning", "parameters": "parameters", "stored_bytes": "bytes of stored data"}
_READING = (
    "Accuracy is the mean over the stages' tests: final at the end, and average over the whole stream. Forgetting is "
    "the fall from a stage's best to the end. Backward transfer is the change since it was learned, and forward "
    "transfer its accuracy just before, over that of the starting network. Only oracle rows are told a test's stage."
)


def compare_report(results: Results) -> str:
    sections = []
    if failures := results["failures"]:
        table = [["method", "cause"], *map(list, failures.items())]
        sections.append(Section("Failures", "The same command will try them again.", tables=[table]))
    if results["rows"]:
        sample = results["data"]["sample_sequences"]
        stream = (
            f"On the stages learned so far, for a sample of {sample:,} sequences. A cross is tested only at the end."
        )
        cost = "The most accurate comes first. Costs are on logarithmic scales, and a hollow mark is an oracle."
        sections += [
            Section("Results", " ".join([_READING, *summary.notes(results)]), tables=[summary.table(results)]),
            Section("Accuracy over the stream", stream, inline(_curves(results))),
            Section("Accuracy against cost", cost, inline(_costs(results["rows"]))),
        ]
    if results["tuning"]:
        text = "Each setting's accuracy on the end of the training data. The best was used."
        sections.append(Section("Tuning", text, tables=[summary.tuning_table(results)]))
    details = {key: results[key] for key in ("settings", "method_settings", "data", "versions")}
    return page("Continual learners", summary.headline(results), results["data"]["synthetic"], sections, details)


def _curves(results: Results) -> Figure:
    """A panel for each family, with TDDI in all of them."""
    families = {name: [row for row in results["rows"] if row["family"] == name] for name in _FAMILY_COLOURS}
    own = families.pop("TDDI")
    families = {name: rows for name, rows in families.items() if rows} or {"TDDI": []}
    figure = Figure(figsize=(9, 0.4 + 2.1 * len(families)), layout="constrained")
    panels = figure.subplots(len(families), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (family, rows) in zip(panels, families.items(), strict=True):
        for row in own:
            _curve(axes, results, row, color=COLOURS["tddi"], linewidth=2.5)
        for number, row in enumerate(rows):
            _curve(axes, results, row, color=_LINE_COLOURS[number % len(_LINE_COLOURS)], linewidth=1.3)
        axes.set_title(family, loc="left", fontsize=10)
        axes.yaxis.set_major_formatter(AS_PERCENT)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8.5, labelspacing=0.2)
    panels[-1].set_xlabel("stages learned")
    return figure


def _curve(axes: Axes, results: Results, row: Results, **style: object) -> None:
    curve = accuracy_so_far(np.array(results["matrices"][row["method"]], float))
    style |= {"linestyle": "-" if row["blind"] else "--", "marker": "x" if np.isnan(curve[0]) else ""}
    axes.plot(np.arange(1, len(curve) + 1), curve, label=row["method"], **style)  # type: ignore[arg-type]


def _costs(rows: list[Results]) -> Figure:
    """A line for each method, since the labels of a scatter plot would cover each other."""
    figure = Figure(figsize=(9, 0.9 + 0.24 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 1 + len(_COSTS), sharey=True, width_ratios=[1.6] + [1] * len(_COSTS))
    for axes, (key, label) in zip(panels, ({"accuracy": "final accuracy"} | _COSTS).items(), strict=True):
        for place, row in enumerate(rows):
            colour = _FAMILY_COLOURS[row["family"]]
            if row[key] or key == "accuracy":
                axes.plot(row[key], place, "o", color=colour, markerfacecolor=colour if row["blind"] else "white")
        if key in _COSTS and axes.lines:
            costs = np.log10([row[key] for row in rows if row[key]])
            axes.set(xscale="log", xlim=(10 ** np.floor(costs.min()) / 2, 10 ** np.ceil(costs.max()) * 2))
        elif key in _COSTS:
            axes.set_xticks([])
        axes.set_xlabel(label)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    panels[0].set_yticks(range(len(rows)), [row["method"] for row in rows], fontsize=9)
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    panels[0].xaxis.set_major_formatter(AS_PERCENT)
    return figure
