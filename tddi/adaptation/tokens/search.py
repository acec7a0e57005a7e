"""Choose a source and a map of the new tokens by held-out data, or say why none will do."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tddi.adaptation.request import AdaptationError
from tddi.adaptation.tokens.sources import Source
from tddi.data.sequences import Sequences
from tddi.statistics import matching
from tddi.statistics.bigrams import Bigrams, tallied
from tddi.statistics.match_fit import ENOUGH, LEAST_PREDICTABILITY, Match, core_matches, mean_and_error

# Tokens that keep their names were not fitted, and need less: these shares of a source's own coverage and
# predictability. English genres passed both against one another.
_COVERAGE, _ENOUGH_UNCHANGED = 0.8, 0.1
# Shares of predictability: what a renumbering must gain over none, and pretraining over a context; and a tie.
_MARGIN, _TIE = 0.1, 0.03
_MOST_SEARCHED, _MOST_COMPLETED = 8, 2
_RANKS = 50
_MOST_IN_DOUBT = 0.1


@dataclass(frozen=True, eq=False)
class Finding:
    """A source, and a match to its tokens.

    Attributes:
        renumbers: False where each token is read as it is.
        gain: The held-out `Match.gains` in nats a token, or the log-lift where nothing is renumbered.
        ambiguity: The share of the data on which another map, which fits as well, differs.
    """

    source: Source
    match: Match
    renumbers: bool
    gain: float
    holds: bool
    ambiguity: float = 0.0

    @property
    def share(self) -> float:
        """`gain` as a share of what the source's own data has."""
        return self.gain / max(self.source.bigrams.predictability, LEAST_PREDICTABILITY)

    @property
    def merit(self) -> float:
        """A context's head has had targets of its own, so pretraining must be clearly better."""
        return self.gain - (self.source.name is None) * _MARGIN * abs(self.gain)


def search(
    name: str,
    sources: list[Source],
    tally: np.ndarray,
    inputs: Sequences,
    held_out: Sequences | None,
    earlier: Callable[[Source, Bigrams], Match | None],
    rng: np.random.Generator,
) -> Finding:
    """The best finding that holds.

    Args:
        tally: The pairs to fit to, which lack those of `held_out`.
        inputs: All the new sequences. `held_out` is some of them, or None if they are too few.
        earlier: Gives the map that the context had to a source, if any.
    """
    new, own = Bigrams.of(tally), tallied(inputs)
    by_coverage = sorted(sources, key=lambda source: -source.coverage(own))
    plain = [unchanged(source, inputs, own) for source in by_coverage[:_MOST_SEARCHED]]
    best_plain = max(plain, key=lambda finding: (finding.holds, finding.merit))
    if held_out is None:
        if best_plain.holds:
            return best_plain
        raise AdaptationError(
            f"cannot adapt {name!r}: {_as_they_are(best_plain, own)}, and {inputs.size:,} tokens in "
            f"{len(inputs):,} sequences are too few to fit a renumbering and check it; give more data"
        )
    if best_plain.holds:
        sources = [best_plain.source]
    starts = [(source, core_matches(new, source.bigrams, rng)) for source in _nearest(sources, new)]
    starts.sort(key=lambda start: -start[1][0].gains(held_out).mean() * (1 - _MARGIN * (start[0].name is None)))
    findings = []
    for source, cores in starts[:_MOST_COMPLETED]:
        maps = [cores[0], earlier(source, new), best_plain.match.on(new) if best_plain.holds else None]
        tried = (_checked(source, match.completed(), held_out) for match in maps if match is not None)
        findings.append(replace(max(tried, key=lambda finding: finding.gain), ambiguity=_ambiguity(cores)))
    best = max(findings, key=lambda finding: (finding.holds, finding.merit))
    if best_plain.holds and not (best.holds and _beats(best, best_plain, held_out)):
        return best_plain
    if not best.holds:
        raise AdaptationError(f"cannot adapt {name!r}: {_cause(best, held_out)}; {_as_they_are(best_plain, own)}")
    return best


