"""Train a model, its controls and its rivals on natural domains, and measure them."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from sklearn.metrics import confusion_matrix

from tddi.studies.benchmark import Benchmark, sequence_labels
from tddi.studies.metrics import flat_errors
from tddi.studies.natural.evaluation import Trial
from tddi.studies.natural.parts import EncodedOnce
from tddi.studies.natural.rivals import left_out
from tddi.studies.natural.study import Study
from tddi.studies.protocol import Clock, Model, Results, circumstances, make_curriculum
from tddi.studies.settings import ExperimentSettings


def run_natural(
    benchmark: Benchmark, settings: ExperimentSettings, clock: Clock, runtime: dict[str, Any]
) -> tuple[Model, Results]:
    """The model that learned the domains in the data's order, and all results."""
    with clock("encode"):
        encoder, embedder = _encoders(benchmark, settings, runtime["device"])
    reading = {} if encoder is None else {"encoder": encoder}
    study = Study(benchmark, settings, runtime | reading | {"log_dir": None})
    model = study.new(log_dir=runtime["log_dir"])
    curriculum = make_curriculum(model, benchmark, settings)
    stages, retention = study.teach(curriculum, clock)
    with clock("evaluate"):
        trial = Trial(model, curriculum.membership(), benchmark, benchmark.test)
        routers = study.model_errors(trial)
        figures = trial.task() | trial.trust() | retention | curriculum.purity()
    with clock("orders"):
        orders = study.orders(trial)
    with clock("controls"):
        routers |= study.controls() if settings.controls else {}
    with clock("rivals"):
        rivals, tunings = study.rivals(embedder) if settings.rivals else ({}, {})
    labels = Counter(map(str, sequence_labels(benchmark.test) or ()))
    return model, {
        "settings": asdict(settings),
        "data": {
            "name": benchmark.name,
            "synthetic": False,
            "kind": benchmark.kind,
            "train_sequences": [len(rows) for rows in benchmark.by_domain(benchmark.train)],
            "test_sequences": [len(rows) for rows in benchmark.by_domain(benchmark.test)],
            "label_sequences": dict(labels),
            "subset_sequences": sum(labels[label] for label in set(settings.subset_labels)),
        },
        "model": type(model).__name__,
        "metrics": flat_errors(routers | rivals) | figures | _worst(orders) | _best(rivals, tunings),
        "domains": benchmark.names,
        "contexts": dict(zip(model.contexts, trial.membership.tolist(), strict=True)),
        "routers": routers | rivals,
        "rivals": tunings,
        "rivals_left_out": left_out(benchmark) if settings.rivals else {},
        "orders": orders,
        "confusion": confusion_matrix(trial.truth, trial.choices).tolist(),
        **stages,
        "timeline": curriculum.timeline(),
        **circumstances(model, clock),
    }


def _encoders(benchmark: Benchmark, settings: ExperimentSettings, device: str) -> tuple[Any, Any]:
    """The model's encoder and the embedding rival's; either can be None."""
    names = settings.encoder, settings.rival_encoder if settings.rivals else None
    encoders = {name: EncodedOnce(name, device) for name in dict.fromkeys(names) if name}
    for encoder in encoders.values():
        encoder.embed(benchmark.train.inputs + benchmark.test.inputs)  # in large batches, and under this clock
    return encoders.get(names[0] or ""), encoders.get(names[1] or "")


def _worst(orders: list[Results]) -> dict[str, float]:
    """The model's worst figures over the orders."""
    keys = [key for key in ("accuracy_gap", "error_sequence", "mae_gap") if key in orders[0]]
    return {f"{key}_worst": max(order[key] for order in orders) for key in keys}


def _best(rivals: dict[str, Results], tunings: dict[str, Results]) -> dict[str, float]:
    """The best figures of any replay-free rival and, apart, of any jointly trained one."""
    figures: dict[str, float] = {}
    for name, errors in rivals.items():
        for key in ("error_sequence", "error_subset"):
            if key in errors:
                best = f"{key}_best_{'joint' if tunings[name]['joint'] else 'rival'}"
                figures[best] = min(errors[key], figures.get(best, 1.0))
    return figures
