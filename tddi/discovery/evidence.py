"""Whether two bodies of data are one domain, judged from counts of *events*."""

from collections.abc import Sequence

import numpy as np

from tddi.data.arrays import MIXER, distinct, find, one_of_each
from tddi.data.sequences import Sequences
from tddi.data.targets import Label
from tddi.data.tokenizer import stable_hash
from tddi.discovery.observations import Observations
from tddi.method.context import Context
from tddi.method.shared import Schema, Shared
from tddi.method.terms.bottom_up import NGrams
from tddi.statistics.counts import Counts
from tddi.statistics.ngrams import IDS, LETTERS, WORDS, Reading, View

MOST_EXCESS = 0.1
# A topic repeats its phrases, so pairs of tokens must differ by more.
_MOST_EXCESS_OF_PAIRS = 0.7
_LEAST_LABEL_CHANGES = 0.2
_DISCOUNT = 0.6
_UNSEEN_SHARE = 1e-6
# An event is foreign to a body in which it is this many times rarer.
_FOREIGN_RATIO = 50
_TOPIC_NOISE = 3
_BLOCKS = 12
_LETTERS_AN_EVENT = 3
_USUAL_RUN = 40


class Events:
    """A window's steps as numbered kinds of events; `tokens` numbers the token of each kind.

    A token is `density` events. Two bodies of data within `most_excess` nats an event are one domain.
    """

    density, most_excess, uses_labels = 1.0, MOST_EXCESS, False

    def __init__(self, sequences: Sequences, tokens: np.ndarray) -> None:
        self.sequences, self.tokens = sequences, tokens

    def counts(self, sequences: Sequences) -> np.ndarray:
        return np.bincount(sequences.values, minlength=len(self.tokens) + 1)

    def can_part(self, rows: np.ndarray, side: np.ndarray) -> bool:
        """Whether two sides of `rows` that share few events are thereby two domains."""
        return True


