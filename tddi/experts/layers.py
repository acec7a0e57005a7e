"""Make the layers of a PEFT model use given adapters, for the length of one call."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn

BASE = "__base__"
# In these, every linear layer gets its rows along the first axis, and in order. A test holds each of them to that.
MIXABLE = frozenset(
    {"bert", "gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "phi3", "qwen2", "qwen3", "t5"}
)


class Layers:
    """The layers that adapters change."""

    def __init__(self, model: Any) -> None:
        from peft.tuners.tuners_utils import BaseTunerLayer
        from peft.utils.other import AuxiliaryTrainingWrapper

        self.model = model
        modules: list[Any] = list(model.modules())
        if any(module.training and getattr(module, "gradient_checkpointing", False) for module in modules):
            raise RuntimeError("gradient checkpointing would repeat the pass with other adapters; turn it off")
        self.tuned: list[Any] = [module for module in modules if isinstance(module, BaseTunerLayer)]
        self.replaced: list[Any] = [module for module in modules if isinstance(module, AuxiliaryTrainingWrapper)]
        if any(layer.merged for layer in self.tuned):
            raise RuntimeError("an adapter is merged into the model; call unmerge_adapter() first")

    def can_mix(self, kwargs: Mapping[str, Any]) -> bool:
        """Whether one pass over rows of several adapters is known to equal the rows run alone."""
        from peft.tuners.lora import Linear

        base = self.model.get_base_model() if hasattr(self.model, "get_base_model") else self.model
        return (
            type(base).__module__.startswith("transformers.models.")
            and base.config.model_type in MIXABLE
            and not self.replaced
            and all(type(layer) is Linear and not layer.lora_variant for layer in self.tuned)
            # These ways of generating put together batches of their own.
            and kwargs.get("custom_generate") is None
            and kwargs.get("cache_implementation") != "paged"
        )

    @contextmanager
    def mixing(self, adapters: list[str]) -> Iterator[None]:
        """Tell each layer the adapters of its rows.

        PEFT's own `adapter_names=` leaves its hooks behind after an error, and miscounts `num_return_sequences`.
        """

        def name_adapters(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            copies = len(args[0]) // len(adapters)  # beams and samples repeat each row in place
            return args, {**kwargs, "adapter_names": [adapter for adapter in adapters for _ in range(copies)]}

        with ExitStack() as hooks:
            for layer in self.tuned:
                hooks.enter_context(layer.register_forward_pre_hook(name_adapters, with_kwargs=True))
            yield

    @contextmanager
    def using(self, adapter: str) -> Iterator[None]:
        """Give every row one adapter.

        PEFT's own `set_adapter` would freeze the others, and they would lose the gradients of their rows.
        """
        wanted = [(layer, adapter != BASE) for layer in self.tuned]
        wanted += [(layer, adapter in layer._adapters) for layer in self.replaced]
        before = [(layer, layer._active_adapter, layer._disable_adapters) for layer, _ in wanted]
        try:
            for layer, has_adapter in wanted:
                layer._active_adapter = [adapter] if has_adapter else []
                layer._disable_adapters |= not has_adapter
            yield
        finally:
            for layer, active, disabled in before:
                layer._active_adapter, layer._disable_adapters = active, disabled
