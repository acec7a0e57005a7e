"""Adapt ids and text: read each new token as a known one, so that a known domain's embedding and head answer.

A context's `input_map` holds the tally `bigrams` of its inputs, the `keys` that are read as the tokens `known`, and
what the networks `expected` in their places.
"""

from collections import ChainMap, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from tddi.adaptation.request import AdaptationError, Request
from tddi.adaptation.tokens.borrowing import Borrowing
from tddi.adaptation.tokens.expectations import expected, rematched
from tddi.adaptation.tokens.search import Finding, search, unchanged, unsettled
from tddi.adaptation.tokens.sources import Source, sources_of
from tddi.data.arrays import find
from tddi.data.sequences import Sequences
from tddi.method import prediction
from tddi.method.context import Context, Statistics, group_of
from tddi.method.guesses import HEADLESS, blank_processor
from tddi.method.terms.top_down import TopDown
from tddi.method.token_processor import TokenProcessor
from tddi.statistics.bigrams import Bigrams, tallied
from tddi.statistics.match_fit import ENOUGH, Match, mean_and_error

# In standard errors: how far a small update may fall short before its map is in doubt.
_DOUBT = 3.0
# What was guessed under an old map is dropped once the map has changed for this share of the data.
_STALE_SHARE = 0.1
_ROUNDS = 2
_ENOUGH_TO_SEARCH = 1000
# A direct head that copies the network is behind it, until targets show otherwise.
_SLIGHTLY_WORSE = 1e-6


def adapted(request: Request) -> Context:
    """A context that answers with a source's head, or an `AdaptationError`."""
    sources, borrowing = sources_of(request), Borrowing(request)
    before = request.old.input_map["bigrams"] if request.old else None
    continued = _continued(request, sources)
    finding = continued or search(
        request.name,
        sources,
        tallied(borrowing.train.inputs, before),
        request.inputs,
        borrowing.checked,
        partial(_earlier, request.old),
        request.rng,
    )
    agrees = request.old is not None and _agrees(request.old, finding)
    sums = group_of(request.old.input_map, "expected") if request.old and agrees else {}
    unread = request.inputs
    if finding.renumbers and not continued:
        finding, sums = _refined(request, finding, borrowing.train.inputs, sums, _ROUNDS)
        unread = borrowing.held_out.inputs
    # Trials need a map that has not seen the held-out rows, and answers the best one.
    context, tally = borrowing.context(_processor(finding)), tallied(request.inputs, before)
    context.input_map = {"bigrams": tally}
    if finding.renumbers:
        finding = replace(finding, match=finding.match.on(Bigrams.of(tally)))
        finding, sums = _refined(request, finding, unread, sums, rounds=1)
        context.input_map |= dict(zip(("keys", "known"), _read_as(finding), strict=True))
        context.input_map |= {f"expected.{name}": array for name, array in sums.items()}
    source = finding.source.context
    context.processor, context.head, context.labels = _processor(finding), source.head, source.labels
    context.target_scale = source.target_scale
    _give_direct_head(request, context, finding, request.old.direct_statistics if request.old and agrees else {})
    context.adaptation = {
        "like": finding.source.like,
        "had_targets": False,
        "family": "renumbering" if finding.renumbers else "none",
        "map": _described(finding),
        "unsettled": unsettled(finding),
    }
    return context


def headless(request: Request) -> Context:
    """A context that routes by its own counts alone: Center judges no token that a processor has never seen."""
    top_down = request.variant.shared.term(TopDown.name)
    if getattr(top_down, "judges_unseen", False):
        raise AdaptationError(
            f"{request.name!r} cannot be routed without targets: the {request.variant.name} preset routes by Center "
            "alone, and no renumbering lets Center read these tokens"
        )
    context = Borrowing(request).context(blank_processor(request.variant.shared))
    context.input_map = {"bigrams": tallied(request.inputs, request.old.input_map["bigrams"] if request.old else None)}
    context.direct_statistics = {}
    context.adaptation = dict(HEADLESS)
    return context


def _continued(request: Request, sources: list[Source]) -> Finding | None:
    """The old map, if the new inputs bear it out. Each time that the data has doubled, the search starts afresh."""
    old, inputs = request.old, request.inputs
    if old is None or old.adaptation is None:
        return None
    source = next((source for source in sources if source.like == old.adaptation["like"]), None)
    doubled = (old.steps + inputs.size).bit_length() > old.steps.bit_length()
    if source is None or (doubled and inputs.size >= _ENOUGH_TO_SEARCH):
        return None
    match = _earlier(old, source, Bigrams.of(old.input_map["bigrams"]))
    if match is None:
        finding = unchanged(source, inputs, tallied(inputs), _DOUBT)
        return finding if finding.holds else None
    gain, error = mean_and_error(match.gains(inputs))
    holds = gain + _DOUBT * error >= ENOUGH * source.bigrams.predictability
    return Finding(source, match, True, gain, holds) if holds else None


