"""How likely each domain is before the input is seen."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from math import inf
from numbers import Real

import numpy as np

from tddi.routing.result import Routing

_ROUNDING = 1e-9


def with_priors(routing: Routing, priors: Mapping[str, float] | None, contexts: Collection[str]) -> Routing:
    """`contexts` are all of the model's, of which `routing` may hold only some.

    Priors that name every context of the routing may have any scale. Otherwise the rest share what is left of 1.
    """
    if priors is None:
        return routing
    if not hasattr(priors, "items"):
        raise TypeError(f"priors must map the names of contexts to numbers, but is a {type(priors).__name__}")
    named, known = dict(priors.items()), set(contexts)
    for name, prior in named.items():
        if name not in known:
            raise ValueError(f"priors names {name!r}, but no context has that name")
        if not isinstance(prior, Real) or not 0 <= float(prior) < inf:
            raise ValueError(f"the prior of {name!r} must be a number of at least 0, but is {prior!r}")
    shares = np.array([named.get(name, np.nan) for name in routing.contexts], np.float64)
    if (unnamed := np.isnan(shares)).any():
        if (total := np.nansum(shares)) > 1 + _ROUNDING:
            raise ValueError(f"the priors add up to {total:g}; name every context, or keep their sum at 1 or below")
        shares[unnamed] = max(0, 1 - total) / unnamed.sum()
    if not shares.any():
        raise ValueError("every prior is 0, so no context could win")
    return replace(routing, priors=shares / shares.sum())
