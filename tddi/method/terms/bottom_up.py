"""The bottom-up terms of tokens: are these tokens, or these n-grams, usual in the context?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from tddi.data.arrays import add_by_row, sum_runs, without_repeats
from tddi.data.sequences import Sequences
from tddi.data.spelling import MOST_LETTERS, are_punctuation
from tddi.method.context import Statistics
from tddi.method.terms.term import Chunk, Hypotheses, StepScorer, Term
from tddi.statistics.counts import MOST_TOKENS, Counts
from tddi.statistics.ngrams import IDS, LETTERS, SHAPES, VIEWS, WORDS, Reading, View, cost_table
from tddi.statistics.postings import Postings, Vocabularies
from tddi.statistics.table import Sorted

# Contexts that share a table: a key is looked up once for all of them, and takes a number for each.
_BLOCK = 16


@dataclass
class Unigram(Term):
    """`-log((1 - a) p_context(o_t) + a p_pretraining(o_t))`, with the `a` that best predicts the context's own data.

    Rare words are common in any domain, so for "unknown" it counts half.
    """

    name, per_step = "bottom_up", True
    weight: float = 1.0
    novelty_weight: float = 0.5

    def fit(self, sequences: Sequences) -> Statistics:
        return Counts.tally(sequences.values, np.zeros(sequences.size, np.int64)).bounded(MOST_TOKENS).arrays()

    def merge(self, first: Statistics, second: Statistics) -> Statistics:
        return (Counts(**first) + Counts(**second)).bounded(MOST_TOKENS).arrays()

    def scorer(self, hypotheses: Hypotheses) -> StepScorer:
        return _UnigramScorer(self, hypotheses)


class _UnigramScorer(StepScorer):
    def __init__(self, term: Unigram, hypotheses: Hypotheses) -> None:
        self.background, possible = hypotheses.shared.background, hypotheses.shared.schema.possible_tokens
        counts = [Counts(**own) for own in hypotheses.statistics(term)]
        self.vocabularies = Vocabularies([own.vocabulary for own in counts])
        mixing = [own.background_weight(self.background.get(own.vocabulary), possible) for own in counts]
        shares = [(1 - weight) * own.probabilities(possible) for weight, own in zip(mixing, counts, strict=True)]
        self.mixing, self.shares = np.array(mixing, np.float32), np.concatenate(shares, dtype=np.float32)

    def __call__(self, chunk: Chunk) -> np.ndarray:
        return self._surprise(chunk.tokens[0])[chunk.tokens[1]]

    def add_to(self, totals: np.ndarray, chunk: Chunk) -> None:
        add_by_row(totals, chunk.rows, self._surprise(chunk.tokens[0]), chunk.tokens[1])

    def _surprise(self, keys: np.ndarray) -> np.ndarray:
        return -np.log(self.shares[self.vocabularies.rows(keys)] + self.mixing * self.background.get(keys)[:, None])


@dataclass
class NGrams(Term):
    """`-log p(o_t | the tokens before it)` under the context's own Kneser-Ney models, summed over `views`.

    Its statistics are a tally of n-grams for each view, and the table of `keys` and `costs` that they give.

    Attributes:
        views: The weight of each: `ids` alone, or `words`, `shapes` and `letters`.
        skips_codes: Whether the letters of a word that is too long to spell in full are ignored.
    """

    name, per_step = "bottom_up", True
    weight: float = 1.0
    novelty_weight: float = 0.5
    views: dict[str, float] = field(default_factory=dict)
    skips_codes: bool = False

    @property
    def spelled(self) -> bool:
        return LETTERS.name in self.views

    def fit(self, sequences: Sequences) -> Statistics:
        return self._with_costs(Reading.of(sequences, self.spelled).tallies())

    def merge(self, first: Statistics, second: Statistics) -> Statistics:
        return self._with_costs({name: VIEWS[name].merged(first[name], second[name]) for name in self.views})

    def add(self, statistics: Statistics | None, sequences: Sequences) -> Statistics:
        if statistics is None:
            return self.fit(sequences)
        return self.merge(statistics, Reading.of(sequences, self.spelled).tallies())

    def scorer(self, hypotheses: Hypotheses) -> StepScorer:
        return _NGramScorer(self, hypotheses.statistics(self))

    def _with_costs(self, tallies: Statistics) -> Statistics:
        keys, costs = cost_table(tallies, self.views)
        return tallies | {"keys": keys, "costs": costs}


@dataclass
class Spelling(Term):
    """The part of `NGrams` that reads the letters of words. It does not route, but shows foreign text and gibberish.

    It ignores letter case and punctuation, since another way of typing is no novelty.
    """

    name, per_step = "spelling", True
    weight: float = 0.0
    novelty_weight: float = 1.0

    def scorer(self, hypotheses: Hypotheses) -> StepScorer:
        return _SpellingScorer(hypotheses.scorer(cast(NGrams, hypotheses.shared.term(NGrams.name))))


class _SpellingScorer(StepScorer):
    def __init__(self, ngrams: "_NGramScorer") -> None:
        self.ngrams = ngrams

    def __call__(self, chunk: Chunk) -> np.ndarray:
        return self.ngrams.costs(chunk)[1] * (self.units(chunk) > 0)[:, None]

    def units(self, chunk: Chunk) -> np.ndarray:
        keys, word_of = chunk.tokens
        words = chunk.sequences.spell(keys)
        letters = np.fromiter(map(len, words), np.int64, len(words)).clip(max=MOST_LETTERS) + 1
        return (letters * ~are_punctuation(words))[word_of]


class _NGramScorer(StepScorer):
    reach = range(1 - SHAPES.order, 1)
    most_steps, most_cells = 2**17, 2**20

    def __init__(self, term: NGrams, statistics: Sequence[Statistics]) -> None:
        self.term, self.spelled = term, term.spelled
        self.blocks = [_block(statistics[first : first + _BLOCK]) for first in range(0, len(statistics), _BLOCK)]

    def __call__(self, chunk: Chunk) -> np.ndarray:
        return self.costs(chunk)[0]

    def costs(self, chunk: Chunk) -> list[np.ndarray]:
        """The term at each step and, for text, the part of it that spells the word."""
        if chunk.shared_work is None:
            sequences, earlier = chunk.with_history(-self.reach[0])
            chunk.shared_work = [costs[earlier:] for costs in self._surprise(sequences)]
        return chunk.shared_work

    def _surprise(self, sequences: Sequences) -> list[np.ndarray]:
        reading = Reading.of(sequences, self.spelled)
        if reading.letters is None or reading.word_of is None:
            return [self._costs({IDS: reading.views[IDS]})]
        shapes, shape_of = without_repeats(reading.views[SHAPES])
        letters, letter_of = without_repeats(reading.letters.values)
        costs = self._costs({WORDS: reading.views[WORDS], SHAPES: shapes, LETTERS: letters})
        spelling = sum_runs(costs[sequences.size + len(shapes) :], reading.letters.starts, letter_of)
        counted = spelling * (reading.letters.lengths <= MOST_LETTERS)[:, None] if self.term.skips_codes else spelling
        words = costs[: sequences.size] + costs[sequences.size :].take(shape_of, 0)
        return [words + counted.take(reading.word_of, 0), spelling.take(reading.word_of, 0)]

    def _costs(self, grams: dict[View, np.ndarray]) -> np.ndarray:
        """The cost of each n-gram of each view in turn. They are looked up together, which takes fewer calls."""
        keys = np.concatenate([view.keys(own).ravel() for view, own in grams.items()])
        sizes = np.repeat([2 * view.order for view in grams], [len(own) for own in grams.values()])
        starts = sizes.cumsum() - sizes
        return np.concatenate([sum_runs(costs, starts, known.find(keys)) for known, costs in self.blocks], axis=1)


def _block(statistics: Sequence[Statistics]) -> tuple[Sorted, np.ndarray]:
    """Some contexts' keys, and their costs side by side, above a row of zeros for any other key."""
    postings = Postings([own["keys"] for own in statistics])
    costs = np.zeros((len(postings.keys) + 1, len(statistics)), np.float32)
    cells, entries = postings.of(np.arange(len(postings.keys)))
    costs[cells] = np.concatenate([own["costs"] for own in statistics])[entries]
    return Sorted(postings.keys), costs
