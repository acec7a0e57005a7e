"""The known domains that new tokens can be matched to: contexts that had targets, and pretraining."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tddi.adaptation.request import AdaptationError, Request
from tddi.data.arrays import find, take
from tddi.method.context import Context
from tddi.method.terms.bottom_up import NGrams
from tddi.method.token_processor import TokenProcessor
from tddi.method.variant import Variant
from tddi.statistics.bigrams import Bigrams
from tddi.statistics.counts import Counts
from tddi.statistics.ngrams import IDS, START

_BORROWED = -(2**61)


@dataclass(frozen=True, eq=False)
class Source:
    """A context whose head can answer, and a tally of the pairs of its tokens. Pretraining's has no name."""

    name: str | None
    context: Context
    tally: np.ndarray

    @cached_property
    def bigrams(self) -> Bigrams:
        return Bigrams.of(self.tally)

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
    found = (_source(request.variant, name, context, pretraining) for name, context in request.sources.items())
    sources = [source for source in found if source is not None]
    if pretraining is not None and not request.named:
        sources.append(pretraining)
    if not sources:
        cause = (
            "the model lacks the pairs of tokens that adapting needs, since it was saved by an earlier release or "
            "its first domain was forgotten; train it again"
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


def _source(variant: Variant, name: str, context: Context, pretraining: Source | None) -> Source | None:
    if not context.has_head:
        return None
    for tally in (context.processor.bigrams, context.statistics.get(NGrams.name, {}).get(IDS.name)):
        if tally is not None:
            return Source(name, context, tally)
    return _through_labels(name, context, pretraining) if pretraining and not variant.schema.spelled else None


def _through_labels(name: str, context: Context, pretraining: Source) -> Source | None:
    """A cloze context counts no pairs. It borrows pretraining's: its tokens stand in for those of the same labels."""
    first, own = pretraining.context.processor, context.processor
    (keys, labels), (own_keys, own_labels) = _namers(first.counts), _namers(own.counts)
    shared, places, own_places = np.intersect1d(labels, own_labels, return_indices=True)
    if len(shared) < 2:
        return None
    known, renamed = np.append(START, keys[places]), np.append(START, own_keys[own_places])
    order, pairs = np.argsort(known), pretraining.tally[:, :2]
    found = find(known[order], pairs)
    # The tokens that it lacks come along under keys that no input has, so that new tokens can be matched to them too.
    pairs = np.where(found < len(known), renamed[order].take(found, mode="clip"), pairs ^ _BORROWED)
    lacking = np.setdiff1d(np.arange(len(keys)), places)
    if first.pointwise and len(lacking):
        added = keys[lacking] ^ _BORROWED
        counts = own.counts + Counts.tally(added, labels[lacking], np.full(len(added), 2))
        embedding = take(own.embedding, own.rows(np.append(counts.vocabulary, START)))
        embedding[find(counts.vocabulary, added)] = take(first.embedding, first.rows(keys[lacking]))
        context = replace(context, processor=TokenProcessor(counts, embedding, own.network).requires_grad_(False))
    return Source(name, context, np.column_stack([pairs, pretraining.tally[:, 2]]))


def _namers(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Tokens and labels, one to one, that mostly come together."""
    token, label, count = counts.pairs.T
    mutual = 2 * count > np.maximum(counts.tokens[token], np.bincount(label, count)[label])
    return counts.vocabulary[token[mutual]], label[mutual]
