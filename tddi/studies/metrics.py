"""Figures of merit, as pure functions."""

import numpy as np

from tddi.data.sequences import Sequences

CURVE_TOKENS = 16


def choices_by_tokens_seen(costs: np.ndarray, sequences: Sequences) -> np.ndarray:
    """The cheapest column of `costs` (`[steps, contexts]`) after 1 to `CURVE_TOKENS` tokens, then after all.

    Returns `[CURVE_TOKENS + 1, sequences]`. A sequence that has ended keeps its last choice.
    """
    running = np.concatenate([np.zeros((1, costs.shape[1])), np.cumsum(costs, axis=0, dtype=np.float64)])
    seen = [np.minimum(sequences.lengths, tokens) for tokens in range(1, CURVE_TOKENS + 1)]
    before = running[sequences.starts]
    return np.stack([(running[sequences.starts + n] - before).argmin(1) for n in (*seen, sequences.lengths)])


def forgetting(accuracy: np.ndarray) -> float:
    """The mean drop from a domain's best accuracy since it was learned to its final one.

    `accuracy[stage, domain]` is measured after learning domain `stage`. The last domain has had no
    chance to be forgotten and does not count.

    >>> round(forgetting(np.array([[0.9, 0.1], [0.7, 0.8]])), 3)
    0.2
    """
    drops = [accuracy[domain:-1, domain].max() - accuracy[-1, domain] for domain in range(len(accuracy) - 1)]
    return float(np.mean(drops))
