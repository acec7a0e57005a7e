"""The report of one experiment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from tddi.studies.page import Section, inline, page
from tddi.studies.summary import ROUTERS, headline, tables

COLOURS = dict(zip(ROUTERS, ("#0b57d0", "#56b4e9", "#8c8c8c", "#e69f00", "#009e73", "#cc79a7"), strict=True))
COLOURS |= {"bottom_up": "#8c8c8c", "static_center": "#e69f00", "named": "#009e73"}
AS_PERCENT = FuncFormatter(lambda fraction, _: f"{100 * fraction:g}%")
_MOST_LABELLED_CELLS, _MOST_LARGE_CELLS = 12, 50


def experiment_report(results: dict[str, Any], on_adapting: Sequence[Section] = ()) -> str:
    summary = Section(
        "Results",
        "Blind figures use no domain label. The oracle step is the paper's protocol: Center reads the "
        "true domain's states, and each step after the first is routed alone."
        + (" The published figures were measured on Recipe Box." if results["published"] else ""),
        tables=tables(results),
    )
    curves = Section(
        "Error against tokens seen",
        "Blind routing error from the start of a sentence. A line stops where it makes no error.",
        inline(error_curves(results["routers"], ROUTERS, "tokens")),
    )
    sections = [
        summary,
        *on_adapting,
        *timeline(results),
        curves,
        confusion(results),
        stages(results, "Cloze accuracy in percent"),
    ]
    return page("TDDI experiment", headline(results), results["data"]["synthetic"], sections, details(results))


def details(results: dict[str, Any]) -> dict[str, Any]:
    return {key: results[key] for key in ("settings", "data", "timings", "versions", "hardware")}


def timeline(results: dict[str, Any]) -> list[Section]:
    """One section for a stream, and none for named domains."""
    text = "A column is a window. Above, the true domains in it, which only the scoring sees; below, the "
    text += "contexts that took its sequences. A context has the colour of the domain that it holds most of."
    return [Section("Timeline", text, inline(_timeline(results)))] if results["timeline"] else []


def confusion(results: dict[str, Any]) -> Section:
    counts = np.array(results["confusion"])
    figure = _matrix(np.log1p(counts), counts.astype(str), "routed to domain", "true domain")
    return Section("Confusion matrix", "Where each domain's test sequences go. Shading is logarithmic.", inline(figure))


def stages(results: dict[str, Any], measure: str, key: str = "accuracy") -> Section:
    """`key` is `accuracy`, shown in percent, or `mae`."""
    scores = np.array(results[f"{key}_by_stage"])
    labels = np.char.mod("%.1f", 100 * scores) if key == "accuracy" else np.char.mod("%.3g", scores)
    figure = _matrix(scores, labels, "tested on domain", "after stage")
    if max(scores.shape) > _MOST_LABELLED_CELLS:  # the cells have no numbers
        figure.colorbar(figure.axes[0].images[0], format=AS_PERCENT if key == "accuracy" else None)
    if len(measured := results.get("stages", ())) in range(1, _MOST_LABELLED_CELLS + 1):
        figure.axes[0].set_yticks(range(1, len(measured) + 1), measured)
    return Section(
        f"{'Accuracy' if key == 'accuracy' else 'Error'} after each stage",
        f"{measure}, routed blind, on the same sample of sequences. "
        "A column that stays level once learned has not been forgotten.",
        inline(figure),
    )


def error_curves(routers: dict[str, dict[str, Any]], labels: dict[str, str], unit: str) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    curves = {name: np.array(errors["error_by_tokens_seen"]) for name, errors in routers.items()}
    for name, curve in curves.items():
        style: dict[str, Any] = {"color": COLOURS[name], "marker": ".", "zorder": 3 if name == "tddi" else 2}
        axes.plot(np.arange(1, len(curve) + 1), np.where(curve > 0, curve, np.nan), label=labels[name], **style)
    axes.set(xlabel=f"{unit} seen", ylabel="routing error", yscale="log" if np.any([*curves.values()]) else "linear")
    axes.yaxis.set_major_formatter(AS_PERCENT)
    if axes.get_yscale() == "log" and 100 * axes.get_ylim()[0] > axes.get_ylim()[1]:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _timeline(results: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(9, 5), layout="constrained")
    owners = np.argmax(list(results["contexts"].values()), axis=1)
    rows = {"domains": np.arange(len(results["domains"])), "contexts": owners}
    for axes, (name, domains) in zip(figure.subplots(2, sharex=True), rows.items(), strict=True):
        counts = np.array(results["timeline"][name]).T
        pixels = np.repeat(colormaps["tab10"](domains % 10)[:, None], counts.shape[1], axis=1)
        pixels[..., 3] = np.sqrt(counts / counts.sum(0))
        extent = 0.5, counts.shape[1] + 0.5, len(counts) + 0.5, 0.5
        axes.imshow(pixels, aspect="auto", interpolation="none", extent=extent)
        axes.set_ylabel({"domains": "true domain", "contexts": "context"}[name])
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("window")
    return figure


def _matrix(shades: np.ndarray, labels: np.ndarray, across: str, down: str) -> Figure:
    rows, columns = shades.shape
    size = (9 if columns > _MOST_LARGE_CELLS else 5.5, 8 if rows > _MOST_LARGE_CELLS else 4)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    extent = 0.5, columns + 0.5, rows + 0.5, 0.5
    axes.imshow(shades, cmap="Blues", vmin=0, aspect="auto", interpolation="none", extent=extent)
    axes.set(xlabel=across, ylabel=down)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(_MOST_LABELLED_CELLS, integer=True))
    if max(rows, columns) <= _MOST_LABELLED_CELLS:
        for (row, column), label in np.ndenumerate(labels):
            colour = "white" if shades[row, column] > 0.6 * shades.max() else "black"
            axes.text(column + 1, row + 1, label, ha="center", va="center", color=colour, fontsize=9)
    return figure
