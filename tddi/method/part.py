"""What a processor's network, Center and the ActionModel have in common: each reads a fixed window of steps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

Factory = Callable[[int, int], Any]
"""`factory(inputs, outputs)` makes a module whose `reach` lists the offsets that it reads around a step."""

_PROBED_ROWS = 4


class Part(nn.Module):
    """A network that maps `[steps, len(reach), inputs]` to `[steps, outputs]`, each step on its own.

    Offsets past the ends of a sequence read as zeros. Weights that its factory froze are never trained.
    """

    def __init__(self, name: str, factory: Factory, inputs: int, outputs: int) -> None:
        super().__init__()
        module = factory(inputs, outputs)
        reach: Any = getattr(module, "reach", None)
        if not isinstance(module, nn.Module) or not reach:
            raise TypeError(f"{name}= must make a torch.nn.Module whose `reach` lists the offsets that it reads")
        self.module = module if torch.get_default_dtype() == torch.float32 else module.float()
        self.name, self.reach, self.inputs, self.outputs = name, tuple(reach), inputs, outputs
        self._frozen = {key for key, weights in module.named_parameters() if not weights.requires_grad}

    def forward(self, windows: Tensor) -> Tensor:
        return self.module(windows)

    def frozen_parameters(self) -> set[nn.Parameter]:
        return {weights for key, weights in self.module.named_parameters() if key in self._frozen}

    def train(self, mode: bool = True) -> Self:
        """A wholly frozen layer keeps its running statistics too, and drops nothing out."""
        super().train(mode)
        if mode and (frozen := self.frozen_parameters()):
            for layer in self.module.modules():
                if (own := set(layer.parameters())) and own <= frozen:
                    layer.eval()
        return self

    @torch.no_grad()
    def probe(self, device: torch.device) -> None:
        """Refuse a module of the wrong shape, or one that lets a row of its input change another row's output."""
        shape, generator = (_PROBED_ROWS, len(self.reach), self.inputs), torch.Generator().manual_seed(0)
        windows = torch.randn(shape, generator=generator, dtype=torch.float32).to(device)
        batched = self.eval()(windows)
        if (found := getattr(batched, "shape", None)) != (_PROBED_ROWS, self.outputs):
            found = f"a {type(batched).__name__}" if found is None else tuple(found)
            raise ValueError(f"{self.name} must map {shape} to {(_PROBED_ROWS, self.outputs)}, but gave {found}")
        alone = torch.cat([self(window[None]).reshape(1, -1) for window in windows])
        if not (batched - alone).abs().max() <= 0.01 * batched.abs().max():
            raise ValueError(
                f"{self.name} mixes the rows of its input, which are windows of unrelated steps; it must read "
                "[steps, len(reach), inputs] along the second axis only, so pass batch_first=True to a GRU, an LSTM "
                "or a Transformer"
            )


def trainable(module: nn.Module) -> list[nn.Parameter]:
    """A module's parameters, but for those that the factory of a part froze."""
    frozen = {weights for part in module.modules() if isinstance(part, Part) for weights in part.frozen_parameters()}
    return [weights for weights in module.parameters() if weights not in frozen and weights.numel()]


class Windowed(nn.Sequential):
    """Layers that read the flattened window of steps at the offsets `reach`.

    >>> part = Windowed((-2, -1), nn.Linear(2 * 8, 3))
    >>> part(torch.zeros(5, 2, 8)).shape
    torch.Size([5, 3])
    """

    def __init__(self, reach: Sequence[int], *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.reach = tuple(reach)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1))


class Ball(nn.Module):
    """Shortens vectors to a length of at most `sqrt(size)`."""

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors * vectors.square().mean(-1, keepdim=True).clamp_min(1).rsqrt()


def perceptron(reach: Sequence[int], *hidden: int) -> Factory:
    """Rectified layers of `hidden` units, then a linear one. With none, it is a convolution."""
    return partial(_perceptron, reach, hidden)


def _perceptron(reach: Sequence[int], hidden: Sequence[int], inputs: int, outputs: int) -> Windowed:
    layers: list[nn.Module] = []
    size = len(reach) * inputs
    for units in hidden:
        layers += [nn.Linear(size, units), nn.ReLU(inplace=True)]
        size = units
    return Windowed(reach, *layers, nn.Linear(size, outputs))
