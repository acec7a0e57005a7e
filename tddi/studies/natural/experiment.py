"""Train a model, its controls and its rivals on natural domains, and measure them."""

from dataclasses import asdict, replace
from typing import Any

from sklearn.metrics import confusion_matrix

from tddi.data.inputs import Expected, pack_inputs
from tddi.data.tokenizer import Tokenizer
from tddi.studies.curriculum import Model
from tddi.studies.natural.evaluation import Trial
from tddi.studies.natural.parts import EncodedOnce
from tddi.studies.natural.rivals import left_out
from tddi.studies.natural.study import Study
from tddi.studies.recipe_study import Clock, Results, circumstances, flat_errors
from tddi.studies.settings import ExperimentSettings
from tddi.studies.split import Split, read_split, sequence_labels


def read_natural(settings: ExperimentSettings, data: Any, test: Any) -> Split:
    """The data, once it is known to suit the settings."""
    split = read_split(data, settings.columns, test, settings.test_share, settings.task)
    if settings.channels_first or settings.kind == "vectors":
        expected = Expected("vectors", channels_first=bool(settings.channels_first))
        train, test = (
            replace(own, inputs=list(pack_inputs(own.inputs, Tokenizer(), expected)[0]))
            for own in (split.train, split.test)
        )
        split = replace(split, train=train, test=test)
    split = replace(split, test=split.sample(settings.test_sentences, settings.seed))
    if settings.shots is not None:
        split = split.with_shots(settings.shots, settings.seed)
    labels = set(map(str, sequence_labels(split.test) or ()))
    if absent := [label for label in settings.subset_labels if label not in labels]:
        raise ValueError(f"--subset: no test sequence of {split.name} has the label {absent[0]!r}")
    if split.kind != "text" and (settings.encoder or settings.rival_encoder):
        raise ValueError(f"an encoder reads text, but {split.name} holds {split.kind}")
    return split


def run_natural(
    split: Split, settings: ExperimentSettings, clock: Clock, runtime: dict[str, Any]
) -> tuple[Model, Results]:
    """The model that learned the domains in the data's order, and all results."""
    with clock("encode"):
        encoder, embedder = _encoders(split, settings, runtime["device"])
    reading = {} if encoder is None else {"encoder": encoder}
    study = Study(split, settings, runtime | reading | {"log_dir": None})
    model, curriculum = study.new(log_dir=runtime["log_dir"]), study.curriculum()
    stages, retention = study.teach(model, curriculum, clock)
    with clock("evaluate"):
        trial = Trial(model, curriculum.membership(), split, split.test)
        routers = study.model_errors(trial)
        figures = trial.task() | trial.trust() | retention | curriculum.purity()
    with clock("orders"):
        orders = study.orders(trial)
    with clock("controls"):
        routers |= study.controls() if settings.controls else {}
    with clock("rivals"):
        rivals, tunings = study.rivals(embedder) if settings.rivals else ({}, {})
    return model, {
        "settings": asdict(settings),
        "data": {
            "name": split.name,
            "synthetic": False,
            "kind": split.kind,
            "train_sequences": [len(rows) for rows in split.by_domain(split.train)],
            "test_sequences": [len(rows) for rows in split.by_domain(split.test)],
        },
        "model": type(model).__name__,
        "metrics": flat_errors(routers | rivals) | figures | _worst(orders) | _best(rivals, tunings),
        "domains": split.names,
        "contexts": dict(zip(model.contexts, trial.membership.tolist(), strict=True)),
        "routers": routers | rivals,
        "rivals": tunings,
        "rivals_left_out": left_out(split) if settings.rivals else {},
        "orders": orders,
        "confusion": confusion_matrix(trial.truth, trial.choices).tolist(),
        "mae_by_stage" if split.is_regression else "accuracy_by_stage": list(stages.values()),
        "stages": list(stages),
        "timeline": curriculum.timeline(),
        **circumstances(model, clock),
    }


def _encoders(split: Split, settings: ExperimentSettings, device: str) -> tuple[Any, Any]:
    """The model's encoder and the embedding rival's; either can be None."""
    names = settings.encoder, settings.rival_encoder if settings.rivals else None
    encoders = {name: EncodedOnce(name, device) for name in dict.fromkeys(names) if name}
    for encoder in encoders.values():
        encoder.embed(split.train.inputs + split.test.inputs)  # in large batches, and under this clock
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
