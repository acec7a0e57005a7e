"""The report of an evaluation."""

from importlib.metadata import version
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tddi.evaluation import summary
from tddi.evaluation.summary import Results
from tddi.studies.page import AS_PERCENT, BLUE, Section, inline, page

_GREY, _RED = "#8c8c8c", "#d1242f"


def evaluation_report(results: Results, settings: dict[str, Any]) -> str:
    text = (
        "The routing error, F1 and calibration are of the rows whose domain the model has. Each of those rows counts "
    )
    text += "for its best context, even if it was called unknown."
    sections = [Section("Results", text, items=summary.notes(results), tables=[summary.overview(results)])]
    if results["confusions"]:
        text = "The commonest mistakes, each with its first rows."
        sections.append(Section("Confusions", text, tables=[summary.confusions(results["confusions"])], quotes=True))
    if results["calibration"]:
        text = "Rows are grouped by their best context's probability. A point under the diagonal is overconfident."
        sections.append(Section("Calibration", text, inline(_reliability(results["calibration"]["bins"]))))
    if unknown := results["unknown"]:
        text = f"A higher false_alarm_rate catches more unknown rows. This run used {unknown['rate']:g}."
        figure = inline(_trade(unknown)) if unknown["curve"] else ""
        sections.append(Section("False alarms and unknown rows", text, figure, [summary.rates(results)]))
    if unknown and unknown["missed"]:
        text = "Where the unknown rows that raised no alarm went most often."
        sections.append(
            Section("Unknown rows missed", text, tables=[summary.confusions(unknown["missed"])], quotes=True)
        )
    if tables := [table for table in (summary.domains(results), summary.unknown_domains(results)) if table[1:]]:
        sections.append(Section("Domains", "The worst come first.", tables=tables))
    details = settings | {"tddi": version("tddi")}
    return page("TDDI evaluation", summary.headline(results), False, sections, details)


def _reliability(bins: list[Results]) -> Figure:
    figure = Figure(figsize=(8.5, 3.6), layout="constrained")
    curve, counts = figure.subplots(1, 2, sharex=True)
    confidence, accuracy, rows, low, high = (
        np.array([own[key] for own in bins]) for key in ("confidence", "accuracy", "rows", "low", "high")
    )
    curve.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1)
    curve.vlines(confidence, *zip(*(own["accuracy_interval"] for own in bins), strict=True), color=BLUE, alpha=0.4)
    curve.plot(confidence, accuracy, "o-", color=BLUE, markersize=4, clip_on=False)
    curve.set(xlim=(0, 1), ylim=(0, 1), xlabel="probability of the best context", ylabel="routed rightly")
    curve.xaxis.set_major_formatter(AS_PERCENT)
    curve.yaxis.set_major_formatter(AS_PERCENT)
    curve.grid(alpha=0.3)
    bars = counts.bar(low, rows, high - low, align="edge", color=BLUE, edgecolor="white")
    counts.bar_label(bars, fmt="{:,.0f}", fontsize=8)
    counts.set(xlabel="probability of the best context", ylabel="rows", yticks=[], ylim=(0, 1.1 * rows.max()))
    return figure


def _trade(unknown: Results) -> Figure:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*unknown["curve"], strict=True), color=BLUE)
    axes.plot(unknown["false_alarms"], unknown["caught"], "o", color=_RED, label="this run", clip_on=False)
    # Useful rates are small, and a plain logarithm would lose the rate of zero.
    axes.set_xscale("symlog", linthresh=0.001, linscale=0.4)
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="known rows called unknown", ylabel="unknown rows caught")
    axes.xaxis.set_major_formatter(AS_PERCENT)
    axes.yaxis.set_major_formatter(AS_PERCENT)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", frameon=False)
    return figure
