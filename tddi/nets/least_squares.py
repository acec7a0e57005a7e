"""A processor's embedding in closed form, from counts alone."""

import numpy as np
import torch
from torch import Tensor

from tddi.data.counts import Counts
from tddi.nets.windows import take


def least_squares(counts: Counts, prototypes: Tensor) -> Tensor:
    """Each token's mean prototype over its labels; last, for unseen tokens, the mean of the rarest.

    A token whose labels have no prototype starts as an unseen one.
    """
    token, label, count = counts.pairs[counts.pairs[:, 1] < len(prototypes)].T
    totals = np.bincount(token, count, minlength=len(counts.vocabulary) + 1)
    shares = prototypes.new_tensor(count / totals[token])[:, None]
    embedding = prototypes.new_zeros(len(totals), prototypes.shape[1])
    embedding.index_add_(0, torch.as_tensor(token, device=prototypes.device), shares * take(prototypes, label))
    if len(token):
        rarest = np.flatnonzero(totals == totals[token].min())
        embedding[np.flatnonzero(totals == 0)] = take(embedding, rarest).mean(0)
    return embedding
