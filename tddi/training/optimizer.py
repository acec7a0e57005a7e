"""Adam in a rotated basis."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _VARIANCE_DECAY, _COVARIANCE_DECAY = 0.8, 0.99, 0.9
_WEIGHT_DECAY = 0.1
_LARGEST_ROTATION = 2048
_COVARIANCE_EVERY = 4
_EARLY_ROTATIONS, _ROTATE_EVERY = (1, 5, 10, 20), 40


class RotatedAdam(torch.optim.Optimizer):
    """Adam, in which a `hidden` matrix decays, and moves in the eigenbasis of `G^T G` for its gradient `G`.

    That undoes the correlation between a layer's inputs. It is the one-sided form of SOAP (Vyas et al., 2024), and in
    the few hundred steps that pretraining has, it gets much further than plain Adam.
    """

    def __init__(self, params: Iterable[Any], lr: float = 1e-3, hidden: bool = False) -> None:
        super().__init__(params, {"lr": lr, "hidden": hidden})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        self._update(parameter, parameter.grad, group["lr"], group["hidden"])
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, rate: float, hidden: bool) -> None:
        state, rotates = self.state[parameter], hidden and parameter.shape[1] <= _LARGEST_ROTATION
        if not state:
            state.update(step=0, mean=torch.zeros_like(parameter), square=torch.zeros_like(parameter))
            if rotates:
                state["basis"] = parameter.new_ones(parameter.shape[1]).diag()
                state["covariance"] = torch.zeros_like(state["basis"])
        state["step"] += 1
        if rotates:
            _track_basis(state, gradient)
            gradient = gradient @ state["basis"]
        state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        state["square"].mul_(_VARIANCE_DECAY).addcmul_(gradient, gradient, value=1 - _VARIANCE_DECAY)
        # The floor goes under the root, which is slow on zeros.
        direction = (state["square"] + 1e-18).rsqrt_().mul_(state["mean"])
        unbias = (1 - _VARIANCE_DECAY ** state["step"]) ** 0.5 / (1 - _MOMENTUM ** state["step"])
        if rotates:
            direction = direction @ state["basis"].T
        if hidden:
            parameter.mul_(1 - rate * _WEIGHT_DECAY)
        parameter.add_(direction, alpha=-rate * unbias)


def _track_basis(state: dict[str, Any], gradient: Tensor) -> None:
    step, covariance = state["step"], state["covariance"]
    if step % _COVARIANCE_EVERY == 1:
        covariance.addmm_(gradient.T, gradient, beta=_COVARIANCE_DECAY)
    if step in _EARLY_ROTATIONS or step % _ROTATE_EVERY == 0:
        # Dead units give repeated zero eigenvalues, on which the solver can fail.
        ridge = torch.linspace(1e-7, 2e-7, len(covariance), dtype=gradient.dtype, device=gradient.device).diag()
        basis = torch.linalg.eigh(covariance / covariance.trace().clamp_min(1e-30) + ridge).eigenvectors
        turn = state["basis"].T @ basis
        state.update(basis=basis, mean=state["mean"] @ turn, square=state["square"] @ turn.square())
