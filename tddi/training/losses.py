"""Losses over the candidates that one batch holds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tddi.data.arrays import take

_OFFSET_WEIGHT = 0.1
# Matrix kernels are compiled once a shape, so the number of candidates is rounded up to few values.
_CANDIDATE_BLOCK = 64


class _LogPartition(torch.autograd.Function):
    """`logsumexp(queries @ keys.T + bias)` with one `[queries, keys]` buffer, where autograd needs five."""

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
        logits = functional.linear(queries, keys, bias)
        highest = logits.amax(1).float()
        probabilities = torch.softmax(logits, 1, out=logits)
        context.save_for_backward(queries.to(logits.dtype), keys.to(logits.dtype), probabilities)
        return highest - probabilities.amax(1).float().log()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, probabilities = context.saved_tensors
        weights = gradients[0][:, None].to(queries.dtype)
        for_queries, for_keys, for_bias = context.needs_input_grad
        return (
            weights * (probabilities @ keys) if for_queries else None,
            probabilities.T @ (weights * queries) if for_keys else None,
            (weights.T @ probabilities)[0] if for_bias else None,
        )


def cross_entropy(queries: Tensor, keys: Tensor, bias: Tensor, answers: np.ndarray) -> tuple[Tensor, Tensor]:
    """The mean cross-entropy of the logits `queries @ keys.T + bias`, and each row's log-partition."""
    padding = -len(keys) % _CANDIDATE_BLOCK
    padded = functional.pad(keys, (0, 0, 0, padding)), functional.pad(bias, (0, padding), value=-torch.inf)
    partition = _LogPartition.apply(queries, *padded)
    logits = (queries * take(keys, answers)).sum(1) + take(bias, answers)
    return (partition - logits).mean(), partition


def sampled_cross_entropy(
    features: Tensor, weight: Tensor, bias: Tensor, labels: np.ndarray, shares: np.ndarray
) -> Tensor:
    """Cross-entropy among the batch's own labels, each weighted by one over its chance of being there.

    `shares` is each label's share of the whole data.
    """
    present, answers = np.unique(labels, return_inverse=True)
    inclusion = 1 - (1 - shares[present]) ** len(labels)
    corrected = take(bias, present) - bias.new_tensor(np.log(inclusion))
    return cross_entropy(features, take(weight, present), corrected, answers)[0]


def contrastive(prediction: Tensor, states: Tensor, kinds: np.ndarray) -> Tensor:
    """Pick each true state among the batch's, and pull Center's offset to the log-partition.

    The batch is a sample of the marginal, so `log_ratio` comes to estimate `-log p(o | past) / p(o)`.
    Steps of one kind have the same state and count as one candidate.
    """
    _, first, answers, counts = np.unique(kinds, return_index=True, return_inverse=True, return_counts=True)
    candidates = take(states, first).float() / states.shape[1] ** 0.5
    marginal = candidates.new_tensor(np.log(counts / len(kinds)))
    loss, partition = cross_entropy(prediction[:, :-1], candidates, marginal, answers)
    return loss + _OFFSET_WEIGHT * functional.smooth_l1_loss(prediction[:, -1].float(), partition)
