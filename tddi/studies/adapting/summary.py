"""The results of adapting as tables, for the terminal and for the report."""

from typing import Any

from tddi.studies.summary import Table, percent

METHODS = {
    "tddi": "TDDI, adapted without targets",
    "with_targets": "TDDI, learned with targets",
    "no_fault": "no fault, and no adaptation",
    "no_adaptation": "no adaptation",
    "standardised": "standardised again",
    "coral": "CORAL",
    "by_frequency": "matched by frequency",
}


def headline(results: dict[str, Any]) -> str:
    settings, fault = results["settings"], results["settings"]["fault"]
    new = f"{len(results['domains']) - settings['labelled']} without{f', each {fault} at random' if fault else ''}"
    return f"{results['data']['name']}: {settings['labelled']} domains with targets and {new}, seed {settings['seed']}"


def in_words(adaptation: dict[str, Any]) -> str:
    """What `describe` holds of a context's map."""
    if adaptation["like"] is None:
        return "it could not be adapted, and has no head"
    return ". ".join(words.rstrip(".") for words in (adaptation["map"], adaptation["unsettled"]) if words)


def tables(results: dict[str, Any]) -> list[Table]:
    found = results["adaptation"]
    shown, measure = (
        (percent, "accuracy") if found["measure"] == "accuracy" else ("{:.4g}".format, "mean absolute error")
    )
    scores = [[f"{measure}, by steps a domain", *(f"{steps:,.0f}" for steps in found["steps"])]]
    scores += [
        [label, *map(shown, found["scores"][name])] for name, label in METHODS.items() if name in found["scores"]
    ]
    return [[*scores, ["domains that TDDI refused to adapt to", *map(str, found["refused"])]]]
