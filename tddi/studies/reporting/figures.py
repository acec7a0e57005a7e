"""The figures of an experiment, and the axes and legends that all reports share."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tddi.studies.page import AS_PERCENT, BLUE

COLOURS = (BLUE, "#e69f00", "#009e73", "#cc3311", "#cc79a7", "#56b4e9", "#555555", "#5b2a86", "#8c510a", "#a6a600")
_MOST_LABELLED_CELLS, _MOST_LARGE_CELLS = 12, 50


def rate_axis(axes: Axes, sequences: int | None = None) -> None:
    """Percentages. Rates of `sequences` that span decades get a logarithmic scale, which still has a place for 0."""
    low, high = axes.dataLim.intervaly
    if sequences and high > 30 * max(low, 1 / sequences):
        least = 10 ** np.floor(np.log10(max(low, 1 / sequences)))
        axes.set_yscale("symlog", linthresh=least, linscale=0.5)
        axes.set_ylim(least if low >= least else -0.15 * least, min(1.1, 10 ** np.ceil(np.log10(high))))
    axes.yaxis.set_major_formatter(AS_PERCENT)


def doubling_axis(axes: Axes, values: list[Any], label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    axes.set_xticks(values, [f"{value:,.0f}" for value in values])
    axes.minorticks_off()


def add_legend(figure: Figure) -> Figure:
    pairs = (pair for axes in figure.axes for pair in zip(*axes.get_legend_handles_labels(), strict=True))
    handles = {label: handle for handle, label in pairs}
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def lines(curves: dict[str, Any], across: str, up: str, steps: Any = None, sequences: int | None = None) -> Figure:
    """TDDI's curve comes first. Without `steps`, the points are at 1, 2, 3 and so on."""
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    (axes := figure.subplots()).set_prop_cycle(color=COLOURS)
    for number, (label, curve) in enumerate(curves.items()):
        style: dict[str, Any] = {"linewidth": 1.3} if number else {"linewidth": 2.5, "zorder": 3}
        axes.plot(steps or range(1, len(curve) + 1), curve, ".-", label=label, **style)
    axes.set(xlabel=across, ylabel=up)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    if steps:
        doubling_axis(axes, steps, across)
    if up != "mean absolute error":
        rate_axis(axes, sequences)
    return add_legend(figure)


def timeline(results: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(9, 5), layout="constrained")
    owners = np.argmax(list(results["contexts"].values()), axis=1)
    rows = {"domains": np.arange(len(results["domains"])), "contexts": owners}
    for axes, (name, domains) in zip(figure.subplots(2, sharex=True), rows.items(), strict=True):
        counts = np.array(results["timeline"][name]).T
        pixels = np.repeat(colormaps["tab10"](domains % 10)[:, None], counts.shape[1], axis=1)
        pixels[..., 3] = np.sqrt(counts / counts.sum(0))
        _grid(axes, pixels, ylabel={"domains": "true domain", "contexts": "context"}[name])
    axes.set_xlabel("window")
    return figure


def matrix(shades: np.ndarray, labels: np.ndarray, across: str, down: str, stages: Any = None) -> Figure:
    """Cells that are too many for their `labels` get a colour bar, if the rows are `stages`."""
    rows, columns = shades.shape
    size = (9 if columns > _MOST_LARGE_CELLS else 5.5, 8 if rows > _MOST_LARGE_CELLS else 4)
    figure = Figure(figsize=size, layout="constrained")
    _grid(axes := figure.subplots(), shades, xlabel=across, ylabel=down)
    if stages and rows <= _MOST_LABELLED_CELLS:
        axes.set_yticks(range(1, rows + 1), stages)
    if max(rows, columns) <= _MOST_LABELLED_CELLS:
        for (row, column), label in np.ndenumerate(labels):
            ink = "white" if shades[row, column] > 0.6 * shades.max() else "black"
            axes.text(column + 1, row + 1, label, ha="center", va="center", color=ink, fontsize=9)
    elif stages:
        figure.colorbar(axes.images[0])
    return figure


def _grid(axes: Axes, cells: np.ndarray, **labels: str) -> None:
    extent = 0.5, cells.shape[1] + 0.5, len(cells) + 0.5, 0.5
    axes.imshow(cells, cmap="Blues", vmin=0, aspect="auto", interpolation="none", extent=extent)
    axes.set(**labels)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(_MOST_LABELLED_CELLS, integer=True))
