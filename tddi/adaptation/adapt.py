"""Choose the way to adapt that suits a model's inputs."""

from types import ModuleType

from tddi.adaptation.request import Request
from tddi.method.context import Context


def adapted(request: Request) -> Context:
    """A context with a head, or an `AdaptationError`."""
    return _way(request).adapted(request)


def headless(request: Request) -> Context:
    """A context that routes, and gives no answers."""
    return _way(request).headless(request)


def _way(request: Request) -> ModuleType:
    # They import SciPy, without which routing starts sooner.
    if request.variant.schema.form == "vectors":
        from tddi.adaptation import signals

        return signals
    from tddi.adaptation import tokens

    return tokens
