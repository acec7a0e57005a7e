"""The report of a sweep."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from tddi.studies import published
from tddi.studies.page import Section, inline, page
from tddi.studies.recipe_study import Results
from tddi.studies.report import AS_PERCENT, COLOURS
from tddi.studies.summary import ROUTERS, Table, as_text, percent, task_name
from tddi.studies.trends import Rate, by_width, gain, grouped, verdict

_PRESET_COLOURS = {"default": COLOURS["tddi"], "paper": "#cc3311"}
_BOUND: dict[str, Any] = {"marker": "v", "markerfacecolor": "white", "linestyle": ""}
_TRENDS = {"error_sequence": "routing error", "error_sequence_top_down": "top-down error", "forgetting": "forgetting"}
_READING = (
    "Points are means over seeds, and bars 95% intervals that cover both counting noise and the spread between seeds. "
    "A triangle is the upper bound of a rate that measured zero. A rate is said to fall or rise only if every seed "
    "agrees and counting noise cannot explain it."
)


def sweep_report(results: Results) -> str:
    sections = []
    if failures := results["failures"]:
        table = [list(failures[0]), *([str(value) for value in failure.values()] for failure in failures)]
        sections.append(Section("Failed cells", "The same command will try them again.", tables=[table]))
    for task, cells in grouped(results["cells"], task_name).items():
        tables = [_width_table(preset, own) for preset, own in _by_preset(cells).items()]
        sections.append(Section(task, " ".join(_verdicts(cells)), inline(_panels(cells)), tables))
    headline = f"{results['data']['name']}: {len(results['cells'])} cells. {_READING}"
    details = {key: results[key] for key in ("settings", "versions")}
    title = f"Does a wider model {'adapt better' if results['settings']['adapt'] else 'forget less'}?"
    return page(title, headline, results["data"]["synthetic"], sections, details)


def sweep_text(results: Results) -> str:
    """The report's tables and verdicts, for a terminal."""
    blocks = []
    for task, cells in grouped(results["cells"], task_name).items():
        tables = [as_text(_width_table(preset, own)) for preset, own in _by_preset(cells).items()]
        blocks += [f"{results['data']['name']}: {task}", *tables, "\n".join(_verdicts(cells))]
    return "\n\n".join(blocks)


def _verdicts(cells: list[Results]) -> list[str]:
    """A sentence for each preset and trend of one task."""
    trends = _TRENDS | ({"accuracy_routed": "cloze accuracy"} if cells[0]["settings"]["adapt"] else {})
    return [
        f"With the {preset} preset, {label} {verdict(by_width(own, metric))}."
        for preset, own in _by_preset(cells).items()
        for metric, label in trends.items()
        if preset != "paper" or metric != "error_sequence_top_down"  # it has no other term
    ]


def _width_table(preset: str, cells: list[Results]) -> Table:
    whole, top_down, forgetting = (by_width(cells, metric) for metric in _TRENDS)
    accuracy, seconds = by_width(cells, "accuracy_routed"), _training_seconds(cells)
    table = [[f"{preset}: width", "error", "gain", "top-down error", "gain", "forgetting", "cloze", "training"]]
    for before, width in zip([None, *whole], whole, strict=False):
        row = [str(width)]
        for rates in (whole, top_down):
            row += [str(rates[width]), "" if before is None else gain(rates[before], rates[width])]
        table.append([*row, str(forgetting[width]), percent(accuracy[width].mean), f"{seconds[width]:.0f} s"])
    if cells[0]["settings"]["adapt"]:
        taught = [
            "cloze with targets",
            *(percent(rate.mean) for rate in by_width(cells, "accuracy_with_targets").values()),
        ]
        return [[*row[:-1], cell, row[-1]] for row, cell in zip(table, taught, strict=True)]
    return table