def unchanged(source: Source, inputs: Sequences, tally: np.ndarray, doubt: float = 0) -> Finding:
    """Each token as it is. `tally` is that of `inputs`, which may fall short by `doubt` standard errors."""
    new, usual = Bigrams.of(tally), source.bigrams.predictability
    match = Match.of_keys(new, source.bigrams, new.keys, new.keys)
    mean, error = mean_and_error(match.log_lifts(inputs))
    ordered = mean + doubt * error >= min(_ENOUGH_UNCHANGED * usual, usual - LEAST_PREDICTABILITY)
    covered = source.coverage(tally) + doubt / 2 / inputs.size**0.5 >= _COVERAGE
    return Finding(source, match, False, mean, ordered and covered)


def unsettled(finding: Finding) -> str | None:
    """Where the data leaves the map open, a sentence that says so."""
    if not finding.renumbers:
        return None
    if finding.ambiguity > _MOST_IN_DOUBT:
        return (
            f"Another map that fits as well differs on {finding.ambiguity:.0%} of the data, "
            "so the order of the tokens cannot settle it; a few targets would."
        )
    match = finding.match
    scores = matching.scores(match.new, match.known, match.found)
    # Two tokens that can trade places at no cost cannot be told apart.
    own = scores[np.arange(len(scores)), match.found]
    trades = scores[:, match.found] - own[:, None]
    trades = np.where(np.eye(len(own), dtype=bool) | (match.found == match.known.other), -np.inf, trades + trades.T)
    doubtful = np.union1d(np.flatnonzero(trades.max(1) > -3), np.flatnonzero(match.new.counts[:-2] < 3))
    if (share := match.share(doubtful)) <= _MOST_IN_DOUBT:
        return None
    return f"{len(doubtful):,} tokens, {share:.0%} of the data, are too rare or too alike for their matches to be sure."


def _nearest(sources: list[Source], new: Bigrams) -> list[Source]:
    """Those whose commonest tokens have the most similar shares, which no renumbering changes; and pretraining."""

    def curve(counts: np.ndarray) -> np.ndarray:
        return np.sqrt(np.pad(np.sort(counts)[::-1], (0, _RANKS))[:_RANKS] / counts.sum())

    def distance(source: Source) -> float:
        return float(np.linalg.norm(curve(source.context.processor.counts.tokens) - curve(new.counts[:-1])))

    return sorted(sources, key=lambda source: -1 if source.name is None else distance(source))[:_MOST_SEARCHED]


def _checked(source: Source, match: Match, held_out: Sequences) -> Finding:
    return Finding(source, match, True, float(match.gains(held_out).mean()), match.holds(held_out))


def _beats(renumbered: Finding, plain: Finding, held_out: Sequences) -> bool:
    match = renumbered.match
    mean, error = mean_and_error(match.gains(held_out) - plain.match.on(match.new).gains(held_out))
    return mean > max(3 * error, _TIE * match.known.predictability)


def _ambiguity(cores: list[Match]) -> float:
    best = cores[0]
    ties = (match for match in cores if match.fit >= best.fit - _TIE * abs(best.fit))
    return max(best.share(np.flatnonzero(match.found != best.found)) for match in ties)


def _cause(best: Finding, held_out: Sequences) -> str:
    usual, title = best.source.bigrams.predictability, best.source.title
    if usual <= LEAST_PREDICTABILITY:
        return f"the order of the tokens of {title} says too little to match by ({usual:.2f} nats a token)"
    match = best.match
    error, particular = mean_and_error(match.gains(held_out))[1], match.particular_gain(held_out)
    figures = (
        f"Under the best renumbering, to {title}, order saves {best.gain:.2f} ± {error:.2f} nats a token on "
        f"{held_out.size:,} held-out tokens, against {usual:.2f} there, and {ENOUGH * usual:.2f} are needed"
    )
    if best.gain <= 2 * error:
        return f"the tokens follow no known order, as in noise, shuffled words or another language. {figures}"
    if best.gain + error < ENOUGH * usual:
        return f"the data is of another kind, such as another language, or too little. {figures}"
    if particular >= match.needed_particular_gain:
        return f"the data is too little to be sure. {figures}"
    return (
        f"only the commonest tokens fit, as in another language. {figures}; but among the other tokens it surely saves "
        f"{particular:.3f}, and {match.needed_particular_gain:.3f} are needed"
    )


def _as_they_are(plain: Finding, tally: np.ndarray) -> str:
    return (
        f"as they are, {plain.source.title} knows {min(plain.source.coverage(tally), 1):.0%} as many of the tokens as "
        f"of its own, and their order saves {plain.gain:.2f} nats a token against "
        f"{plain.source.bigrams.predictability:.2f}"
    )
