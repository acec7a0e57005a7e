"""Adam in a rotated basis."""

import torch
from torch import Tensor, nn

_MOMENTUM, _VARIANCE_DECAY, _COVARIANCE_DECAY = 0.8, 0.99, 0.9
_WEIGHT_DECAY = 0.1
_LARGEST_ROTATION = 2048
_COVARIANCE_EVERY = 4
_EARLY_ROTATIONS, _ROTATE_EVERY = (1, 5, 10, 20), 40


class RotatedAdam:
    """Adam for one parameter. A `hidden` matrix decays, and moves in the eigenbasis of `G^T G` for its gradient `G`.

    That undoes the correlation between a layer's inputs. It is the one-sided form of SOAP, and in the few
    hundred steps that pretraining has, it gets much further than plain Adam. It is no `torch.optim.Optimizer`,
    because making one imports torch's compiler, which takes longer than most training here.
    """

    def __init__(self, parameter: nn.Parameter, rate: float, hidden: bool) -> None:
        self.parameter, self.rate, self.decay, self.steps = parameter, rate, _WEIGHT_DECAY * hidden, 0
        self.mean, self.square = torch.zeros_like(parameter), torch.zeros_like(parameter)
        self.rotates = hidden and parameter.shape[1] <= _LARGEST_ROTATION
        if self.rotates:
            self.basis = torch.eye(parameter.shape[1], device=parameter.device)
            self.covariance = torch.zeros_like(self.basis)

    @torch.no_grad()
    def step(self, share_of_rate: float) -> None:
        """Follow the gradient, and use it up."""
        gradient, self.parameter.grad = self.parameter.grad, None
        if gradient is None:
            return
        self.steps += 1
        if self.rotates:
            self._track_basis(gradient)
            gradient = gradient @ self.basis
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        self.square.mul_(_VARIANCE_DECAY).addcmul_(gradient, gradient, value=1 - _VARIANCE_DECAY)
        # The floor goes under the root, which is slow on zeros.
        direction = torch.add(self.square, 1e-18, out=gradient).rsqrt_().mul_(self.mean)
        unbias = (1 - _VARIANCE_DECAY**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        if self.rotates:
            direction = direction @ self.basis.T
        if self.decay:
            self.parameter.mul_(1 - self.rate * share_of_rate * self.decay)
        self.parameter.add_(direction, alpha=-self.rate * share_of_rate * unbias)

    def _track_basis(self, gradient: Tensor) -> None:
        if self.steps % _COVARIANCE_EVERY == 1:
            self.covariance.addmm_(gradient.T, gradient, beta=_COVARIANCE_DECAY)
        if self.steps in _EARLY_ROTATIONS or self.steps % _ROTATE_EVERY == 0:
            # Dead units give repeated zero eigenvalues, on which the solver can fail.
            ridge = torch.linspace(1e-7, 2e-7, len(self.covariance), device=gradient.device).diag()
            basis = torch.linalg.eigh(self.covariance / self.covariance.trace().clamp_min(1e-30) + ridge).eigenvectors
            turn = self.basis.T @ basis
            self.basis, self.mean, self.square = basis, self.mean @ turn, self.square @ turn.square()
