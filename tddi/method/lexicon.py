"""What pretraining keeps of its own processor, so that a domain without targets can be matched to it."""

from torch import Tensor

from tddi.data.sequences import Sequences
from tddi.method.token_processor import TokenProcessor
from tddi.statistics.bigrams import tallied

_MOST_TOKENS = 8192


def lexicon(processor: TokenProcessor, inputs: Sequences) -> dict[str, Tensor]:
    """The embeddings and label counts of the commonest tokens, and a tally of pairs, named as a context saves them."""
    keys = processor.counts.bounded(_MOST_TOKENS).vocabulary
    kept = processor.renamed(keys, keys)
    kept.bigrams = tallied(inputs)
    return {f"processor.{name}": tensor.cpu().clone() for name, tensor in kept.tensors().items()}
