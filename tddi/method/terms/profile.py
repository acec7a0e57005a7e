"""The profile terms: does the whole sequence look like this context's, and unlike the others'?

Each has frozen features, a sketch of them in each context, and one read-out that is solved from all the sketches.
A read-out's scores are roughly log-odds. They are multiplied by the sequence's *temperature*, which is how many nats of
the terms of steps are worth one unit of log-odds, so that a weight of 1 suits ordinary data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tddi.data.gaps import keeps_shape
from tddi.data.sequences import Sequences
from tddi.method.context import Statistics
from tddi.method.terms.signal_signs import SignalSigns
from tddi.method.terms.term import Hypotheses, Term
from tddi.statistics.discriminant import Discriminant
from tddi.statistics.hashed_features import COLUMNS, hashed
from tddi.statistics.kernel_features import kernel_features
from tddi.statistics.moments import column_moments
from tddi.statistics.sketch import inverse_roots, merged, padded, sketch_of, sketch_of_hashed
from tddi.statistics.subspace_distance import SubspaceDistance
from tddi.statistics.whitened_cosine import WhitenedCosine

_USUAL_LENGTH = 12
_TOKENS_AT_ONCE = 2**16
_LEAST_TRUST = 1e-4


@dataclass
class Profile(Term, ABC):
    """What the profile terms share.

    Attributes:
        gain: The factor from the read-out's scores to log-odds.
        rank: How many axes a sketch keeps.
        prior_strength: How firmly the fitted weight is held near `weight`. At 0, the weight is not fitted.
        sharpens_below_error: The fit may make probabilities surer than the prior only if few enough trials fail.
        prior_of_fixed: The `prior_strength` of the terms beside it whose weights are fixed.
        leads: Whether a winner's lead is a sign of novelty.
        signs: The names of the signs of novelty that it measures.
    """

    name = "profile"
    sharpens_below_error: ClassVar[float] = 1.0
    prior_of_fixed: ClassVar[float] = 2.0
    leads: ClassVar[bool] = False
    signs: ClassVar[tuple[str, ...]] = ()
    weight: float = 1.0
    novelty_weight: float = 0.0
    gain: float = 1.0
    rank: int = 16
    prior_strength: float = 6.0

    @abstractmethod
    def features(self, sequences: Sequences) -> Iterable[Any]:
        """Those of consecutive sequences, a few at a time."""

    @abstractmethod
    def read_out(self, sketches: Sequence[Statistics]) -> Callable[[Any], np.ndarray]:
        """From features to `[sequences, sketches]`; lower is better."""

    @abstractmethod
    def distances(self, own: Statistics, others: Sequence[Statistics]) -> np.ndarray:
        """A quick measure of how far each of the other sketches is from one."""

    @abstractmethod
    def temperatures(self, lengths: np.ndarray, trust: np.ndarray) -> np.ndarray: ...

    def usual_lengths(self, sketches: Sequence[Statistics]) -> np.ndarray:
        """What `trust` needs to know of the contexts."""
        return np.zeros(0)

    def trust(self, usual: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """How far, from 0 to 1, the profile of a sequence of each length can be compared with the sketches."""
        return np.ones(len(lengths))

    def most_lag(self, lengths: np.ndarray, sizes: np.ndarray) -> np.ndarray | float:
        """How far the terms of steps may put contexts of these sizes behind the one that they favour."""
        return np.inf

    def merge(self, first: Statistics, second: Statistics) -> Statistics:
        return merged(first, second, self.rank)

    def scorer(self, hypotheses: Hypotheses) -> "ProfileScorer":
        return ProfileScorer(self, hypotheses.statistics(self))


def profiles(terms: Iterable[Term]) -> list[Profile]:
    """The profile terms among these. The first one sets the temperature."""
    return [term for term in terms if isinstance(term, Profile)]


def fitted_profiles(terms: Iterable[Term]) -> list[Profile]:
    """Those whose weights are fitted to trials."""
    return [term for term in profiles(terms) if term.prior_strength]


class ProfileScorer:
    def __init__(self, term: Profile, sketches: Sequence[Statistics]) -> None:
        self.term, self._count, self._read_out = term, len(sketches), term.read_out(sketches)
        self._trust = partial(term.trust, term.usual_lengths(sketches))

    def __call__(self, sequences: Sequences) -> np.ndarray:
        return self.with_signs(sequences)[0]

    def with_signs(self, sequences: Sequences, column: int | None = None) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The term, relative to the best context; and each sign's value and column, or NaN where there is no trust."""
        trust = self._trust(sequences.lengths)
        factors, read = trust * self.term.temperatures(sequences.lengths, trust), np.flatnonzero(trust > _LEAST_TRUST)
        term = np.zeros((len(sequences), self._count))
        signs = {name: np.tile([np.nan, 0], (len(sequences), 1)) for name in self.term.signs}
        for features in (
            self.term.features(sequences if len(read) == len(term) else sequences.select(read)) if len(read) else ()
        ):
            rows, read, scores = read[: len(features)], read[len(features) :], self._read_out(features)
            term[rows] = self.term.gain * factors[rows, None] * (scores - scores.min(1, keepdims=True))
            for name, pair in self._signs(sequences, rows, features, scores, column).items():
                signs[name][rows] = np.transpose(pair)
        return term, signs

    def _signs(
        self, sequences: Sequences, rows: np.ndarray, features: Any, scores: np.ndarray, column: int | None
    ) -> dict[str, Any]:
        return {name: (scores.min(1), scores.argmin(1)) for name in self.term.signs}

    def read_out(self, sequences: Sequences) -> np.ndarray:
        return np.concatenate([self._read_out(features) for features in self.term.features(sequences)])

    def temperatures(self, lengths: np.ndarray) -> np.ndarray:
        return self.term.temperatures(lengths, self._trust(lengths))