class TokenEvents(Events):
    """Tokens with their labels. A context keeps those counts, so none of its data is needed."""

    def __init__(self, window: Observations, schema: Schema) -> None:
        self.places = {label: place for place, label in enumerate(schema.labels)}
        labels = window.targets.indices
        changes = (labels[1:] != labels[:-1])[window.inputs.positions[1:] > 0]
        # Labels that stay put along a sequence are its class, and classes are not domains.
        self.uses_labels = schema.task == "classes" and changes.sum() > _LEAST_LABEL_CHANGES * len(changes)
        labels = self._label_keys(window.targets.names)[labels] if self.uses_labels else labels
        self.keys, kinds = distinct(self._keys(window.inputs.values, labels))
        super().__init__(window.inputs.holding(kinds), one_of_each(distinct(window.inputs.values)[1], kinds))

    def counts_in(self, context: Context) -> np.ndarray:
        """How often a context has seen each kind and, last, anything else."""
        counts = context.processor.counts if self.uses_labels and context.has_head else own_counts(context)
        token, label, count = counts.pairs.T
        if self.uses_labels:
            label = np.append(np.arange(len(self.places)), self._label_keys(context.labels))[label]
        kinds = find(self.keys, self._keys(counts.vocabulary[token], label))
        return np.bincount(kinds, count, len(self.keys) + 1).astype(np.int64)

    def _keys(self, tokens: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return tokens * MIXER + labels if self.uses_labels else tokens

    def _label_keys(self, labels: Sequence[Label]) -> np.ndarray:
        return np.array([self.places[n] if n in self.places else stable_hash(repr(n)) for n in labels], np.int64)


class GramEvents(Events):
    """The last `order` symbols of a view's n-grams, which show word order or spelling where tokens do not."""

    def __init__(self, view: View, order: int, grams: Sequences) -> None:
        self.view, self.order = view, order
        self.keys, kinds = distinct(view.keys(grams.values)[:, order - 1])
        super().__init__(grams.holding(kinds), np.arange(len(self.keys)))

    def counts_in(self, context: Context) -> np.ndarray:
        tally = context.statistics[NGrams.name][self.view.name]
        kinds = find(self.keys, self.view.keys(tally[:, :-1])[:, self.order - 1])
        return np.bincount(kinds, tally[:, -1], len(self.keys) + 1).astype(np.int64)

    def can_part(self, rows: np.ndarray, side: np.ndarray) -> bool:
        """Kinds of sentences of one domain can share few n-grams."""
        return in_long_runs(side)


def own_counts(context: Context) -> Counts:
    """Those of its own data. The processor of a context without targets holds its source's."""
    if context.had_targets:
        return context.processor.counts
    _, tokens, counts = context.input_map["bigrams"].T
    return Counts.tally(tokens, np.zeros_like(tokens), counts)


def token_views(window: Observations, shared: Shared) -> list[TokenEvents | GramEvents]:
    """The ways to look at a window, any of which can tell two domains apart."""
    inputs, tokens, ngrams = window.inputs, TokenEvents(window, shared.schema), shared.term(NGrams.name)
    if not isinstance(ngrams, NGrams):
        return [tokens]
    reading = Reading.of(inputs, ngrams.spelled)
    pairs = _pairs(inputs, reading, WORDS if ngrams.spelled else IDS)
    if reading.letters is None or reading.word_of is None:
        return [tokens, pairs]
    spelling = GramEvents(LETTERS, _LETTERS_AN_EVENT, reading.letters)
    # From the letters of each distinct word to those of each sequence.
    letters = spelling.sequences.select(reading.word_of)
    spelling.sequences = Sequences(letters.values, inputs.sums(letters.lengths).astype(np.int64))
    spelling.density = letters.size / inputs.size
    return [tokens, pairs, spelling]


def pairs_of_ids(inputs: Sequences) -> GramEvents:
    return _pairs(inputs, Reading.of(inputs, spelled=False), IDS)


def _pairs(inputs: Sequences, reading: Reading, view: View) -> GramEvents:
    pairs = GramEvents(view, view.order, inputs.holding(reading.views[view]))
    pairs.most_excess = _MOST_EXCESS_OF_PAIRS
    return pairs


def in_long_runs(side: np.ndarray) -> bool:
    """Whether a side and the rest take turns so seldom that they are periods of time."""
    switches = np.sum(side[1:] != side[:-1])
    return bool(switches <= max(2, len(side) / _USUAL_RUN) and min(side.sum(), np.sum(~side)) > 1)


def nats(counts: np.ndarray, total: float | np.ndarray) -> np.ndarray:
    """The surprise at events that were seen `counts` times out of `total`."""
    return -np.log(np.maximum(counts - _DISCOUNT, 0) / np.maximum(total, 1) + _UNSEEN_SHARE)


def familiar(counts: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """For each kind, whether `reference` has it about as often as `counts` does, or more."""
    return reference / reference.sum() > np.maximum(counts - 1, 0) / counts.sum() / _FOREIGN_RATIO


def coverage(counts: np.ndarray) -> float:
    """The chance that the next event of the same domain has been seen already (Good-Turing)."""
    return float(1 - np.sum(counts == 1) / counts.sum())


def excess(events: Events, piece: Sequences, reference: np.ndarray) -> float:
    """How much more than is tolerated `piece` costs under `reference` than under its own counts, at a low estimate.

    Each half of the piece is scored by the other. The side with more data is cut to the other's size,
    so that size does not pass for a difference.
    """
    middle = piece.size // 2
    size = min(middle, reference.sum())
    theirs = nats(np.random.default_rng(0).binomial(reference, size / reference.sum()), size)
    differences = []
    for scored, fitted in (((0, middle), (piece.size - size, piece.size)), ((middle, piece.size), (0, size))):
        own = nats(events.counts(piece.span(*fitted)), size)
        differences.append((theirs - own)[piece.values[slice(*scored)]])
    # Few steps hold few topics.
    return (
        low_estimate(np.concatenate(differences)) - _TOPIC_NOISE / (size / events.density) ** 0.5 - events.most_excess
    )


def low_estimate(per_step: np.ndarray) -> float:
    """The mean less two standard errors. Neighbouring steps share a topic, so the error is taken between blocks."""
    blocks = [block.mean() for block in np.array_split(per_step, min(_BLOCKS, len(per_step)))]
    return float(np.mean(blocks) - 2 * np.std(blocks, ddof=1) / len(blocks) ** 0.5)
