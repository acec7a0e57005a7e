"""Make a context over vectors from moments, which add up. It takes no gradient step."""

import numpy as np
import torch

from tddi.data.moments import Moments, standard_scale
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label
from tddi.nets.mixture import standardised
from tddi.nets.shared import Shared
from tddi.nets.vector_context import VectorContext
from tddi.routing.answers import features
from tddi.training.batches import LEAST_PIECES_TO_HOLD_OUT, LONGEST_PIECE, hold_out
from tddi.training.job import Runtime
from tddi.training.regimes import Windows, absorbed, grown

_CALIBRATION_STEPS, _CALIBRATION_RUN, _HELD_OUT_SHARE = 16_384, 16, 0.2
_SHORTEST_PIECE = 64


def split(shared: Shared, examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
    """One long recording is cut into enough pieces to hold some out."""
    longest = np.clip(examples.size // (2 * LEAST_PIECES_TO_HOLD_OUT), _SHORTEST_PIECE, LONGEST_PIECE)
    if shared.schema.per_sequence:
        longest = examples.size  # a piece need not show the label of the whole
    return hold_out(examples, _CALIBRATION_STEPS, rng, _CALIBRATION_RUN, _HELD_OUT_SHARE, longest)


def fit(
    shared: Shared,
    name: str,
    old: VectorContext | None,
    labels: list[Label],
    train: Examples,
    held_out: Examples,
    rng: np.random.Generator,
    runtime: Runtime,
) -> VectorContext:
    context = router_of(shared, train.inputs, rng, old)
    context.labels = labels
    if old is not None and old.lessons is not None:
        context.lessons = old.lessons.padded(size=len(labels) - len(old.labels))
    _teach(shared, context, train)
    return context


def router_of(
    shared: Shared,
    inputs: Sequences,
    rng: np.random.Generator,
    old: VectorContext | None = None,
    regimes: int | None = None,
) -> VectorContext:
    """A context that has learned the inputs, and no targets."""
    scale = standard_scale(inputs.values, np.array(shared.schema.spread)) if old is None else old.scale
    moments = grown(None if old is None else old.windows, windows_of(shared, scale, inputs), rng, regimes)
    return VectorContext(shared.schema, scale, moments, [], inputs.size + (0 if old is None else old.steps))


def absorb(shared: Shared, context: VectorContext, examples: Examples) -> None:
    """Add examples to the moments of a context that is not in a model yet."""
    context.windows = absorbed(context.windows, windows_of(shared, context.scale, examples.inputs), context.windows)
    context.steps_seen += examples.size
    vars(context).pop("regimes", None)
    _teach(shared, context, examples)


def windows_of(shared: Shared, scale: np.ndarray, inputs: Sequences) -> Windows:
    return Windows(standardised(inputs.values, scale, shared.device), inputs, shared.schema.lags)


@torch.no_grad()
def _teach(shared: Shared, context: VectorContext, examples: Examples) -> None:
    schema = shared.schema
    if schema.task is None:
        return
    targets = examples.labels[examples.inputs.starts] if schema.per_sequence else examples.labels
    columns, done = np.arange(len(schema.labels + context.labels)), 0
    for part in features(shared, context, examples.inputs):
        answers, done = targets[done : done + len(part), None], done + len(part)
        answers = answers == columns if schema.task == "classes" else answers
        lesson = Moments.of(torch.cat([part, part.new_tensor(answers)], 1))
        context.lessons = lesson if context.lessons is None else context.lessons + lesson
