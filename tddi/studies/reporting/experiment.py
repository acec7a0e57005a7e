"""The report of one experiment. It has a part for whatever the results hold."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tddi.studies.reporting import figures
from tddi.studies.reporting.document import Curves, Part, Report, Results, by_stage
from tddi.studies.reporting.labels import ADAPTING, BY_ORDER, ERRORS, MEASURES, ROUTERS
from tddi.studies.reporting.text import Table, in_words, percent, rate

_MOST_NAMES, _MOST_MISTAKES, _MOST_ROWS = 8, 10, 30


def report(results: Results) -> Report:
    settings, model = results["settings"], results.get("model", "TDDI")
    encoder = f" on {settings['encoder']}" if settings["encoder"] else ""
    headline = f"{results['data']['name']}: {task_name(results)}, {model}{encoder}, {settings['preset']} preset, "
    headline += f"width {settings['width']}, seed {settings['seed']}, {tested(results):,} test sequences"
    names = {name: ROUTERS.get(name, name).format(model=model) for name in results.get("routers", ())}
    parts = [*(_scores(results, names) if names else ()), *(_adapting(results) if results.get("adaptation") else ())]
    parts += _routing(results, names) if names else ()
    return Report("TDDI experiment", headline, results, parts, {model: curves(results)} if names else {})


def task_name(results: Results) -> str:
    settings = results["settings"]
    name = f"{len(results['domains'])} {settings['shift']} domains"
    name += "" if settings["shots"] is None else f" ({settings['shots']}-shot)"
    name += "" if settings["contexts"] is None else f" in {settings['contexts']} windows"
    if settings["adapt"]:
        name += f", {len(results['adaptation']['maps'])} without targets"
    return name + (f", each {settings['fault']} at random" if settings["fault"] else "")


def tested(results: Results, metric: str = "error_sequence") -> int:
    """How many sequences a metric rests on."""
    if "test_sentences" not in (data := results["data"]):
        return int(np.sum(data["test_sequences"]))
    on_all = metric.startswith(("error_sequence", "error_first", "error_step_blind"))
    count = data["test_sentences" if on_all else "stage_sentences" if metric == "forgetting" else "per_token_sentences"]
    return count // len(results["domains"]) if metric == "unknown_found" else count


def curves(results: Results) -> Curves:
    measure, stages, arrivals = "mae" if "mae_by_stage" in results else "accuracy", results.get("stages", ()), None
    if results["timeline"]:  # a stream's stages are equal parts of it, and its domains come in any order
        windows = np.array(results["timeline"]["domains"])
        arrivals = 1 + (windows > 0).argmax(0) * windows.shape[1] // len(windows)
    errors = by_stage("routing_error", results["error_by_stage"], stages, arrivals)
    return errors | by_stage(measure, results[f"{measure}_by_stage"], stages, arrivals)


def _shown(results: Results, metric: str, value: float | None) -> str:
    if value is not None and (metric.startswith("mae") or metric == "contexts_left"):
        return f"{value:.4g}"
    if metric == "error_subset":
        return rate(value, results["data"]["subset_sequences"])
    if "gap" in metric or not metric.startswith(("error", "accuracy", "unknown")):  # not a share of the test
        return percent(value)
    per_sequence = "error_by_label" in results.get("routers", {}).get("tddi", ())
    return rate(value, tested(results, metric), "step" in metric or (metric.startswith("acc") and not per_sequence))


def _scores(results: Results, names: dict[str, str]) -> Iterator[Part]:
    routers, metrics, published = results["routers"], results["metrics"], results.get("published")
    keys, rivals = [key for key in ERRORS if key in routers["tddi"]], results.get("rivals")
    errors = [["blind routing error", *map(ERRORS.__getitem__, keys)]]
    errors += [[names[name], *(_shown(results, key, own.get(key)) for key in keys)] for name, own in routers.items()]
    others = [["", names["tddi"], *(["published, on Recipe Box"] if published else [])]]
    for key in (key for key in MEASURES if metrics.get(key) is not None):
        beside = [percent(published.get(key))] if published else []
        others.append([MEASURES[key], _shown(results, key, metrics[key]), *beside])
    notes = [f"{ROUTERS[name]} was left out, as {why}." for name, why in results.get("rivals_left_out", {}).items()]
    if subset := results["settings"]["subset"]:
        notes.append(f"The subset is the labels {', '.join(map(str, subset)) if isinstance(subset, list) else subset}.")
    text = "Only oracle figures are told a test sequence's domain. Brackets hold a 95% interval. After it come the "
    text += "count and the number of test sequences, or that number alone (n) where steps are counted."
    yield Part("Results", text, [errors, others], notes=notes, main=True)
    if rivals:
        table = [["rival: chosen setting", "validation error", "seconds"]]
        for name, rival in rivals.items():
            chosen = ", ".join(f"{key} {value}".removeprefix("features ") for key, value in rival["setting"].items())
            error = percent(rival["validation_error"]) or "not tuned"
            table.append([f"{names[name]}: {chosen}", error, f"{rival['seconds']:.1f}"])
        text = "Each rival learns named domains, with the setting that did best on the end of the training data. "
        yield Part("Tuning", text + "A rival that is trained jointly is not a continual learner.", [table], main=True)


def _adapting(results: Results) -> Iterator[Part]:
    found = results["adaptation"]
    metric, measure = found["measure"], "accuracy" if found["measure"] == "accuracy" else "mean absolute error"
    scores = {label: found["scores"][name] for name, label in ADAPTING.items() if name in found["scores"]}
    table = [[f"{measure}, by steps a domain", *(f"{steps:,.0f}" for steps in found["steps"])]]
    table += [[label, *(_shown(results, metric, score) for score in own)] for label, own in scores.items()]
    table.append(["domains that TDDI refused to adapt to", *map(str, found["refused"])])
    text = "The score is on the new domains' test sequences, routed blind. Standardising, CORAL and matching by "
    text += "frequency are told each sequence's domain. A domain that TDDI refuses counts as answered wrongly."
    draw = partial(figures.lines, scores, "steps of each new domain", measure, found["steps"])
    yield Part("Without targets", text, [table], draw, main=True)
    maps = [f"{name}: {in_words(own)}" for name, own in found["maps"].items()]
    yield Part("The maps that were found", "From all of each domain's data.", notes=maps)


def _routing(results: Results, names: dict[str, str]) -> Iterator[Part]:
    routers, counts, domains = results["routers"], np.array(results["confusion"]), results["domains"]
    if results["timeline"]:
        text = "A column is a window. Above are the true domains in it, which only the scoring sees, and below are the "
        text += "contexts that took its sequences. A context has the colour of the domain that it holds most of."
        yield Part("Timeline", text, draw=partial(figures.timeline, results))
    if len(orders := results.get("orders", ())) > 1:
        keys = [key for key in BY_ORDER if key in orders[0]]
        table = [["order", *map(MEASURES.__getitem__, keys)]]
        table += [[_listed(own["order"]), *(_shown(results, key, own[key]) for key in keys)] for own in orders]
        yield Part("Orders of domains", "The other figures on this page are of the first order.", [table])
    if 0 < len(labels := routers["tddi"].get("error_by_label", ())) <= _MOST_ROWS:
        sizes, table = results["data"]["label_sequences"], [["", *labels]]
        for name, own in routers.items():
            table.append([names[name], *(rate(own["error_by_label"][label], sizes[label]) for label in labels)])
        yield Part("Error by label", "Blind routing error on the test sequences of each label.", [table])
    early = {names[name]: own["error_by_tokens_seen"] for name, own in routers.items() if "error_by_tokens_seen" in own}
    if np.any([*early.values()]):
        draw = partial(figures.lines, early, "steps seen", "routing error", sequences=tested(results))
        yield Part("Error against steps seen", "Blind routing error from a sequence's start, as in a stream.", (), draw)
    draw = partial(figures.matrix, np.log1p(counts), counts.astype(str), "routed to domain", "true domain")
    mistakes = [_mistakes(counts, domains)] if len(domains) > _MOST_ROWS else []  # a cell is too small to look up
    yield Part("Confusion matrix", "Where each domain's test sequences go. Shading is logarithmic.", mistakes, draw)
    real, stages = "mae_by_stage" in results, results.get("stages", range(1, len(domains) + 1))
    scores = np.array(results["mae_by_stage"]) if real else 100 * np.array(results["accuracy_by_stage"])
    measure = "Accuracy in percent" if names["tddi"] == "TDDI" else "Routing accuracy in percent"
    cells = np.char.mod("%.3g" if real else "%.1f", scores)
    draw = partial(figures.matrix, scores, cells, "tested on domain", "after stage", stages)
    text = "routed blind, on one sample of sequences. A column that stays level has not been forgotten."
    yield Part("Score after each stage", f"{'Mean absolute error' if real else measure}, {text}", draw=draw)
    table, sizes = [["domain", "training sequences", "routing error"]], results["data"].get("train_sequences")
    for row, (name, own) in enumerate(zip(domains, counts.tolist(), strict=True)):
        table.append([f"{row + 1}. {name}", str(sizes[row] if sizes else "-"), rate(1 - own[row] / sum(own), sum(own))])
    yield Part("Domains", "The figures use these numbers.", [table])


def _mistakes(counts: np.ndarray, names: list[str]) -> Table:
    wrong = counts - np.diag(counts.diagonal())
    cells = sorted(zip(*wrong.nonzero(), strict=True), key=lambda cell: -wrong[cell])[:_MOST_MISTAKES]
    rows = [[names[true], names[routed], f"{wrong[true, routed]:,}"] for true, routed in cells]
    return [["commonest mistakes: true domain", "routed to", "test sequences"], *rows]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + (f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else "")
