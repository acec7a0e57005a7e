"""Adapt to a signal. Its context routes on the raw frames, and its sources' head reads them through an affine map."""

from typing import cast

import numpy as np

from tddi.adaptation.request import AdaptationError, Request
from tddi.adaptation.signals import refusal, wording
from tddi.adaptation.signals.choice import Choice
from tddi.adaptation.signals.heads import lend_heads
from tddi.adaptation.signals.reference import Reference, likeliest
from tddi.adaptation.signals.sample import LEAST_WINDOWS, Sample
from tddi.data.targets import Targets
from tddi.learning import learned
from tddi.method.context import Context
from tddi.method.vectors import Vectors
from tddi.statistics.regime_fitting import WIDE

_WINDOW_SIZE = 36
# The map is sought again whenever the data has grown by this factor, so a stream pays for few searches.
_GROWTH = 1.5


def adapted(request: Request) -> Context:
    """A context whose head is its sources', or an `AdaptationError`.

    Its `input_map` holds the `matrix` that the head reads through, the `Reference`, the `Sample` of all its inputs, and
    how many frames it had when the map was last `searched`.
    """
    old = request.old
    if old is not None and old.has_head and not _asks_for_another_head(request, old):
        return _improved(request)
    sources = _usable_sources(request)
    context = _routing(request)
    sample = _sampled(request, context)[2]
    if sample is None or not sample.is_enough:
        raise AdaptationError(
            f"too few frames to adapt: these {context.processor.frames} hold fewer than {LEAST_WINDOWS} windows of "
            f"{_window_frames(request)} frames"
        )
    sources = likeliest(sources, context.processor)
    reference = Reference.of(list(sources.values()), sample.train.frames)
    refusal.check_channels(sample.everything, reference.mixture)
    refusal.check_order(sample.everything, reference.mixture)
    choice = Choice(reference.search(sample.train, context.processor.scale, request.rng), sample)
    refusal.check_lead(choice.likeliest.cost, sample, reference.mixture)
    closest = reference.closest(sources, sample.train.mapped(choice.best.matrix))
    _record(context, reference, choice, sample, lend_heads(request.variant, context, sources, closest), request.rng)
    return context


def headless(request: Request) -> Context:
    """A context that only routes. It keeps a sample, so that it may be adapted once it has more inputs."""
    context = _routing(request)
    if request.variant.schema.lags:
        _sampled(request, context)
    if request.old is None:
        context.adaptation = {"like": None, "had_targets": False, "family": None, "map": None, "unsettled": None}
    return context


def _routing(request: Request) -> Context:
    """The context that a router would learn, with whatever heads the old one had."""
    variant, old, inputs = cast(Vectors, request.variant), request.old, request.inputs
    others, targets = request.others, Targets.absent(inputs)
    context = learned(
        variant.as_router(), request.name, old, others, request.distinct, inputs, targets, request.runtime
    )
    if old is not None:
        context.target_scale, context.head_errors = old.target_scale, old.head_errors
    elif variant.shared.action_model is not None:
        context.processor.first_scale = context.processor.scale
    return context


def _asks_for_another_head(request: Request, old: Context) -> bool:
    """Sources that come and go do not change a context's head, but the user's `like` does."""
    return request.named and list(request.sources) != (old.adaptation or {})["like"]


def _usable_sources(request: Request) -> dict[str, Context]:
    if not request.sources:
        raise AdaptationError(
            "there is nothing to adapt to: pretraining keeps no signal's regimes, so learn a domain with targets first"
        )
    if lacking := [name for name, source in request.sources.items() if not source.has_head]:
        raise AdaptationError(f"the context {lacking[0]!r} has no head to lend; name one that has")
    if not request.variant.schema.lags:
        raise AdaptationError(f"a signal of over {WIDE} channels keeps no order of frames, which adapting needs")
    sources = {name: source for name, source in request.sources.items() if not source.processor.one_step}
    if not sources or request.inputs.lengths.max() < 2:
        raise AdaptationError(
            "single vectors cannot be adapted: without an order of frames, nothing tells a fault from other data"
        )
    return sources


def _window_frames(request: Request) -> int:
    if request.old is not None and "sample_scale" in request.old.input_map:
        return request.old.input_map["train.mean"].shape[1]
    schema = request.variant.schema
    most = min(_WINDOW_SIZE // (schema.features or 1), schema.lags + 1, np.median(request.inputs.lengths) // 2)
    return max(2, int(most))


def _sampled(request: Request, context: Context) -> tuple[Sample | None, Sample | None, Sample | None]:
    """The samples of the earlier inputs, of the new ones, and of both. The last is kept in `context`."""
    scale, kept = context.processor.scale, context.input_map
    earlier = Sample.restored(kept, scale) if "sample_scale" in kept else None
    fresh = Sample.of(request.inputs, scale, _window_frames(request), request.rng)
    if both := earlier + fresh if earlier and fresh else earlier or fresh:
        context.input_map = kept | both.arrays(scale)
    return earlier, fresh, both


def _improved(request: Request) -> Context:
    """With the old head and reference. The map stays as it is, too, until the data has grown enough."""
    context = _routing(request)
    earlier, fresh, sample = _sampled(request, context)
    if not (earlier and fresh and sample):
        return context
    kept, said, reference = context.input_map, context.adaptation or {}, Reference.restored(context.input_map)
    search = reference.search(sample.train, context.processor.scale, request.rng)
    start = search.standardised(np.linalg.solve(reference.to_head, kept["matrix"]))
    if fresh.is_enough:
        refusal.check_update(fresh, search.density, start, earlier.train)
    if context.processor.frames >= _GROWTH * kept["searched"]:
        _record(context, reference, Choice(search, sample, (said["family"], start)), sample, said["like"], request.rng)
    return context


def _record(
    context: Context, reference: Reference, choice: Choice, sample: Sample, like: list[str], rng: np.random.Generator
) -> None:
    """Fit the chosen map once more, to the held-out part too, and put it in a context that is not in a model yet."""
    family, search = choice.best.family, reference.search(sample.everything, context.processor.scale, rng)
    matrix = np.eye(len(reference.to_head))
    if family != "none":
        matrix = search.raw(search.polished(family, choice.best.matrix))
    found = {"matrix": reference.to_head @ matrix, "searched": np.array(context.processor.frames)}
    context.input_map = context.input_map | reference.arrays() | found
    constant = reference.mixture.constant
    words = wording.described(family, matrix, reference.scale, constant)
    doubt = wording.doubt(np.flatnonzero(choice.unsettled & ~constant))
    context.adaptation = {"like": like, "had_targets": False, "family": family, "map": words, "unsettled": doubt}
