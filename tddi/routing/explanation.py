"""Why a sequence went to its context and not to the runner-up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.discrepancy import Discrepancy
from tddi.routing.result import Routing

Embed = Callable[[list[list[str]]], np.ndarray] | None

# A sequence is scored again for each stretch that is hidden, so the cost stays linear in its length.
_STRETCHES_OF_TOKENS, _STRETCHES_OF_FRAMES = 32, 8
_VALUES_AT_ONCE = 2**13


@dataclass(frozen=True, eq=False)
class Explanation:
    """The contest between a sequence's two best contexts. Figures are in log-odds, and positive for the winner.

    Attributes:
        domain, probability, unknown: As in the `Routing`.
        runner_up, runner_up_probability: The second best context. A model of one context has None and 0.
        terms: What each term adds to the winner's `lead`. A `prior` or a `correction` is listed if it counted.
        steps: For each token or frame, how much it speaks for the winner.
        tokens: The words or ids at those steps, or None for vectors.
    """

    domain: str
    probability: float
    unknown: bool
    runner_up: str | None
    runner_up_probability: float
    terms: dict[str, float]
    steps: np.ndarray
    tokens: list[Any] | None

    @property
    def lead(self) -> float:
        """The logarithm of the winner's probability over the runner-up's."""
        return sum(self.terms.values())

    @property
    def shares(self) -> dict[str, float]:
        """Each term's part of all the evidence, for and against. Their absolute values add up to 1."""
        total = sum(map(abs, self.terms.values())) or 1
        return {name: value / total for name, value in self.terms.items()}

    def deciding(self, count: int = 5) -> list[tuple[Any, float]]:
        """The tokens, or the numbers of the frames, that speak most for the winner, with how much."""
        return self._strongest(self.steps, count)

    def against(self, count: int = 5) -> list[tuple[Any, float]]:
        """The same for the runner-up."""
        return self._strongest(-self.steps, count)

    def __str__(self) -> str:
        headline = f"{self.domain!r} ({self.probability:.1%}{', but unknown' * self.unknown})"
        if self.runner_up is None:
            return f"{headline} is the only context"
        lines = {
            "terms": [f"{name} {share:+.0%}" for name, share in self.shares.items()],
            "for": [f"{token!r} {value:.1f}" for token, value in self.deciding()],
            "against": [f"{token!r} {value:.1f}" for token, value in self.against()],
        }
        details = "".join(f"\n  {name}: {', '.join(parts)}" for name, parts in lines.items() if parts)
        return f"{headline} beats {self.runner_up!r} ({self.runner_up_probability:.1%}){details}"

    def _strongest(self, values: np.ndarray, count: int) -> list[tuple[Any, float]]:
        totals: dict[Any, float] = {}
        for token, value in zip(self.tokens or range(len(values)), values.tolist(), strict=True):
            totals[token] = totals.get(token, 0) + value
        return sorted(((token, value) for token, value in totals.items() if value > 0), key=lambda own: -own[1])[:count]


