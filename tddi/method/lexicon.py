"""What pretraining keeps of its own tokens, for later contexts to start from or to be matched to."""

import numpy as np
import torch
from torch import Tensor

from tddi.data.arrays import take
from tddi.data.sequences import Sequences
from tddi.method.memory import Memory
from tddi.method.shared import Shared
from tddi.method.token_processor import TokenProcessor
from tddi.method.variant import Update, Variant
from tddi.statistics.bigrams import Bigrams, tallied

_FIXED_STATES_VARIANCE = 0.01
_MEMORY_CHUNK = 65_536
_MOST_KEPT = 8192
# In nats a token. Recipes have 2, and there Center earns its weight; treebanks have 0.5, and there it does not.
_PREDICTABLE = 1.2
# In tokens: what pretraining needs to be worth matching to, and a domain to be matched.
_LEAST_KNOWN, _LEAST_TO_MATCH = 10_000, 2000


def fill_prototypes(prototypes: Tensor, processor: TokenProcessor) -> bool:
    """Turn zeros into the mean embedding of each label, and say whether the labels all but fix the embeddings."""
    token, label, count = processor.counts.pairs.T
    embeddings, weights = take(processor.embedding, token), processor.embedding.new_tensor(count)[:, None]
    prototypes.index_add_(0, torch.as_tensor(label, device=prototypes.device), weights * embeddings)
    prototypes /= weights.new_tensor(np.bincount(label, count, len(prototypes)).clip(min=1))[:, None]
    centres = take(prototypes, label), (weights * embeddings).sum(0) / weights.sum()
    within, overall = (float((weights * (embeddings - centre).square()).sum()) for centre in centres)
    return within < _FIXED_STATES_VARIANCE * overall


def memory_of(shared: Shared, processor: TokenProcessor, rows: Sequences) -> Memory:
    """Center's table of the states of these sequences of the embedding's rows."""
    memory = Memory(shared.settings.width).to(shared.device)
    chunks = np.array_split(np.arange(rows.size), 1 + rows.size // _MEMORY_CHUNK)
    memory.fit(rows.holding(np.concatenate([memory.codes(processor(processor.windows(rows, c))) for c in chunks])))
    return memory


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
