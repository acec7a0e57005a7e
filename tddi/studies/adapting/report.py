"""The sections of a report on adapting."""

from typing import Any

from matplotlib.figure import Figure

from tddi.studies import report
from tddi.studies.adapting import summary
from tddi.studies.page import Section, inline, page

_STYLES: dict[str, dict[str, Any]] = {
    "tddi": {"color": "#0b57d0", "marker": "o", "linewidth": 2.2},
    "with_targets": {"color": "#009e73", "marker": "s"},
    "no_fault": {"color": "black", "linestyle": ":"},
    "no_adaptation": {"color": "#8c8c8c", "linestyle": "--"},
    "standardised": {"color": "#e69f00", "marker": "."},
    "coral": {"color": "#cc79a7", "marker": "."},
    "by_frequency": {"color": "#e69f00", "marker": "."},
}
_READING = (
    "The score is on the new domains' test sequences, routed blind. Standardising, CORAL and matching by frequency are "
    "told each sequence's domain. A domain that TDDI refuses gets no answers, which counts as wrong."
)


def adapting_report(results: dict[str, Any]) -> str:
    return page(
        "Adapting without targets", summary.headline(results), False, sections(results), report.details(results)
    )


def sections(results: dict[str, Any]) -> list[Section]:
    maps = [f"{name}: {summary.in_words(found)}" for name, found in results["adaptation"]["maps"].items()]
    return [
        Section("Without targets", _READING, inline(_curves(results["adaptation"])), summary.tables(results)),
        Section("The maps that were found", "From all of each domain's data.", items=maps),
    ]


def _curves(found: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, label in summary.METHODS.items():
        if name in found["scores"]:
            axes.plot(found["steps"], found["scores"][name], label=label, **_STYLES[name])
    axes.set(xscale="log", xlabel="steps of each new domain", ylim=(0, None))
    axes.set_xticks(found["steps"], [f"{steps:,.0f}" for steps in found["steps"]])
    axes.set_xticks([], minor=True)
    axes.set_ylabel("accuracy" if found["measure"] == "accuracy" else "mean absolute error")
    if found["measure"] == "accuracy":
        axes.yaxis.set_major_formatter(report.AS_PERCENT)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