@dataclass
class TokenProfile(Profile, ABC):
    """Its temperature is `temperature * (length / 12)^growth`: the tokens of a sequence share a topic."""

    leads, prior_of_fixed = True, 30.0
    prior_strength: float = 16.0
    temperature: float = 12.5
    growth: float = 0.4

    def temperatures(self, lengths: np.ndarray, trust: np.ndarray) -> np.ndarray:
        return self.temperature * (lengths.clip(1) / _USUAL_LENGTH) ** self.growth


@dataclass
class HashedProfile(TokenProfile):
    """Hashed 1-2-grams of tokens and 3-5-grams of letters, read out by `WhitenedCosine`."""

    gain: float = 6.0

    def fit(self, sequences: Sequences) -> Statistics:
        return sketch_of_hashed(hashed(sequences), self.rank)

    def features(self, sequences: Sequences) -> Iterable[Any]:
        return map(hashed, sequences.groups(_TOKENS_AT_ONCE))

    def read_out(self, sketches: Sequence[Statistics]) -> WhitenedCosine:
        return WhitenedCosine(sketches)

    def distances(self, own: Statistics, others: Sequence[Statistics]) -> np.ndarray:
        mean = np.zeros(COLUMNS, np.float32)
        mean[own["columns"]] = own["mean"]
        return np.array([-mean[other["columns"]] @ other["mean"] / np.linalg.norm(other["mean"]) for other in others])


@dataclass
class EmbeddingProfile(TokenProfile):
    """A sentence encoder's vector at unit length, read out by `SubspaceDistance`."""

    name, signs = "embedding", ("distance",)
    gain: float = 9.0
    prior_strength: float = 4.0

    def fit(self, sequences: Sequences) -> Statistics:
        return sketch_of(self.features(sequences), self.rank)

    def features(self, sequences: Sequences) -> Iterable[Any]:
        if sequences.embeddings is None:
            raise TypeError("this model has a sentence encoder, so its inputs must be text")
        return [sequences.embeddings * inverse_roots(np.square(sequences.embeddings).sum(1, keepdims=True))]

    def read_out(self, sketches: Sequence[Statistics]) -> SubspaceDistance:
        return SubspaceDistance(sketches)

    def distances(self, own: Statistics, others: Sequence[Statistics]) -> np.ndarray:
        return np.array([np.square(other["mean"] - own["mean"]).sum() for other in others])


