"""The monitor's report: a timeline, and the verdicts behind it."""

import warnings
from typing import Any

import numpy as np
from matplotlib import dates, rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tddi.monitoring import summary
from tddi.monitoring.verdict import DRIFTS, REFERENCE, STABLE, TOO_SMALL, UNTESTED
from tddi.studies.page import Section, inline, page
from tddi.studies.reporting.text import printable

_COLOURS = dict(zip(DRIFTS, ("#d55e00", "#0072b2", "#e69f00", "#cc79a7", "#5b2a86"), strict=True))
_COLOURS |= {STABLE: "#cfe8d9", REFERENCE: "#b0b0b0", TOO_SMALL: "#ececec", UNTESTED: "#d8d8d8"}
_CURVES = {
    "unknown": "unknown\nrate",
    "discrepancy": "discrepancy\nper step",
    "accuracy": "accuracy",
    "f1": "macro F1",
    "mae": "mean abs.\nerror",
    "golden_accuracy": "golden\naccuracy",
    "golden_mae": "golden\nerror",
    "ks": "Kolmogorov-\nSmirnov",
    "psi": "PSI",
    "mmd": "MMD²",
    "classifier": "classifier\nAUC",
}
_TESTS = {"accuracy": "error", "mae": "error"}
_MOST_CONTEXTS, _LONGEST_NAME = 12, 24


def monitor_report(results: dict[str, Any]) -> str:
    # Names are drawn by the browser, as they are: no dollar signs become mathematics, and any script has a font.
    with rc_context({"svg.fonttype": "none", "text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = inline(_timeline(results))
    text = "From the top: each window's verdict, the share routed to each context (darker is more), and the measures. "
    text += "A dashed line is the reference's value, and a red dot an alarm of that test."
    sections = [
        Section("Timeline", text, figure),
        Section("Verdicts", " ".join(summary.notes(results)), tables=[summary.episodes(results)]),
    ]
    details = {key: results[key] for key in ("settings", "reference", "golden")}
    details["settings"] = {name: str(value) for name, value in details["settings"].items() if value is not None}
    return page("TDDI monitor", summary.headline(results), False, sections, details)


def _timeline(results: dict[str, Any]) -> Figure:
    rows = results["rows"]
    curves = [name for name in _CURVES if name in rows[0]]
    busiest = sorted(results["contexts"], key=lambda name: -max(row[f"share:{name}"] for row in rows))
    contexts = [name for name in results["contexts"] if name in busiest[:_MOST_CONTEXTS]]
    heights = [0.35, 0.2 + 0.18 * len(contexts), *[0.8] * len(curves)]
    labels = [printable(name)[:_LONGEST_NAME] for name in contexts]
    # Margins in inches. An automatic layout would draw everything twice.
    width, height, left = 9, 1.2 + 1.1 * sum(heights), max(1.6, 0.2 + 0.1 * max(map(len, labels)))
    figure = Figure(figsize=(width, height))
    margins = {"left": left / width, "right": 0.98, "top": 1 - 0.6 / height, "bottom": 0.55 / height, "hspace": 0.25}
    band, routed, *panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, gridspec_kw=margins)

    dated = isinstance(rows[0]["start"], str)
    starts, ends = (np.array([_position(row[bound]) for row in rows]) for bound in ("start", "end"))
    counted = isinstance(rows[0]["start"], int)
    starts = starts - counted
    spans = list(zip(starts, ends - starts, strict=True))
    band.broken_barh(spans, (0, 1), facecolors=[_COLOURS[row["verdict"]] for row in rows])
    band.set(yticks=[0.5], yticklabels=["verdict"], ylim=(0, 1))
    shown = [Patch(color=it, label=name) for name, it in _COLOURS.items() if any(r["verdict"] == name for r in rows)]
    figure.legend(handles=shown, loc="upper center", ncols=5, frameon=False)

    for line, name in enumerate(contexts):
        routed.broken_barh(spans, (line - 0.45, 0.9), facecolors=[("#0b57d0", row[f"share:{name}"]) for row in rows])
    routed.set_yticks(range(len(contexts)), labels)
    routed.set_ylim(len(contexts) - 0.5, -0.5)

    for axes, name in zip(panels, curves, strict=True):
        middles, values = (starts + ends) / 2, np.array([row[name] for row in rows], float)
        alarmed = np.array([_TESTS.get(name, name) in row["alarms"].split() for row in rows])
        axes.plot(middles, values, ".-", color="#444", linewidth=1, markersize=3)
        axes.plot(middles[alarmed], values[alarmed], ".", color="#d1242f")
        if (usual := (results["reference"] or {}).get(name)) is not None:
            axes.axhline(usual, color="#888", linestyle="--", linewidth=1)
        axes.set_ylabel(_CURVES[name], rotation=0, ha="right", va="center")
        axes.grid(alpha=0.3)
    if dated:
        panels[-1].xaxis.set_major_locator(locator := dates.AutoDateLocator())
        panels[-1].xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    panels[-1].set_xlabel("" if dated else "sequence" if counted else "seconds")
    panels[-1].set_xlim(starts[0], ends[-1])
    return figure


def _position(bound: str | float) -> float:
    return float(dates.date2num(np.datetime64(bound.removesuffix("Z")))) if isinstance(bound, str) else bound
