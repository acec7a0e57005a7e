"""Choose the way to adapt that suits a model's inputs."""

from dataclasses import replace
from types import ModuleType

from threadpoolctl import threadpool_limits

from tddi.adaptation.request import AdaptationError, Request
from tddi.method.context import Context


def adapted(request: Request, or_headless: bool) -> Context:
    """A context with a head, or an `AdaptationError`.

    With `or_headless`, failing gives a context that only routes, or leaves one that has a head as it is.
    """
    way = _way(request)
    request = replace(request, inputs=request.variant.completed(request.inputs, request.old, request.others.values()))
    # The search alternates small products in NumPy, SciPy and torch, whose pools of threads would wait for each other.
    with threadpool_limits(1, "blas"):
        try:
            return way.adapted(request)
        except AdaptationError:
            if not or_headless:
                raise
        return request.old if request.old and request.old.has_head else way.headless(request)


def _way(request: Request) -> ModuleType:
    # They import SciPy, without which routing starts sooner.
    if request.variant.schema.form == "vectors":
        from tddi.adaptation.signals import contexts as signals

        return signals
    from tddi.adaptation.tokens import contexts as tokens

    return tokens