@dataclass
class KernelProfile(Profile):
    """Pooled responses of random kernels, read out by `Discriminant`.

    Neither frames nor channels are independent, so its temperature is the number of values in the sequence. Its
    statistics also hold the mean and variance of the logarithms of the context's `lengths`.

    Attributes:
        channels: The size of a frame.
        floor: The share of the variance between contexts that is added to that within them.
        shorter, longer: The log-ratios to the contexts' lengths at which trust in a profile has fallen to `1 / e`.
        alone: How many times more the terms of steps count once it has fallen to 0.
        lag_a_value: In nats. Without this limit on the terms of steps, one bad frame would outvote the profile.
    """

    # Held-out rows come from the same recording sessions as the others, which flatters any router.
    sharpens_below_error = 0.01
    signs = ("distance", "level", "roughness")
    rank: int = 32
    channels: int = 1
    floor: float = 1e-4
    shorter: float = 0.35
    longer: float = 0.7
    alone: float = 4.0
    lag_a_value: float = 3.0

    def fit(self, sequences: Sequences) -> Statistics:
        if 0.5 <= (shaped := keeps_shape(sequences)).mean() < 1:
            sequences = sequences.select(shaped)
        sketch = sketch_of(self.features(sequences), self.rank, standardised=True)
        return sketch | {"lengths": column_moments(np.log(sequences.lengths)[:, None])[:, 0]}

    def merge(self, first: Statistics, second: Statistics) -> Statistics:
        shares = np.array([first["count"], second["count"]]) / (first["count"] + second["count"])
        means, variances = np.transpose([first["lengths"], second["lengths"]])
        lengths = np.array([shares @ means, shares @ (variances + (means - shares @ means) ** 2)])
        return merged(_sketch_in(first), _sketch_in(second), self.rank) | {"lengths": lengths}

    def features(self, sequences: Sequences) -> Iterable[Any]:
        return kernel_features(self.channels).chunks(sequences)

    def scorer(self, hypotheses: Hypotheses) -> ProfileScorer:
        return _KernelScorer(self, hypotheses)

    def read_out(self, sketches: Sequence[Statistics]) -> Discriminant:
        return Discriminant(list(map(_sketch_in, sketches)), self.floor)

    def distances(self, own: Statistics, others: Sequence[Statistics]) -> np.ndarray:
        unit = inverse_roots(own["squares"])
        return np.array([np.abs((padded(other["mean"], len(unit)) - own["mean"]) * unit).sum() for other in others])

    def usual_lengths(self, sketches: Sequence[Statistics]) -> np.ndarray:
        return np.unique([own["lengths"] for own in sketches], axis=0).T

    def trust(self, usual: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """1 within a standard deviation of any context's lengths, and falling to 0 far from all."""
        kinds, rows = np.unique(lengths.clip(1), return_inverse=True)
        gaps = np.log(kinds)[:, None] - usual[0]
        excess = (np.abs(gaps) - np.sqrt(usual[1])).clip(0) / np.where(gaps < 0, self.shorter, self.longer)
        return np.exp(-(excess.min(1) ** 2))[rows]

    def temperatures(self, lengths: np.ndarray, trust: np.ndarray) -> np.ndarray:
        return lengths.clip(1) * self.channels / (self.alone - (self.alone - 1) * trust)

    def most_lag(self, lengths: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """A density that is fitted to fewer frames than channels says little against its context."""
        return self.lag_a_value * self.channels * lengths[:, None] * sizes / (sizes + self.channels)


class _KernelScorer(ProfileScorer):
    def __init__(self, term: KernelProfile, hypotheses: Hypotheses) -> None:
        super().__init__(term, hypotheses.statistics(term))
        self._measure = SignalSigns(hypotheses.contexts, hypotheses.statistics(term), term.channels)

    def _signs(
        self, sequences: Sequences, rows: np.ndarray, features: Any, scores: np.ndarray, column: int | None
    ) -> dict[str, Any]:
        columns = scores.argmin(1) if column is None else np.full(len(rows), column)
        sequences = sequences.select(rows)
        signs, shaped = self._measure(sequences, features, columns, slack=column is None), keeps_shape(sequences)
        return {name: (np.where(shaped, values, np.nan), columns) for name, values in signs.items()}


def _sketch_in(statistics: Statistics) -> Statistics:
    return {name: array for name, array in statistics.items() if name != "lengths"}
