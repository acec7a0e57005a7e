"""The `RoutedAdapters` class."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

from torch import nn

from tddi.core import Core
from tddi.data.inputs import Inputs
from tddi.experts.batches import check_router, route_call

BASE = "__base__"
# While a call runs, its choice of adapters sits on the model's layers.
_LOCKS: WeakKeyDictionary[nn.Module, RLock] = WeakKeyDictionary()


class RoutedAdapters(nn.Module):
    """Picks a LoRA adapter for each row, and runs the whole batch through a PEFT model at once.

    Args:
        router: A `DomainRouter` or a `TDDI`. It may go on learning, and is saved on its own.
        peft_model: A model with the adapters loaded.
        adapters: The adapter of each context, `"__base__"` for none. By default the one with the context's name.
        fallback: The adapter of unknown rows, by default none. With `None` they get their best context's.
    """

    def __init__(
        self,
        router: Core,
        peft_model: nn.Module,
        adapters: Mapping[str, str] | None = None,
        fallback: str | None = BASE,
    ) -> None:
        super().__init__()
        check_router(router)
        if not hasattr(peft_model, "peft_config"):
            raise TypeError(f"peft_model must have PEFT adapters, but got a plain {type(peft_model).__name__}")
        if not isinstance(adapters, Mapping | None):
            raise TypeError(f"adapters must map each domain's name to an adapter's, but got {type(adapters).__name__}")
        self.router, self.fallback = router, fallback
        self.model: Any = peft_model
        self.adapters = None if adapters is None else dict(adapters)
        self.training = peft_model.training
        for domain, adapter in (self.adapters or {}).items():
            self._check(adapter, f"adapters[{domain!r}] is")
        if fallback is not None:
            self._check(fallback, "fallback is")

    def forward(self, *args: Any, route_on: Inputs | None = None, **kwargs: Any) -> Any:
        """Route on `route_on`, or else on `input_ids` or the first argument, under `attention_mask`."""
        with self._routed(args, route_on, kwargs):
            return self.model(*args, **kwargs)

    def generate(self, *args: Any, route_on: Inputs | None = None, **kwargs: Any) -> Any:
        """Route on the prompts, as `forward` does, and continue each with its adapter."""
        with self._routed(args, route_on, kwargs):
            return self.model.generate(*args, **kwargs)

    def choose(self, *args: Any, route_on: Inputs | None = None, **kwargs: Any) -> list[str]:
        """The adapter that each row of such a call gets."""
        if "adapter_names" in kwargs:
            raise TypeError("the router picks the adapters; to pass adapter_names, call the PEFT model itself")
        routing, chosen = route_call(self.router, args, kwargs, route_on), []
        for row, (domain, unknown) in enumerate(zip(routing.domains, routing.unknown, strict=True)):
            own = domain if self.adapters is None else self.adapters.get(domain)
            adapter = self.fallback if unknown and self.fallback is not None else own
            if adapter is None:
                raise ValueError(f"row {row} goes to {domain!r}, which has no adapter; set routed.adapters[{domain!r}]")
            self._check(adapter, f"row {row} needs")
            chosen.append(adapter)
        return chosen

    def _routed(self, args: tuple[Any, ...], route_on: Inputs | None, kwargs: dict[str, Any]) -> Any:
        if args and isinstance(args[0], list | Mapping) and hasattr(self.model, "main_input_name"):
            raise TypeError("the model takes tensors; tokenise the texts, and pass **batch, route_on=texts")
        return self._using(self.choose(*args, route_on=route_on, **kwargs))

    def _check(self, adapter: str, subject: str) -> None:
        if adapter == BASE:
            return
        config = self.model.peft_config.get(adapter)
        if config is None:
            raise ValueError(f"{subject} the adapter {adapter!r}, but the model has {list(self.model.peft_config)}")
        if config.peft_type != "LORA" or config.use_dora or config.alora_invocation_tokens:
            raise ValueError(f"{subject} the adapter {adapter!r}, but only plain LoRA can be picked per row")

    @contextmanager
    def _using(self, adapters: list[str]) -> Iterator[None]:
        """Tell each LoRA layer the adapters of its rows.

        PEFT's own `adapter_names=` leaves its hooks behind after an error, and miscounts `num_return_sequences`.
        """
        from peft.tuners.lora import LoraLayer
        from peft.utils.other import AuxiliaryTrainingWrapper

        def name_adapters(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            # Beams and samples repeat each row in place, and so does flattening rows and steps together.
            copies = len(args[0]) // max(1, len(adapters))
            return args, {**kwargs, "adapter_names": [adapter for adapter in adapters for _ in range(copies)]}

        modules: list[Any] = list(self.model.modules())
        if any(module.training and getattr(module, "gradient_checkpointing", False) for module in modules):
            raise RuntimeError("gradient checkpointing would repeat the pass with other adapters; turn it off")
        layers: list[Any] = [layer for layer in modules if isinstance(layer, LoraLayer | AuxiliaryTrainingWrapper)]
        if any(isinstance(layer, LoraLayer) and layer.merged for layer in layers):
            raise RuntimeError("an adapter is merged into the model; call unmerge_adapter() first")
        with _LOCKS.setdefault(self.model, RLock()), ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(name_adapters, with_kwargs=True))
            yield
