"""Train one context under the frozen shared networks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tddi.data.moments import standard_scale
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label, Targets
from tddi.data.tokenizer import stable_hash
from tddi.nets.context import Context
from tddi.nets.shared import Shared
from tddi.routing.calibration import calibrate
from tddi.training import token_contexts, vector_contexts
from tddi.training.job import Runtime, seeded


def learn(
    shared: Shared,
    name: str,
    old: Context | None,
    rivals: Sequence[Context],
    inputs: Sequences,
    targets: Targets,
    runtime: Runtime,
) -> Context:
    """A new context from these data and, without its data, from `old`, which is left as it is.

    Its confidence is calibrated against `rivals`.
    """
    family: Any = vector_contexts if shared.schema.form == "vectors" else token_contexts
    answers, labels, target_scale = encoded(targets, shared.schema.labels, old)
    with seeded(runtime.device, shared.parts.settings.seed, stable_hash(name), 0 if old is None else old.steps) as rng:
        train, held_out = family.split(shared, Examples(inputs, answers), rng)
        context = family.fit(shared, f"context/{name}", old, labels, train, held_out, rng, runtime)
        context.target_scale = target_scale
        if old is not None:
            context.held_out_scores, context.temperature_losses = old.held_out_scores, old.temperature_losses
        if held_out is not train:
            if shared.parts.calibrated:
                calibrate(shared, context.eval(), rivals, held_out.inputs)
            family.absorb(shared, context, held_out)
    return context.requires_grad_(False).eval()


def encoded(
    targets: Targets, shared_labels: list[Label], old: Context | None = None
) -> tuple[np.ndarray, list[Label], np.ndarray]:
    """Each step's label index or standardised number; and the `labels` and `target_scale` that those refer to."""
    if targets.task == "regression":
        scale = standard_scale(targets.numbers[:, None])[:, 0] if old is None else old.target_scale
        return (targets.numbers - scale[0]) / scale[1], [], scale
    own = [] if old is None else old.labels
    indices, new = targets.among(shared_labels + own) if targets.task else (targets.indices, [])
    return indices, own + new, np.array([0.0, 1.0])
