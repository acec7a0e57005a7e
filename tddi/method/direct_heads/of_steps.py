"""Direct heads for a target at each token."""

import numpy as np
import torch

from tddi.data.arrays import commonest, distinct, find
from tddi.data.sequences import Sequences
from tddi.method.context import Context, Statistics
from tddi.method.direct_heads.base import DirectHead, Predictor
from tddi.method.unseen_words import UnseenWords
from tddi.statistics.counts import MOST_TOKENS

# The cost of a step grows with the square of the number of labels.
_MOST_LABELS = 128
# In occurrences: what a token's spelling counts beside its own labels, and independence beside pairs of labels.
_SPELLING_STRENGTH, _PAIR_STRENGTH = 0.3, 5.0
_REACH, _STEPS_AT_ONCE = 4, 2**16


class Tagger(DirectHead):
    """A hidden Markov model: `p(y | x)` is proportional to the product of `p(y_t | y_{t-1}) p(y_t | o_t) / p(y_t)`.

    The labels of each token come from the processor's counts. The head's own statistics are the `transitions`, in which
    index 0 is the edge of a sequence. Beliefs travel `_REACH` steps, so all steps are updated at once.
    """

    def add(self, statistics: Statistics, inputs: Sequences, targets: np.ndarray) -> Statistics:
        old = statistics.get("transitions", np.zeros((1, 1), np.int64))
        size = max(len(old), targets.max() + 2)
        if size > _MOST_LABELS or not old.size:
            return {"transitions": old[:0, :0]}
        before = np.append(inputs.holding(targets + 1).around((-1,))[:, 0], targets[inputs.ends - 1] + 1)
        pairs = before * size + np.append(targets + 1, np.zeros(len(inputs), np.int64))
        return {
            "transitions": np.pad(old, (0, size - len(old))) + np.bincount(pairs, minlength=size**2).reshape(size, size)
        }

    def merge(self, statistics: Statistics, other: Statistics, labels: list[int]) -> Statistics:
        old, added = statistics.get("transitions", np.zeros((1, 1), np.int64)), other["transitions"]
        places = np.append(0, np.add(labels, 1))[: len(added)]
        size = max(len(old), places.max(initial=0) + 1)
        if size > _MOST_LABELS or not old.size or not added.size:
            return {"transitions": old[:0, :0]}
        transitions = np.pad(old, (0, size - len(old)))
        transitions[np.ix_(places, places)] += added
        return {"transitions": transitions}

    def predictor(self, context: Context) -> Predictor | None:
        transitions, processor = context.direct_statistics["transitions"], context.processor
        if not transitions.size:
            return None
        shares = (transitions.sum(0) + 1e-3) / transitions.sum()
        # How much likelier each pair of labels is than by chance.
        lifts = (transitions / shares + _PAIR_STRENGTH) / (transitions.sum(1, keepdims=True) + _PAIR_STRENGTH)
        labels, counts = torch.eye(len(shares) - 1, dtype=torch.float32), processor.counts
        own, totals = counts.least_squares(labels).numpy(), np.append(counts.tokens, 0)[:, None]
        spelling = processor.unseen_words and UnseenWords(processor.unseen_words.counts, labels)

        def predict(inputs: Sequences) -> np.ndarray:
            keys, kinds = distinct(inputs.values)
            rows = find(counts.vocabulary, keys)
            guesses = spelling(inputs.spell(keys), keys).numpy() if spelling else own[-1]
            beliefs = own[rows] * totals[rows] + _SPELLING_STRENGTH * (guesses + 1e-3 * shares[1:])
            return _smoothed(beliefs[kinds], lifts, inputs).argmax(1)

        return lambda inputs: np.concatenate([predict(group) for group in inputs.groups(_STEPS_AT_ONCE)])


def _smoothed(beliefs: np.ndarray, lifts: np.ndarray, sequences: Sequences) -> np.ndarray:
    """The forward-backward algorithm, cut off after `_REACH` steps."""
    posterior, filled = beliefs, sequences.lengths > 0
    for shift, matrix, edges in ((1, lifts, sequences.starts[filled]), (-1, lifts.T, sequences.ends[filled] - 1)):
        messages = np.ones_like(beliefs)
        for _ in range(_REACH):
            sent = beliefs * messages
            messages = np.roll(sent / sent.sum(1, keepdims=True), shift, axis=0) @ matrix[1:, 1:]
            messages[edges] = matrix[0, 1:]
        posterior = posterior * messages
    return posterior


class TokenMeans(DirectHead):
    """Each token's mean target, and for an unseen token the mean of all."""

    def add(self, statistics: Statistics, inputs: Sequences, targets: np.ndarray) -> Statistics:
        return self.merge(statistics, {"keys": inputs.values, "counts": np.ones(inputs.size), "sums": targets}, [])

    def merge(self, statistics: Statistics, other: Statistics, labels: list[int]) -> Statistics:
        keys, counts, sums = (
            np.append(statistics.get(name, other[name][:0]), other[name]) for name in ("keys", "counts", "sums")
        )
        keys, kinds = distinct(keys)
        counts, sums = np.bincount(kinds, counts), np.bincount(kinds, sums)
        kept = commonest(counts, MOST_TOKENS)
        return {"keys": keys[kept], "counts": counts[kept], "sums": sums[kept]}

    def predictor(self, context: Context) -> Predictor:
        keys, counts, sums = (context.direct_statistics[name] for name in ("keys", "counts", "sums"))
        means = np.append(sums / counts, sums.sum() / counts.sum())
        return lambda inputs: means[find(keys, inputs.values)]
