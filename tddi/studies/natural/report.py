"""The report of an experiment on natural domains."""

from dataclasses import replace
from typing import Any

from tddi.studies import report
from tddi.studies.natural import summary
from tddi.studies.page import Section, inline, page

_MOST_LABELS = _MOST_DOMAINS = 30


def natural_report(results: dict[str, Any]) -> str:
    text = "Domains are learned one at a time, and no label of a test sequence's domain is used unless it says oracle."
    if subset := results["settings"]["subset"]:
        text += f" The subset is the labels {', '.join(map(str, subset)) if isinstance(subset, list) else subset}."
    if results["rivals"]:
        text += " Each rival learns named domains, with the setting that did best on the end of the training data."
    if any(rival["joint"] for rival in results["rivals"].values()):
        text += " A rival that is trained jointly sees all domains' rows at once, so it is not a continual learner."
    sections = [Section("Results", text, tables=summary.tables(results)), *report.timeline(results)]
    if len(results["orders"]) > 1:
        text = "The first domain also pretrains. The other figures on this page are of the first order."
        sections.append(Section("Orders of domains", text, tables=[summary.order_table(results)]))
    if 0 < len(results["routers"]["tddi"].get("error_by_label", ())) <= _MOST_LABELS:
        text = "Blind routing error on the test sequences of each label."
        sections.append(Section("Error by label", text, tables=[summary.label_table(results)]))
    domains = Section("Domains", "The figures use these numbers.", tables=[summary.domain_table(results)])
    confusion = report.confusion(results)
    if len(results["domains"]) <= _MOST_DOMAINS:
        sections += [_curves(results), domains, confusion, _stages(results)]
    else:  # a cell is too small to look up, and the long list would bury the figures
        sections += [_curves(results), replace(confusion, tables=[summary.mistake_table(results)])]
        sections += [_stages(results), domains]
    return page("TDDI experiment", summary.headline(results), False, sections, report.details(results))


def _curves(results: dict[str, Any]) -> Section:
    own = {name: errors for name, errors in results["routers"].items() if "error_by_tokens_seen" in errors}
    text = "Blind routing error from the start of a sequence, by the terms of steps, as in a live stream. "
    text += "A line stops where it makes no error."
    figure = report.error_curves(own, summary.router_names(results), "steps")
    return Section("Error against steps seen", text, inline(figure))


def _stages(results: dict[str, Any]) -> Section:
    if "mae_by_stage" in results:
        return report.stages(results, "Mean absolute error", "mae")
    return report.stages(results, f"{'Accuracy' if results['model'] == 'TDDI' else 'Routing accuracy'} in percent")
