"""The `RoutedAdapters` class."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

from torch import nn

from tddi.core import Core
from tddi.data.inputs import Inputs
from tddi.experts import saving
from tddi.experts.batches import check_router, route_call
from tddi.experts.caches import check_caches, mark_caches
from tddi.experts.groups import GenerationJoiner, GroupJoiner, group_call, groups_of
from tddi.experts.joining import Joiner, Share
from tddi.experts.layers import BASE, Layers
from tddi.experts.templates import Prompts
from tddi.experts.training import NamedInputs, Trainable, as_share_of, count_labels

# While a call runs, its choice of adapters sits on the model's layers.
_LOCKS: WeakKeyDictionary[nn.Module, RLock] = WeakKeyDictionary()
_ROUTING_OPTIONS = ("route_on", "priors", "among")


class RoutedAdapters(Trainable):
    """Picks a LoRA adapter for each row of a batch, and gives what the row would give alone with that adapter.

    Args:
        router: A `DomainRouter` or a `TDDI`. It may go on learning.
        peft_model: A model with the adapters loaded.
        adapters: The adapter of each context, `"__base__"` for none. By default the one with the context's name.
        fallback: The adapter of unknown rows, by default none. With `None` they get their best context's.
        tokenizer: The model's tokenizer. With it, prompts are routed on the user's turns, as text or as ids.
    """

    def __init__(
        self,
        router: Core,
        peft_model: nn.Module,
        adapters: Mapping[str, str] | None = None,
        fallback: str | None = BASE,
        *,
        tokenizer: Any = None,
    ) -> None:
        super().__init__()
        check_router(router)
        if not hasattr(peft_model, "peft_config"):
            raise TypeError(f"peft_model must have PEFT adapters, but got a plain {type(peft_model).__name__}")
        if not isinstance(adapters, Mapping | None):
            raise TypeError(f"adapters must map each domain's name to an adapter's, but got {type(adapters).__name__}")
        self.router, self.fallback, self.tokenizer = router, fallback, tokenizer
        self.model: Any = peft_model
        self.adapters = None if adapters is None else dict(adapters)
        self.training = peft_model.training
        self._revisions: dict[Path, str] = {}
        self._check_mapping()

    @property
    def tokenizer(self) -> Any:
        return self._prompts and self._prompts.tokenizer

    @tokenizer.setter
    def tokenizer(self, tokenizer: Any) -> None:
        self._prompts = None if tokenizer is None else Prompts(tokenizer)

    def models(self) -> list[Any]:
        return [self.model]

    @NamedInputs
    def forward(self, *args: Any, num_items_in_batch: Any = None, **kwargs: Any) -> Any:
        """Run the model, each row with its adapter. It takes the model's arguments and those of `choose`."""
        labels = count_labels(self.model, kwargs)
        output = self._run(self.model, args, kwargs, lambda groups, count: GroupJoiner(groups, count, labels))
        return as_share_of(num_items_in_batch, output, labels)

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        """Continue each prompt with its adapter. It takes the model's options and those of `choose`."""

        def joiner(groups: list[Share], count: int) -> Joiner:
            sources = (
                vars(self.model.generation_config),
                getattr(kwargs.get("generation_config"), "__dict__", {}),
                kwargs,
            )
            settings = {name: value for source in sources for name, value in source.items() if value is not None}
            return GenerationJoiner(groups, count, settings)

        return self._run(self.model.generate, args, kwargs, joiner)

    def choose(
        self,
        *args: Any,
        route_on: Inputs | None = None,
        priors: Mapping[str, float] | None = None,
        among: Collection[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """The adapter that each row of a call gets.

        Args:
            route_on: Texts, ids or chats to route. By default `input_ids` or the first argument, without padding.
            priors: As for `router.route`.
            among: As for `router.route`.
        """
        if "adapter_names" in kwargs:
            raise TypeError("the router picks the adapters; to pass adapter_names, call the PEFT model itself")

        def route(inputs: Inputs) -> Any:
            requests = self._prompts.requests(self.router, inputs) if self._prompts else inputs
            return self.router.route(requests, priors=priors, among=among)

        routing, chosen = route_call(route, args, kwargs, route_on), []
        for row, (domain, unknown) in enumerate(zip(routing.domains, routing.unknown, strict=True)):
            own = domain if self.adapters is None else self.adapters.get(domain)
            adapter = self.fallback if unknown and self.fallback is not None else own
            if adapter is None:
                raise ValueError(f"row {row} goes to {domain!r}, which has no adapter; set routed.adapters[{domain!r}]")
            self._check(adapter, f"row {row} needs")
            chosen.append(adapter)
        return chosen

    def save_pretrained(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the router, the adapters, their mapping and the tokenizer. A crash leaves the old folder whole.

        It takes `overwrite` to replace anything but what this object last read from the folder or wrote there.
        """
        place = Path(folder).resolve()
        with _LOCKS.setdefault(self.model, RLock()):
            self._check_mapping()
            self._revisions[place] = saving.save(self, Path(folder), self._revisions.get(place), overwrite)

    @classmethod
    def from_pretrained(
        cls, folder: str | Path, base_model: nn.Module, *, is_trainable: bool = False, **router_options: Any
    ) -> Self:
        """Open what `save_pretrained` wrote, and put its adapters into `base_model`. No stored code runs.

        The other options are those of `DomainRouter.load`, such as the router's `encoder`.
        """
        if not isinstance(base_model, nn.Module) or hasattr(base_model, "peft_config"):
            raise TypeError("base_model must be a loaded model with no adapters, as AutoModelForCausalLM gives it")
        arguments, revision = saving.load(Path(folder), base_model, is_trainable, router_options)
        routed = cls(**arguments)
        routed._revisions[Path(folder).resolve()] = revision
        return routed

    def _run(
        self,
        run: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        joiner: Callable[[list[Share], int], Joiner],
    ) -> Any:
        if args and isinstance(args[0], list | Mapping) and hasattr(self.model, "main_input_name"):
            raise TypeError("the model takes tensors; tokenise the texts, and pass **batch, route_on=texts")
        adapters = self.choose(*args, **kwargs)
        kwargs = {name: value for name, value in kwargs.items() if name not in _ROUTING_OPTIONS}
        check_caches(adapters, args, kwargs)
        groups = groups_of(adapters)
        with _LOCKS.setdefault(self.model, RLock()):
            layers = Layers(self.model)
            if len(groups) <= 1 or layers.can_mix(kwargs):
                with layers.mixing(adapters) if len(groups) > 1 else layers.using(adapters[0] if adapters else BASE):
                    output = run(*args, **kwargs)
            else:
                # Without their names, the outputs that do not have the batch first could not be told.
                as_tuple = kwargs.get("return_dict") is False
                named, outputs = kwargs | {"return_dict": True} if as_tuple else kwargs, []
                for group in groups:
                    own_args, own_kwargs = group_call(group, len(adapters), args, named)
                    with layers.using(str(group.domain)):
                        outputs.append(run(*own_args, **own_kwargs))
                output = joiner(groups, len(adapters)).join(outputs)
                output = output.to_tuple() if as_tuple else output
        mark_caches(adapters, kwargs, output)
        return output

    def _check_mapping(self) -> None:
        for domain, adapter in (self.adapters or {}).items():
            self._check(adapter, f"adapters[{domain!r}] is")
        if self.fallback is not None:
            self._check(self.fallback, "fallback is")

    def _check(self, adapter: str, subject: str) -> None:
        if adapter == BASE:
            return
        config = self.model.peft_config.get(adapter)
        if config is None:
            raise ValueError(f"{subject} the adapter {adapter!r}, but the model has {list(self.model.peft_config)}")
        if config.peft_type != "LORA" or config.alora_invocation_tokens:
            raise ValueError(f"{subject} the adapter {adapter!r}, but only LoRA and DoRA can be picked per row")
