"""What transformers' `Trainer` asks of a model, answered for a module that stands before other models."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any

import torch
from torch import nn

from tddi.experts.batches import like

_NO_LABEL = -100
_USUAL_INPUTS = ("input_ids", "attention_mask", "labels", "route_on")
_CAUSAL_LOSSES = ("ForCausalLM", "ForConditionalGeneration")


class Trainable(nn.Module):
    """Has the configuration of its first Hugging Face model, and a state in which no tensor stands twice."""

    def __init__(self) -> None:
        super().__init__()
        # Safetensors, which writes the checkpoints, refuses tied weights.
        self.register_state_dict_post_hook(_drop_ties)
        self.register_load_state_dict_pre_hook(_restore_ties)

    def models(self) -> list[Any]:
        """The models that a call may reach."""
        raise NotImplementedError

    @property
    def config(self) -> Any:
        return self._first_with("config")

    @property
    def loss_type(self) -> Any:
        return self._first_with("loss_type")

    def _first_with(self, name: str) -> Any:
        for model in self.models():
            if hasattr(model, "loss_type"):
                return getattr(model, name)
        raise AttributeError(name)


class NamedInputs:
    """Decorates `forward`, so that its signature names its models' arguments. `Trainer` drops any other column."""

    def __init__(self, forward: Any) -> None:
        self.forward = forward
        self.forward.__signature__ = _signature(["self", *_USUAL_INPUTS])

    def __get__(self, module: Trainable | None, owner: type | None = None) -> Callable[..., Any]:
        return self.forward if module is None else _BoundForward(self.forward, module)


class _BoundForward(partial[Any]):
    @property
    def __signature__(self) -> Signature:
        models = [_bare(model) for model in self.args[0].models()]
        names = [
            name
            for model in models
            for name, parameter in signature(getattr(model, "forward", model)).parameters.items()
            if parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        ]
        return _signature([*names, *_USUAL_INPUTS])


def count_labels(model: Any, kwargs: Mapping[str, Any]) -> torch.Tensor | None:
    """How many labels of each row the model's mean loss divides by."""
    labels = kwargs.get("shift_labels")
    if labels is None:
        labels = kwargs.get("labels")
        if not isinstance(labels, torch.Tensor) or not labels.ndim:
            return None
        if _predicts_next_token(_bare(model)):
            labels = labels[..., 1:]
    return (labels != _NO_LABEL).unsqueeze(-1).flatten(1).sum(1)


def as_share_of(items: Any, output: Any, labels: torch.Tensor | None) -> Any:
    """Turn the mean loss of a batch into its share of a step that has `items` labels, over all of its batches.

    Only some models would do that if they were given `num_items_in_batch`, so none is given it.
    """
    if items is None or labels is None:
        return output

    def share(loss: Any) -> Any:
        return (loss if labels.any() else loss.nan_to_num()) * int(labels.sum()) / items

    if isinstance(output, MutableMapping) and "loss" in output:
        output["loss"] = share(output["loss"])
    elif isinstance(output, tuple | list) and getattr(output[0], "ndim", None) == 0:
        return like(output, [share(output[0]), *output[1:]])
    return output


def _bare(model: Any) -> Any:
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def _predicts_next_token(model: Any) -> bool:
    if not hasattr(model, "loss_type") or model.config.is_encoder_decoder:
        return False
    if model.loss_type is None:  # older models, such as GPT-2, declare no loss
        return model.can_generate() and model.config.model_type not in ("xlm", "xlnet")
    return model.loss_type in _CAUSAL_LOSSES


def _signature(names: Iterable[str]) -> Signature:
    named = [name for name in dict.fromkeys(names) if name != "kwargs"]
    parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in named]
    return Signature([*parameters, Parameter("kwargs", Parameter.VAR_KEYWORD)])


def _ties(module: nn.Module, prefix: str) -> Iterable[list[str]]:
    """For each tensor, the keys that it goes by."""
    keys: dict[int, list[str]] = {}
    for name, tensor in (
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    ):
        keys.setdefault(id(tensor), []).append(prefix + name)
    return keys.values()


def _drop_ties(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for keys in _ties(module, prefix):
        for key in [key for key in keys if key in state][1:]:
            del state[key]


def _restore_ties(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for keys in _ties(module, prefix):
        if saved := [state[key] for key in keys if key in state]:
            state.update({key: saved[0] for key in keys if key not in state})