def draw_errors(axes: Axes, cells: list[Results]) -> None:
    """Routing error against width for one task, with the counting routers and any published points."""
    for preset, own in _by_preset(cells).items():
        style: dict[str, Any] = {"color": _PRESET_COLOURS[preset], "label": f"{preset} preset"}
        _draw_rates(axes, by_width(own, "error_sequence"), **style)
        if preset != "paper":
            style = {"color": COLOURS["top_down"], "label": "its top-down term alone", "linestyle": "--"}
            _draw_rates(axes, by_width(own, "error_sequence_top_down"), **style)
    # Counting routers have no width; those of the first preset stand for all.
    first = next(iter(_by_preset(cells).values()))
    for router in ("unigram", "trigram", "shared_trigram"):
        rate = by_width(first, f"error_sequence_{router}")[first[0]["settings"]["width"]]
        axes.axhline(rate.mean or rate.interval[1], color=COLOURS[router], linestyle=":", label=ROUTERS[router])
        if not rate.mean:
            axes.plot(0.015, rate.interval[1], transform=axes.get_yaxis_transform(), color=COLOURS[router], **_BOUND)
    _finish(axes, cells, "error_sequence", "sentences routed wrongly")


def _panels(cells: list[Results]) -> Figure:
    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplot_mosaic("EEEFFF;OOAACC")
    draw_errors(panels["E"], cells)
    for key, metric, title in (
        ("F", "forgetting", "forgetting"),
        ("O", "error_step_oracle", "oracle-step error"),
        ("A", "accuracy_routed", "cloze accuracy"),
    ):
        for preset, own in _by_preset(cells).items():
            _draw_rates(panels[key], by_width(own, metric), color=_PRESET_COLOURS[preset])
        # The paper gives the domain when it measures accuracy.
        _finish(panels[key], cells, "accuracy_oracle" if key == "A" else metric, title, log=key != "A")
    for preset, own in _by_preset(cells).items():
        if own[0]["settings"]["adapt"]:
            style = {"color": _PRESET_COLOURS[preset], "linestyle": "-.", "label": "learned with targets"}
            _draw_rates(panels["A"], by_width(own, "accuracy_with_targets"), **style)
        panels["C"].plot(*zip(*_training_seconds(own).items(), strict=True), ".-", color=_PRESET_COLOURS[preset])
    _width_axis(panels["C"], cells, "seconds of training, one thread")
    panels["C"].set_ylim(bottom=0)
    add_legend(figure)
    return figure


def add_legend(figure: Figure) -> None:
    pairs = (pair for axes in figure.axes for pair in zip(*axes.get_legend_handles_labels(), strict=True))
    handles = {label: handle for handle, label in pairs}
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4, frameon=False)


def _draw_rates(axes: Axes, rates: dict[int, Rate], **style: Any) -> None:
    widths, means = np.array(list(rates)), np.array([rate.mean for rate in rates.values()])
    low, high = np.array([rate.interval for rate in rates.values()]).T
    seen = means > 0
    axes.plot(widths, np.where(seen, means, np.nan), **style)
    bars = np.abs([low, high] - means)[:, seen]
    axes.errorbar(widths[seen], means[seen], bars, fmt="o", markersize=4, elinewidth=1, color=style["color"])
    axes.plot(widths[~seen], high[~seen], color=style["color"], **_BOUND)


def _finish(axes: Axes, cells: list[Results], metric: str, title: str, log: bool = True) -> None:
    if points := published.by_width(cells[0]["settings"]).get(metric):
        axes.plot(list(points), list(points.values()), "*", color="black", markersize=9, label="published")
    axes.set_yscale("log" if log else "linear")
    axes.yaxis.set_major_formatter(AS_PERCENT)
    axes.yaxis.set_minor_formatter(NullFormatter())
    if log:
        low, high = np.log10(axes.get_ylim())
        axes.set_ylim(10 ** max(np.floor(low), -5), min(10 ** np.ceil(high), 1.3))
    _width_axis(axes, cells, title)


def _width_axis(axes: Axes, cells: list[Results], title: str) -> None:
    widths = sorted({cell["settings"]["width"] for cell in cells})
    axes.set(xscale="log", xlabel="width", title=title)
    axes.set_xticks(widths, map(str, widths))
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.25)


def _by_preset(cells: list[Results]) -> dict[str, list[Results]]:
    return grouped(cells, lambda settings: settings["preset"])


def _training_seconds(cells: list[Results]) -> dict[int, float]:
    widths = grouped(cells, lambda settings: str(settings["width"]))
    return {
        int(width): float(np.mean([cell["timings"]["pretrain"] + cell["timings"]["learn"] for cell in widths[width]]))
        for width in sorted(widths, key=int)
    }
