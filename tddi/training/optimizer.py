"""Adam in a rotated basis."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _VARIANCE_DECAY, _COVARIANCE_DECAY = 0.8, 0.99, 0.9
_COVARIANCE_EVERY = 4
_EARLY_ROTATIONS, _ROTATE_EVERY = (1, 5, 10, 20), 40


class RotatedAdam(torch.optim.Optimizer):
    """AdamW that, in groups with `rotate`, works in the eigenbasis of `G^T G` for a matrix's gradient `G`.

    That undoes the correlation between a layer's inputs. It is the one-sided form of SOAP, and in the few
    hundred steps that pretraining has, it gets much further than plain Adam.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 1e-3, "weight_decay": 0.0, "rotate": False})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        self._update(parameter, parameter.grad, group)
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        if not state:
            state.update(step=0, mean=torch.zeros_like(parameter), square=torch.zeros_like(parameter))
        state["step"] += 1
        if group["rotate"]:
            _track_basis(state, gradient)
            gradient = gradient @ state["basis"]
        state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        state["square"].mul_(_VARIANCE_DECAY).addcmul_(gradient, gradient, value=1 - _VARIANCE_DECAY)
        # The floor goes under the root, which is slow on zeros.
        direction = state["square"].add(1e-18).rsqrt_().mul_(state["mean"])
        unbias = (1 - _VARIANCE_DECAY ** state["step"]) ** 0.5 / (1 - _MOMENTUM ** state["step"])
        if group["rotate"]:
            direction = direction @ state["basis"].T
        if group["weight_decay"]:
            parameter.mul_(1 - group["lr"] * group["weight_decay"])
        parameter.add_(direction, alpha=-group["lr"] * unbias)


def _track_basis(state: dict[str, Any], gradient: Tensor) -> None:
    step = state["step"]
    if step == 1:
        state["basis"] = torch.eye(gradient.shape[1], device=gradient.device)
        state["covariance"] = torch.zeros_like(state["basis"])
    if step % _COVARIANCE_EVERY == 1:
        state["covariance"].addmm_(gradient.T, gradient, beta=_COVARIANCE_DECAY)
    if step in _EARLY_ROTATIONS or step % _ROTATE_EVERY == 0:
        covariance = state["covariance"]
        # Dead units give repeated zero eigenvalues, on which the solver can fail.
        ridge = torch.linspace(1e-7, 2e-7, len(covariance), device=gradient.device).diag()
        basis = torch.linalg.eigh(covariance / covariance.trace().clamp_min(1e-30) + ridge).eigenvectors
        turn = state["basis"].T @ basis
        state.update(basis=basis, mean=state["mean"] @ turn, square=state["square"] @ turn.square())