def _earlier(old: Context | None, source: Source, new: Bigrams) -> Match | None:
    if old is None or old.adaptation is None or old.adaptation["like"] != source.like or "keys" not in old.input_map:
        return None
    return Match.of_keys(new, source.bigrams, old.input_map["keys"], old.input_map["known"])


def _read_as(finding: Finding) -> tuple[np.ndarray, np.ndarray]:
    """Sorted new keys, and the known key of each. If most tokens keep their names, so do those not yet seen."""
    match, vocabulary = finding.match, finding.source.context.processor.counts.vocabulary
    keys, known = match.keys, match.known_keys
    if match.keeps_names:
        rest = np.setdiff1d(vocabulary, np.append(keys, known))
        keys, known = np.append(keys, rest), np.append(known, rest)
    order = np.argsort(keys)
    return keys[order], known[order]


def _processor(finding: Finding) -> TokenProcessor:
    known = finding.source.context.processor
    if not finding.renumbers:
        return known
    processor = known.renamed(*_read_as(finding))
    if not finding.match.keeps_names:
        # Spelling no longer says what an unseen word is like.
        processor.unseen_words = None
    return processor


def _give_direct_head(request: Request, context: Context, finding: Finding, kept: Statistics) -> None:
    """The source's own or, since its features read the tokens' names, one that is fitted to the source's answers."""
    shared, head, source = request.variant.shared, request.variant.direct_head, finding.source.context
    if head is None:
        return
    if source.direct_statistics and not finding.renumbers:
        context.direct_statistics, context.head_errors = source.direct_statistics, source.head_errors
        return
    inputs = request.inputs
    mapped = _translated(inputs, context) if finding.renumbers else inputs
    # A context keeps no words, so a renumbered text cannot be spelled as its source's direct head would need it.
    spells = shared.schema.spelled and shared.schema.per_sequence
    direct = bool(source.direct_statistics) and source.prefers_direct_head and not spells
    guesses = (
        prediction.answers(shared, source, mapped) if direct else prediction.network_answers(shared, context, inputs)
    )
    context.direct_statistics = head.add(kept, inputs, guesses)
    context.head_errors = source.head_errors if direct else np.array([0.0, _SLIGHTLY_WORSE])


def _translated(inputs: Sequences, context: Context) -> Sequences:
    """In the source's tokens. An unmatched token gets a key that the source lacks."""
    places = find(context.input_map["keys"], inputs.values)
    values = np.where(
        places < len(context.input_map["keys"]), context.input_map["known"].take(places, mode="clip"), ~inputs.values
    )
    words = inputs.words and ChainMap(dict(inputs.words), defaultdict(str))
    return replace(inputs, values=values, words=words)


def _agrees(old: Context, finding: Finding) -> bool:
    """Whether the old context read nearly all the data as the finding does, so that what it guessed still holds."""
    if old.adaptation is None or old.adaptation["like"] != finding.source.like:
        return False
    match = finding.match
    earlier = _earlier(old, finding.source, match.new)
    if earlier is None or not finding.renumbers:
        return earlier is None and not finding.renumbers
    changed = (earlier.found != match.found) & (earlier.found != match.known.other)
    return match.share(np.flatnonzero(changed)) < _STALE_SHARE


def _refined(
    request: Request, finding: Finding, inputs: Sequences, earlier: Statistics, rounds: int
) -> tuple[Finding, Statistics]:
    """After the networks have had their say on these inputs; and `earlier` with what they expected."""
    shared = request.variant.shared
    for _ in range(rounds):
        sums = expected(shared, _processor(finding), inputs, earlier)
        finding = replace(finding, match=rematched(shared, finding.source.context, finding.match, sums))
    return finding, sums


def _described(finding: Finding) -> str:
    match, title = finding.match, finding.source.title
    if not finding.renumbers:
        return f"The tokens are read as they are, as those of {title}."
    moved = match.matched[match.keys != match.known_keys]
    return (
        f"{len(match.matched):,} tokens, {match.share(match.matched):.1%} of the data, are matched one to one to those "
        f"of {title}, {len(moved):,} of them to another name. On held-out data their order is then "
        f"{finding.share:.0%} as predictable as it is there."
    )