def explained(discrepancy: Discrepancy, sequences: Sequences, routing: Routing, embed: Embed) -> list[Explanation]:
    """`routing` is the exact one of these sequences. `embed` gives the sentence embeddings of lists of words."""
    sequences, ranked = discrepancy.filled(sequences), routing.ranked(2)
    pairs, rows = ranked[:, [0, -1]], np.arange(len(sequences))
    probabilities, unknown = np.take_along_axis(routing.probabilities, pairs, axis=1), routing.unknown
    # A context whose prior is 0 is no rival.
    contested = (pairs[:, 0] != pairs[:, 1]) & (True if routing.priors is None else routing.priors[pairs[:, 1]] > 0)
    pairs[~contested, 1] = pairs[~contested, 0]
    explanations = []
    edges = np.flatnonzero(np.diff(sequences.starts * sequences.values[:1].size // _VALUES_AT_ONCE)) + 1
    for some in np.split(rows, edges):
        contest = _Contest(discrepancy, sequences.select(some), pairs[some], routing.temperature[some], embed)
        terms, steps = contest.terms_and_steps()
        extras = {"correction": contest.lead_in(routing.discrepancy[some]) - sum(terms.values())}
        if routing.priors is not None:
            extras["prior"] = np.log(routing.priors[pairs[some, 0]] / routing.priors[pairs[some, 1]])
        for place, (row, values, own_steps) in enumerate(zip(some, contest.sequences, steps, strict=True)):
            own = {name: float(term[place]) for name, term in terms.items() if contested[row]}
            own |= {name: float(extra[place]) for name, extra in extras.items() if abs(extra[place]) > 1e-3}
            winner, rival = (routing.contexts[column] for column in pairs[row])
            chance, second = probabilities[row].tolist()
            tokens = None if values.ndim > 1 else sequences.spell(values) if sequences.words else values.tolist()
            runner_up, second = (rival, second) if contested[row] else (None, 0.0)
            explanations.append(
                Explanation(winner, chance, bool(unknown[row]), runner_up, second, own, own_steps, tokens)
            )
    return explanations


@dataclass(frozen=True, eq=False)
class _Contest:
    """Some sequences, each with the columns of its winner and of its runner-up in `pairs`."""

    discrepancy: Discrepancy
    sequences: Sequences
    pairs: np.ndarray
    temperature: np.ndarray
    embed: Embed

    def lead_in(self, scores: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """The winner's log-odds from `scores`, whose rows belong to the sequences `rows`."""
        winner, rival = np.take_along_axis(scores, self.pairs[rows], axis=1).T
        return (rival - winner) / self.temperature[rows]

    def terms_and_steps(self) -> tuple[dict[str, np.ndarray], Sequences]:
        discrepancy, sequences = self.discrepancy, self.sequences
        sums, zeros = discrepancy.sums(sequences), np.zeros(len(sequences))
        leads = {name: weight * self.lead_in(sums[name]) for name, weight in discrepancy.weights.items() if weight}
        of_steps, whole = leads.keys() & discrepancy.step_scorers.keys(), leads.keys() - discrepancy.step_scorers.keys()
        # The terms of steps may have been limited, and then each counts that much less.
        limited = self.lead_in(discrepancy.of_sequences({name: sums[name] for name in of_steps}, sequences.lengths))
        unlimited = sum((leads[name] for name in of_steps), zeros)
        factors = np.divide(limited, unlimited, out=zeros + 1, where=np.abs(unlimited) > 1e-6)
        steps = self._step_leads(of_steps - {"size"}) * factors[sequences.rows]
        if whole and sequences.size:
            steps += self._occlusion(whole, sum((leads[name] for name in whole), zeros))
        terms = {name: lead * factors if name in of_steps else lead for name, lead in leads.items()}
        return terms, sequences.holding(steps)

    def _step_leads(self, names: set[str]) -> np.ndarray:
        leads = np.zeros(self.sequences.size)
        for chunk in self.discrepancy.chunks(self.sequences) if names else ():
            leads[chunk.steps] = self.lead_in(self.discrepancy.total(self.discrepancy.at(chunk, names)), chunk.rows)
        return leads

    def _occlusion(self, names: set[str], leads: np.ndarray) -> np.ndarray:
        """How far the lead in some terms of whole sequences falls when the stretch around each step is hidden."""
        sequences = self.sequences
        counts = sequences.lengths.clip(max=_STRETCHES_OF_FRAMES if sequences.values.ndim > 1 else _STRETCHES_OF_TOKENS)
        stretches = sequences.positions * counts[sequences.rows] // sequences.lengths[sequences.rows]
        falls = np.tile(leads[:, None], counts.max())
        for stretch in range(counts.max()):
            # With its only step hidden, a sequence has no lead left.
            if len(rows := np.flatnonzero(counts > max(1, stretch))):
                hidden = self._hiding(sequences.select(rows), stretches[sequences.steps_of(rows)] == stretch)
                falls[rows, stretch] -= self.lead_in(self.discrepancy.total(self.discrepancy.sums(hidden, names)), rows)
        cells = sequences.rows * counts.max() + stretches
        return falls.ravel()[cells] / np.bincount(cells)[cells]

    def _hiding(self, sequences: Sequences, hidden: np.ndarray) -> Sequences:
        """Tokens are left out. Frames keep their places, and take the median of their sequence."""
        if sequences.values.ndim > 1:
            medians = np.array([np.median(own, axis=0) for own in sequences])
            return sequences.holding(np.where(hidden[:, None], medians[sequences.rows], sequences.values))
        rest = sequences.rearranged(~hidden, sequences.sums(~hidden).astype(np.int64))
        if self.embed is None or sequences.embeddings is None:
            return rest
        return replace(rest, embeddings=self.embed([rest.spell(keys) for keys in rest]))
