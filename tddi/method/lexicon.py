"""What pretraining keeps of its own processor, so that a domain without targets can be matched to it."""

import numpy as np
from torch import Tensor

from tddi.data.arrays import take
from tddi.data.sequences import Sequences
from tddi.method.token_processor import TokenProcessor
from tddi.method.variant import Update, Variant
from tddi.statistics.bigrams import Bigrams, tallied

_MOST_KEPT = 8192
# In nats a token. Recipes have 2, and there Center earns its weight; treebanks have 0.5, and there it does not.
_PREDICTABLE = 1.2
# In tokens: what pretraining needs to be worth matching to, and a domain to be matched.
_LEAST_KNOWN, _LEAST_TO_MATCH = 10_000, 2000


def lexicon(processor: TokenProcessor, inputs: Sequences) -> dict[str, Tensor]:
    """The embeddings and label counts of the commonest tokens, and a tally of pairs, named as a context saves them."""
    keys = processor.counts.bounded(_MOST_KEPT).vocabulary
    kept = processor.renamed(keys, keys)
    kept.bigrams = tallied(inputs)
    return {f"processor.{name}": tensor.cpu().clone() for name, tensor in kept.tensors().items()}


def is_predictable(inputs: Sequences) -> bool:
    """Whether order says so much in a router's first data that other domains may gain by being matched to it."""
    return inputs.size >= _LEAST_KNOWN and Bigrams.of(tallied(inputs)).predictability > _PREDICTABLE


def start_from_match(variant: Variant, processor: TokenProcessor, update: Update) -> bool:
    """If a router's new tokens are pretraining's under other names, give `processor` the embeddings that Center knows.

    It says whether they are. A domain of another kind costs one search among the commonest tokens.
    """
    tensors, train, held_out = variant.shared.lexicon.tensors, update.train.inputs, update.held_out.inputs
    if not tensors or update.held_out is update.train or train.size < _LEAST_TO_MATCH:
        return False
    # It imports SciPy, without which routing starts sooner.
    from tddi.statistics import match_fit

    first = variant.restore([], tensors).processor
    new, known = (Bigrams.of(tally) for tally in (tallied(train), first.bigrams))
    core = match_fit.core_matches(new, known, np.random.default_rng(0))[0]
    if core.gains(held_out).mean() <= 0 or not (match := core.completed()).holds(held_out):
        return False
    rows = np.full(len(processor.embedding), len(first.embedding) - 1)
    rows[processor.rows(match.keys)] = first.rows(match.known_keys)
    processor.embedding.data.copy_(take(first.embedding.detach(), rows))
    return True
