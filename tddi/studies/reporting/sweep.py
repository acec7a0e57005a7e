"""The report of a sweep."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tddi.studies.reporting import figures, published
from tddi.studies.reporting.document import Part, Report, Results
from tddi.studies.reporting.experiment import curves, task_name, tested
from tddi.studies.reporting.labels import MEASURES, ROUTERS
from tddi.studies.reporting.text import Table, percent, with_interval
from tddi.studies.trends import by_width, gain, verdict

_LABELS = MEASURES | {"error_sequence_top_down": "top-down error", "forgetting": "forgetting"}
_LABELS |= {"accuracy_with_targets": "accuracy, learned with targets", "seconds": "seconds of training"}
_TRENDS = ("error_sequence", "error_sequence_top_down", "forgetting")
_SCORES = ("accuracy_routed", "accuracy_oracle", "accuracy_with_targets", "mae_routed", "mae_oracle")
_PANELS = (_TRENDS[:2], _SCORES, ("error_step_oracle",), ("forgetting", "mae_forgetting"), ("seconds",))
_READING = (
    "Points are means over seeds. Bars and brackets are 95% intervals that cover both counting noise and the spread "
    "between seeds. A rate is said to fall or rise only if every seed agrees and counting noise cannot explain it."
)


def report(results: Results) -> Report:
    parts, runs = [], {}
    if failures := results["failures"]:
        table = [list(failures[0]), *([str(value) for value in failure.values()] for failure in failures)]
        parts.append(Part("Failed cells", "The same command will try them again.", [table]))
    for task, cells in by_task(results["cells"]).items():
        tables, notes = [], []
        for preset, own in _by_preset(cells).items():
            tables.append(_table(own))
            for metric in _held(own, _TRENDS + _SCORES[:1] * own[0]["settings"]["adapt"]):
                notes.append(f"With the {preset} preset, {_LABELS[metric]} {verdict(by_width(own, metric))}.")
        parts.append(Part(task, _READING, tables, partial(_panels, cells), notes, main=True))
        for cell in (cell for cell in cells if "routers" in cell):
            runs["{} {preset} width {width} seed {seed}".format(task, **cell["settings"])] = curves(cell)
    title = f"Does a wider model {'adapt better' if results['settings']['adapt'] else 'forget less'}?"
    return Report(title, f"{results['data']['name']}: {len(results['cells'])} cells", results, parts, runs)


def by_task(cells: list[Results]) -> dict[str, list[Results]]:
    return {task: [cell for cell in cells if task_name(cell) == task] for task in dict.fromkeys(map(task_name, cells))}


def draw(axes: Axes, cells: list[Results], metrics: tuple[str, ...] = _TRENDS[:2]) -> None:
    """Some metrics of one task against width, with the counting routers and any published points."""
    for number, (preset, own) in enumerate(_by_preset(cells).items()):
        for metric, dashes in zip(_held(own, metrics), ("-", "--", "-."), strict=False):
            widths, (means, low, high) = list(found := _points(own, metric)), np.array([*found.values()]).T
            label = f"{preset} preset" + ("" if dashes == "-" else f": {_LABELS[metric]}")
            axes.plot(widths, means, dashes, marker=".", color=figures.COLOURS[3 * number], label=label)
            axes.vlines(widths, low, high, color=figures.COLOURS[3 * number], linewidth=1)
    first, *_ = shown = _held(cells, metrics)
    for metric, points in published.by_width(cells[0]["settings"]).items():
        if metric in shown:
            axes.plot([*points], [*points.values()], "k*", markersize=9, label=f"published {_LABELS[metric]}")
    for number, router in ((6, "unigram"), (1, "trigram"), (2, "shared_trigram")):
        if _held(cells, (metric := f"{first}_{router}",)):  # these have no width
            level = float(np.mean([cell["metrics"][metric] for cell in cells]))
            axes.axhline(level, color=figures.COLOURS[number], linestyle=":", label=ROUTERS.get(router, router))
    if first.startswith(("error", "accuracy", "forgetting")):
        figures.rate_axis(axes, sum(tested(cell, first) for cell in cells) if first.startswith("error") else None)
    figures.doubling_axis(axes, sorted({cell["settings"]["width"] for cell in cells}), "width")
    axes.set_title(_LABELS[first])
    axes.grid(alpha=0.25)


def _panels(cells: list[Results]) -> Figure:
    """The table says all that there is to say of a figure that never moves."""
    moving = [own for own in _PANELS if len({_value(cell, key) for key in _held(cells, own) for cell in cells}) > 1]
    rows = -(-len(panels := moving or _PANELS[:1]) // 2)
    figure = Figure(figsize=(10, 1 + 3 * rows), layout="constrained")
    for place, metrics in enumerate(panels, 1):
        draw(figure.add_subplot(rows, min(2, len(panels)), place), cells, metrics)
    return figures.add_legend(figure)


def _table(cells: list[Results]) -> Table:
    widths = list(_points(cells, "seconds"))
    table = [[f"{task_name(cells[0])}, {cells[0]['settings']['preset']}: width", *map(str, widths)]]
    for metric in _held(cells, sum(_PANELS, ())):
        points = _points(cells, metric).values()
        if metric.startswith(("error", "accuracy")):
            table.append([f"{_LABELS[metric]}, n={tested(cells[0], metric):,}", *(with_interval(*p) for p in points)])
        else:
            table.append([_LABELS[metric], *(percent(y) if metric == "forgetting" else f"{y:.4g}" for y, *_ in points)])
        rates = list(by_width(cells, metric).values()) if metric in _TRENDS[:2] else []
        if any(gains := list(map(gain, rates, rates[1:]))):
            table.append(["its fall from the width before", "", *gains])
    return [*table, ["seeds", *(str(sum(cell["settings"]["width"] == width for cell in cells)) for width in widths)]]


def _points(cells: list[Results], metric: str) -> dict[int, tuple[float, ...]]:
    """At each width, the mean and the ends of its interval. Only rates have an interval."""
    if metric.startswith(("error", "accuracy")):
        return {width: (rate.mean, *rate.interval) for width, rate in by_width(cells, metric).items()}
    widths, values = np.array([(cell["settings"]["width"], _value(cell, metric)) for cell in cells]).T
    return {int(width): (values[widths == width].mean(),) * 3 for width in np.unique(widths)}


def _value(cell: Results, metric: str) -> float | None:
    if metric == "seconds":
        return sum(own for phase, own in cell["timings"].items() if phase.startswith(("pretrain", "learn", "adapt")))
    return cell["metrics"].get(metric)


def _held(cells: list[Results], metrics: tuple[str, ...]) -> list[str]:
    """The metrics that all the cells have. The paper preset's top-down error is its only one."""
    repeated = "error_sequence_top_down" if cells[0]["settings"]["preset"] == "paper" else None
    return [key for key in metrics if key != repeated and all(_value(cell, key) is not None for cell in cells)]


def _by_preset(cells: list[Results]) -> dict[str, list[Results]]:
    presets = sorted({cell["settings"]["preset"] for cell in cells})
    return {preset: [cell for cell in cells if cell["settings"]["preset"] == preset] for preset in presets}
