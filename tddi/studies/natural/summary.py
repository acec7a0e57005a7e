"""The results on natural domains as tables, for the terminal and for the report."""

from typing import Any

import numpy as np

from tddi.studies.summary import ROUTERS, Table, percent

_RIVALS = {
    "centroid": "nearest centroid",
    "lda": "streaming LDA",
    "neighbours": "k-nearest neighbours",
    "prototypes": "k-means prototypes",
    "autoencoder": "autoencoders",
    "mixture": "Gaussian mixtures",
    "frame_mixture": "Gaussian mixtures of frames",
    "word_bayes": "word naive Bayes",
    "character_bayes": "character naive Bayes",
    "embedding_lda": "LDA on embeddings",
    "joint_svm": "TF-IDF and SVM (trained jointly)",
    "joint_logistic": "logistic regression on embeddings (trained jointly)",
    "joint_minirocket": "MiniRocket (trained jointly)",
}
_ERRORS = {"error_sequence": "sequence", "error_subset": "subset", "error_first_10": "first 10 steps"}
_OTHERS = {
    "accuracy_routed": "accuracy, routed blind",
    "accuracy_oracle": "accuracy, domain given (oracle)",
    "accuracy_gap_worst": "accuracy lost to routing, worst order",
    "mae_routed": "MAE, routed blind",
    "mae_oracle": "MAE, domain given (oracle)",
    "mae_gap_worst": "MAE added by routing, worst order",
    "error_sequence_worst": "routing error, worst order",
    "forgetting": "forgetting, routed blind",
    "mae_forgetting": "forgetting in MAE, routed blind",
    "calibration_error": "calibration error",
    "unknown_false_alarms": "known domains called unknown",
    "contexts_left": "contexts",
    "least_purity": "purity of the least pure context",
}
_BY_ORDER = {"error_sequence": "routing error", "accuracy_routed": "accuracy, routed", "accuracy_oracle": "oracle"}
_BY_ORDER |= {"mae_routed": "MAE, routed", "mae_oracle": "oracle"}
_MOST_NAMES, _MOST_MISTAKES = 8, 10


def headline(results: dict[str, Any]) -> str:
    settings, data = results["settings"], results["data"]
    windows = "" if settings["contexts"] is None else f" in {settings['contexts']} windows"
    encoder = "" if settings["encoder"] is None else f" on {settings['encoder']}"
    shots = "" if settings["shots"] is None else f" ({settings['shots']}-shot)"
    absent = "".join(f".\n{_RIVALS[name]} was left out, as {why}" for name, why in results["rivals_left_out"].items())
    return (
        f"{data['name']}: {len(results['domains'])} natural domains{shots}{windows}, {results['model']}{encoder}, "
        f"width {settings['width']}, seed {settings['seed']}, {sum(data['test_sequences']):,} test sequences{absent}"
    )


def router_names(results: dict[str, Any]) -> dict[str, str]:
    model = results["model"]
    variants = {
        "top_down": "top-down alone",
        "bottom_up": "bottom-up alone",
        "profile": "profile alone",
        "embedding": "embedding alone",
        "static_center": "static Center",
        "named": "domains named",
    }
    return ROUTERS | _RIVALS | {"tddi": model} | {name: f"{model}, {text}" for name, text in variants.items()}


def tables(results: dict[str, Any]) -> list[Table]:
    """Each table's first row is its header."""
    names, routers, metrics = router_names(results), results["routers"], results["metrics"]
    keys = [key for key in _ERRORS if key in routers["tddi"]]
    errors = [["blind routing error", *map(_ERRORS.__getitem__, keys)]]
    errors += [[names[name], *(percent(row.get(key)) for key in keys)] for name, row in routers.items()]
    others = [["", results["model"]]]
    others += [[label, _shown(key, metrics[key])] for key, label in _OTHERS.items() if key in metrics]
    return [errors, others, *([_tuning_table(results)] if results["rivals"] else [])]


def _tuning_table(results: dict[str, Any]) -> Table:
    table = [["rival: chosen setting", "validation error", "seconds"]]
    for name, rival in results["rivals"].items():
        chosen = ", ".join(f"{key} {value}".removeprefix("features ") for key, value in rival["setting"].items())
        error = "not tuned" if rival["validation_error"] is None else percent(rival["validation_error"])
        table.append([f"{_RIVALS[name]}: {chosen}", error, f"{rival['seconds']:.1f}"])
    return table


def order_table(results: dict[str, Any]) -> Table:
    keys = [key for key in _BY_ORDER if key in results["orders"][0]]
    rows = [[_listed(order["order"]), *(_shown(key, order[key]) for key in keys)] for order in results["orders"]]
    return [["order", *map(_BY_ORDER.__getitem__, keys)], *rows]


def label_table(results: dict[str, Any]) -> Table:
    names, routers = router_names(results), results["routers"]
    rows = [[names[name], *map(percent, row["error_by_label"].values())] for name, row in routers.items()]
    return [["", *routers["tddi"]["error_by_label"]], *rows]


def domain_table(results: dict[str, Any]) -> Table:
    table = [["domain", "training sequences", "test sequences", "routing error"]]
    for number, (name, routed) in enumerate(zip(results["domains"], results["confusion"], strict=True)):
        sizes = results["data"]["train_sequences"][number], sum(routed)
        table.append([f"{number + 1}. {name}", *map("{:,}".format, sizes), percent(1 - routed[number] / sum(routed))])
    return table


def mistake_table(results: dict[str, Any]) -> Table:
    """The largest cells of the confusion matrix that are off its diagonal."""
    counts, names = np.array(results["confusion"]), results["domains"]
    np.fill_diagonal(counts, 0)
    cells = sorted(zip(*counts.nonzero(), strict=True), key=lambda cell: -counts[cell])[:_MOST_MISTAKES]
    rows = [[names[true], names[routed], f"{counts[true, routed]:,}"] for true, routed in cells]
    return [["commonest mistakes: true domain", "routed to", "test sequences"], *rows]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _shown(key: str, value: float) -> str:
    return f"{value:.4g}" if key.startswith("mae") or isinstance(value, int) else percent(value)
