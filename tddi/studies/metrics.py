"""Figures of merit, as pure functions."""

from collections.abc import Sequence
from typing import Any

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


def forgetting(accuracy: np.ndarray, learned_at: Sequence[int] | None = None) -> float:
    """The mean drop from a domain's best accuracy since it was learned to its final one.

    `accuracy` is `[stages, domains]`, and by default domain `i` is learned at stage `i`. A domain of the last
    stage has had no chance to be forgotten and does not count.

    >>> round(forgetting(np.array([[0.9, 0.1], [0.7, 0.8]])), 3)
    0.2
    """
    drops = [
        accuracy[stage:-1, domain].max() - accuracy[-1, domain]
        for domain, stage in enumerate(range(len(accuracy)) if learned_at is None else learned_at)
        if stage < len(accuracy) - 1
    ]
    return float(np.mean(drops)) if drops else 0.0


def average_accuracy(accuracy: np.ndarray) -> float:
    """The mean over stages of the mean on the domains so far. Here and below, domain `i` is learned at stage `i`."""
    return float(np.mean(np.tril(accuracy).sum(1) / np.arange(1, len(accuracy) + 1)))


def backward_transfer(accuracy: np.ndarray) -> float:
    """The mean gain on a domain from just after it was learned to the end (Lopez-Paz and Ranzato, 2017)."""
    return float((accuracy[-1] - accuracy.diagonal())[:-1].mean())


def forward_transfer(accuracy: np.ndarray, untrained: np.ndarray) -> float:
    """The mean gain on a domain just before it is learned, over its `untrained` accuracy (the same paper)."""
    return float((accuracy.diagonal(1) - untrained[1:]).mean())


def task_score(answers: Sequence[Any], targets: Sequence[Any], regression: bool) -> float:
    """The accuracy, or the mean absolute error. No answer is a wrong class, or as good as the targets' mean.

    >>> task_score([[1, 2], [None]], [[1, 3], [4]], regression=False), task_score([1.0, None], [2, 4], regression=True)
    (0.3333333333333333, 1.0)
    """
    given, wanted = flat(answers), flat(targets)
    if not regression:
        return float(np.mean(given == wanted))
    return float(np.mean(np.abs(np.where(np.equal(given, np.array(None)), wanted.mean(), given) - wanted)))


def flat(targets: Sequence[Any]) -> np.ndarray:
    """The targets of sequences or of their steps, end to end."""
    return np.array(
        [item for row in targets for item in (row if isinstance(row, list | np.ndarray) else [row])], object
    )


def flat_errors(routers: dict[str, dict[str, Any]]) -> dict[str, float]:
    """Each router's figures as metrics, with its name at the end of theirs."""
    return {
        metric if router == "tddi" else f"{metric}_{router}": value
        for router, errors in routers.items()
        for metric, value in errors.items()
        if isinstance(value, float)
    }


def auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The chance that a positive scores above a negative; a tie counts half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten equal ranges of confidence."""
    ranges = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(ranges, confidence - correct)).sum() / len(confidence))
