"""The `RoutedModel` class."""

from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from tddi.core import Core
from tddi.data.inputs import Inputs
from tddi.experts.batches import check_router, route_call, take_rows
from tddi.experts.joining import Joiner, Share
from tddi.experts.training import NamedInputs, Trainable, as_share_of, count_labels
from tddi.routing.result import Routing
from tddi.settings import check_count

Expert = Callable[..., Any]


class Experts(nn.Module, MutableMapping[str, Expert]):
    """Experts by domain. Unlike `nn.ModuleDict`, it takes any name, and functions too."""

    # Torch keeps modules in sets, so they compare by identity.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, experts: Mapping[str, Expert]) -> None:
        super().__init__()
        self._attributes: dict[str, str] = {}
        self.update(experts)

    def __getitem__(self, domain: str) -> Expert:
        return getattr(self, self._attributes[domain])

    def __setitem__(self, domain: str, expert: Expert) -> None:
        if not isinstance(domain, str) or not callable(expert):
            raise TypeError(f"experts maps names to modules, but got {domain!r}: {type(expert).__name__}")
        self.pop(domain, None)
        self._attributes[domain] = "for_" + domain.replace("%", "%25").replace(".", "%2E")
        setattr(self, self._attributes[domain], expert)

    def __delitem__(self, domain: str) -> None:
        delattr(self, self._attributes.pop(domain))

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def __len__(self) -> int:
        return len(self._attributes)


class RoutedModel(Trainable):
    """Sends each row of a batch to the expert of its domain, and joins the outputs in the order of the rows.

    Args:
        router: A `DomainRouter` or a `TDDI`. It may go on learning, and is saved on its own.
        experts: A module for each context. Add one later with `routed.experts[domain] = module`.
        fallback: Takes the unknown rows, which otherwise go to their best expert.
        top_k: Mix the outputs of up to this many experts a row, by their probabilities.
        shared: Keyword arguments that every expert gets whole, even if they are as long as the batch.

    >>> from tddi import DomainRouter
    >>> router = DomainRouter(width=8).learn(["the cat sleeps"], domain="en").learn(["le chat dort"], domain="fr")
    >>> experts = {"en": lambda texts: [text.upper() for text in texts], "fr": lambda texts: texts}
    >>> RoutedModel(router, experts)(["le chat", "the cat"])
    ['le chat', 'THE CAT']
    """

    def __init__(
        self,
        router: Core,
        experts: Mapping[str, Expert],
        fallback: Expert | None = None,
        *,
        top_k: int = 1,
        shared: Collection[str] = (),
    ) -> None:
        super().__init__()
        check_router(router)
        if not hasattr(experts, "keys"):
            raise TypeError(f"experts must map each domain's name to a module, but got {type(experts).__name__}")
        check_count("top_k", top_k)
        if fallback is not None and not callable(fallback):
            raise TypeError(f"fallback must be a module, but got {fallback!r}")
        self.router, self.experts, self.fallback, self.top_k = router, Experts(experts), fallback, top_k
        self.shared = {shared} if isinstance(shared, str) else set(shared)

    def models(self) -> list[Any]:
        return [expert for expert in (*self.experts.values(), self.fallback) if expert is not None]

    @NamedInputs
    def forward(
        self,
        *args: Any,
        route_on: Inputs | None = None,
        priors: Mapping[str, float] | None = None,
        among: Collection[str] | None = None,
        num_items_in_batch: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Route on `route_on`, or else on `input_ids` or the first argument, under `attention_mask`.

        `priors` and `among` are those of `router.route`, and `num_items_in_batch` comes from transformers' `Trainer`.
        """
        routing = route_call(partial(self.router.route, priors=priors, among=among), args, kwargs, route_on)
        count, shares = len(routing.best), self._shares(routing)
        experts = [self._expert(share) for share in shares]
        if not count:
            return self._any_expert()(*args, **kwargs)
        labels = count_labels(experts[0], kwargs)
        if len(experts) == 1:
            return as_share_of(num_items_in_batch, experts[0](*args, **kwargs), labels)
        outputs = []
        for expert, share in zip(experts, shares, strict=True):
            named = {
                name: value if name in self.shared else take_rows(value, share.rows, count)
                for name, value in kwargs.items()
            }
            outputs.append(expert(*(take_rows(value, share.rows, count) for value in args), **named))
        return as_share_of(num_items_in_batch, Joiner(shares, count, labels).join(outputs), labels)

    def _shares(self, routing: Routing) -> list[Share]:
        weights = routing.probabilities
        np.put_along_axis(weights, (-weights).argsort(1, stable=True)[:, self.top_k :], 0, axis=1)
        weights /= weights.sum(1, keepdims=True)
        shares = []
        if self.fallback is not None and len(unknown := np.flatnonzero(routing.unknown)):
            weights[unknown] = 0
            shares.append(Share(None, unknown, np.ones(len(unknown))))
        for column in np.flatnonzero(weights.any(0)):
            rows = np.flatnonzero(weights[:, column])
            shares.append(Share(routing.contexts[column], rows, weights[rows, column]))
        return sorted(shares, key=lambda share: share.rows[0])

    def _expert(self, share: Share) -> Expert:
        expert = self.fallback if share.domain is None else self.experts.get(share.domain)
        if expert is None:
            raise ValueError(
                f"row {share.rows[0]} goes to {share.domain!r}, which has no expert; "
                f"set routed.experts[{share.domain!r}] beside {list(self.experts)}"
            )
        return expert

    def _any_expert(self) -> Expert:
        """Who gives an empty batch's output its shape."""
        if not (experts := self.models()):
            raise ValueError("there is no expert yet; set routed.experts[domain]")
        return experts[0]
