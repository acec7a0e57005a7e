"""The report of one experiment."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tddi.studies.page import Section, inline, page
from tddi.studies.summary import ROUTERS, headline, tables

COLOURS = dict(zip(ROUTERS, ("#0b57d0", "#56b4e9", "#8c8c8c", "#e69f00", "#009e73"), strict=True))
AS_PERCENT = FuncFormatter(lambda fraction, _: f"{100 * fraction:g}%")
_MOST_LABELLED_CELLS = 12


def experiment_report(results: dict[str, Any]) -> str:
    confusion = np.array(results["confusion"])
    sections = [
        Section(
            "Results",
            "Blind figures use no domain label. The oracle step is the paper's protocol: Center reads the "
            "true domain's states, and each step after the first is routed alone."
            + (" The published figures were measured on Recipe Box." if results["published"] else ""),
            tables=tables(results),
        ),
        Section(
            "Error against tokens seen",
            "Blind routing error from the start of a sentence. A line stops where it makes no error.",
            inline(_error_curves(results["routers"])),
        ),
        Section(
            "Confusion matrix",
            "Where TDDI routes each domain's test sentences. Shading is logarithmic.",
            inline(_matrix(np.log1p(confusion), confusion.astype(str), "routed to domain", "true domain")),
        ),
        Section(
            "Accuracy after each stage",
            "Cloze accuracy in percent, routed blind, on the same sample of sentences. "
            "A column that stays level once learned has not been forgotten.",
            inline(_stages(np.array(results["accuracy_by_stage"]))),
        ),
    ]
    if results["timeline"]:
        text = "A column is a window. Above, the true domains in it, which only the scoring sees; below, the "
        text += "contexts that took its sentences. A context has the colour of the domain that it holds most of."
        sections.insert(1, Section("Timeline", text, inline(_timeline(results))))
    details = {key: results[key] for key in ("settings", "data", "timings", "versions", "hardware")}
    return page("TDDI experiment", headline(results), results["data"]["synthetic"], sections, details)


def _error_curves(routers: dict[str, dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, errors in routers.items():
        curve = np.array(errors["error_by_tokens_seen"])
        style: dict[str, Any] = {"color": COLOURS[name], "marker": ".", "zorder": 3 if name == "tddi" else 2}
        axes.plot(np.arange(1, len(curve) + 1), np.where(curve > 0, curve, np.nan), label=ROUTERS[name], **style)
    axes.set(xlabel="tokens seen", ylabel="routing error", yscale="log")
    axes.yaxis.set_major_formatter(AS_PERCENT)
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


def _stages(accuracy: np.ndarray) -> Figure:
    return _matrix(accuracy, np.char.mod("%.1f", 100 * accuracy), "tested on domain", "after stage")


def _matrix(shades: np.ndarray, labels: np.ndarray, across: str, down: str) -> Figure:
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    axes = figure.subplots()
    rows, columns = shades.shape
    axes.imshow(shades, cmap="Blues", vmin=0, aspect="auto", extent=(0.5, columns + 0.5, rows + 0.5, 0.5))
    axes.set(xlabel=across, ylabel=down)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(_MOST_LABELLED_CELLS, integer=True))
    if max(rows, columns) <= _MOST_LABELLED_CELLS:
        for (row, column), label in np.ndenumerate(labels):
            colour = "white" if shades[row, column] > 0.6 * shades.max() else "black"
            axes.text(column + 1, row + 1, label, ha="center", va="center", color=colour, fontsize=9)
    return figure
