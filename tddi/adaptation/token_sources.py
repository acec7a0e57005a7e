"""The known domains that new tokens can be matched to: contexts that had targets, and pretraining."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tddi.adaptation.request import AdaptationError, Request
from tddi.data.arrays import find
from tddi.method.context import Context
from tddi.method.terms.bottom_up import NGrams
from tddi.method.variant import Variant
from tddi.statistics.bigrams import Bigrams
from tddi.statistics.counts import Counts
from tddi.statistics.matching import MOST_TOKENS
from tddi.statistics.ngrams import IDS, START


@dataclass(frozen=True, eq=False)
class Source:
    """A context whose head can answer, and a tally of the pairs of its tokens. Pretraining's has no name."""

    name: str | None
    context: Context
    tally: np.ndarray

    @cached_property
    def bigrams(self) -> Bigrams:
        return Bigrams.of(self.tally, MOST_TOKENS)

    @property
    def like(self) -> list[str]:
        return [] if self.name is None else [self.name]

    @property
    def title(self) -> str:
        return "pretraining" if self.name is None else repr(self.name)

    def coverage(self, tally: np.ndarray) -> float:
        """The share of some data whose tokens it knows, over the share that it would know of more of its own."""
        counts = self.context.processor.counts
        seen = find(counts.vocabulary, tally[:, 1]) < len(counts.vocabulary)
        return float(np.average(seen, weights=tally[:, 2]) / max(1 - np.sum(counts.tokens == 1) / counts.total, 0.1))


def sources_of(request: Request) -> list[Source]:
    """The contexts of `request.sources` that can serve, and last pretraining."""
    pretraining = _pretraining(request.variant)
    tallies = {name: _tally(context, pretraining) for name, context in request.sources.items()}
    sources = [Source(name, request.sources[name], tally) for name, tally in tallies.items() if tally is not None]
    if pretraining is not None and not request.named:
        sources.append(pretraining)
    if not sources:
        cause = (
            "the model was saved before it kept the pairs of tokens that adapting needs; train it again"
            if pretraining is None
            else f"the model keeps no pairs of the tokens of {', '.join(map(repr, request.sources))}"
        )
        raise AdaptationError(f"cannot adapt {request.name!r}: {cause}")
    return sources


def _pretraining(variant: Variant) -> Source | None:
    if not variant.shared.lexicon.tensors:
        return None
    context = variant.restore([], variant.shared.lexicon.tensors)
    context.target_scale = np.array(variant.schema.target_scale)
    context.freeze(variant.shared.device)
    return Source(None, context, context.processor.bigrams)


def _tally(context: Context, pretraining: Source | None) -> np.ndarray | None:
    if not context.has_head:
        return None
    if context.processor.bigrams is not None:
        return context.processor.bigrams
    if (own := context.statistics.get(NGrams.name, {}).get(IDS.name)) is not None:
        return own
    return None if pretraining is None else _through_labels(pretraining, context.processor.counts)


def _through_labels(pretraining: Source, counts: Counts) -> np.ndarray | None:
    """A cloze context counts no pairs. It borrows pretraining's: its tokens stand in for those of the same labels."""
    (keys, labels), (own_keys, own_labels) = _namers(pretraining.context.processor.counts), _namers(counts)
    shared, places, own_places = np.intersect1d(labels, own_labels, return_indices=True)
    if len(shared) < 2:
        return None
    order = np.argsort(keys[places])
    known, own = np.append(START, keys[places][order]), np.append(START, own_keys[own_places][order])
    order = np.argsort(known)
    found = find(known[order], pretraining.tally[:, :2])
    # Tokens that the context lacks keep apart under other keys, so that they can still be told from the rest.
    renamed = np.where(found < len(known), own[order].take(found, mode="clip"), ~pretraining.tally[:, :2])
    return np.column_stack([renamed, pretraining.tally[:, 2]])


def _namers(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Tokens and labels, one to one, that mostly come together."""
    token, label, count = counts.pairs.T
    mutual = 2 * count > np.maximum(counts.tokens[token], np.bincount(label, count)[label])
    return counts.vocabulary[token[mutual]], label[mutual]
