"""Direct heads for one target a sequence. They keep sketches of frozen features, as the profile terms do."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tddi.data.sequences import Sequences
from tddi.method.context import Context, Statistics
from tddi.method.direct_heads.base import DirectHead, Predictor
from tddi.method.terms.profile import EmbeddingProfile, HashedProfile, KernelProfile, Profile, ProfileScorer
from tddi.statistics import sketch
from tddi.statistics.hashed_features import token_counts
from tddi.statistics.kernel_features import kernel_features

_TARGET_RANK, _CHUNK = 48, 160
_MOST_SHRINKAGE = 0.5
_COUNTED_COLUMNS = 1024


class _Classifier(DirectHead):
    """Routing among one context's labels: a sketch for each, the profile's read-out, and the labels' frequencies."""

    @abstractmethod
    def profiles(self) -> list[Profile]: ...

    def add(self, statistics: Statistics, inputs: Sequences, targets: np.ndarray) -> Statistics:
        statistics, sketches = dict(statistics), _by_label(statistics)
        order = np.argsort(targets, kind="stable")
        labels, starts = np.unique(targets[order], return_index=True)
        for label, rows in zip(labels.tolist(), np.split(order, starts[1:]), strict=True):
            for profile in self.profiles():
                arrays = profile.add(sketches[profile.name].get(label), inputs.select(rows))
                statistics |= {f"{profile.name}.{label}.{name}": array for name, array in arrays.items()}
        return statistics

    def merge(self, statistics: Statistics, other: Statistics, labels: list[int]) -> Statistics:
        statistics, sketches, others = dict(statistics), _by_label(statistics), _by_label(other)
        for profile in self.profiles():
            for label, added in others[profile.name].items():
                own = sketches[profile.name].get(labels[label])
                arrays = profile.merge(own, added) if own else added
                statistics |= {f"{profile.name}.{labels[label]}.{name}": array for name, array in arrays.items()}
        return statistics

    def labels(self, statistics: Statistics) -> Iterable[int]:
        return _by_label(statistics)[Profile.name]

    def predictor(self, context: Context) -> Predictor:
        sketches = _by_label(context.direct_statistics)
        labels = sorted(sketches[Profile.name])
        scorers = [ProfileScorer(own, [sketches[own.name][label] for label in labels]) for own in self.profiles()]
        rarity = -np.log([sketches[Profile.name][label]["count"] for label in labels])
        return lambda inputs: np.take(
            labels, sum((own.term.gain * own.read_out(inputs) for own in scorers), rarity).argmin(1)
        )


class SignalClassifier(_Classifier):
    def profiles(self) -> list[Profile]:
        # A label often comes from a session or two, which understates how far its features can move.
        return [KernelProfile(rank=16, channels=self.schema.features or 0, floor=1.0)]


class TokenClassifier(_Classifier):
    def profiles(self) -> list[Profile]:
        return [HashedProfile(gain=12.0), *([EmbeddingProfile(gain=18.0)] if self.schema.embedded else [])]


class _Regressor(DirectHead):
    """Ridge regression on standardised features, from one sketch of the target, in column 0, and the features.

    The features' covariance is taken to be the sketch's axes plus a diagonal.
    """

    @property
    def plain_features(self) -> int:
        """How many of the first features are the channels' own means."""
        return self.schema.features or 0

    @abstractmethod
    def features(self, inputs: Sequences) -> Iterable[np.ndarray]:
        """Those of consecutive sequences, a few at a time."""

    def add(self, statistics: Statistics, inputs: Sequences, targets: np.ndarray) -> Statistics:
        for features in self.features(inputs):
            rows, targets = np.column_stack([targets[: len(features)], features]), targets[len(features) :]
            for start in range(0, len(rows), _CHUNK):
                added = sketch.whole(rows[start : start + _CHUNK], standardised=True)
                statistics = _target_first(sketch.joined(statistics, added) if statistics else added)
        return statistics

    def merge(self, statistics: Statistics, other: Statistics, labels: list[int]) -> Statistics:
        return _target_first(sketch.joined(statistics, other)) if statistics else other

    def predictor(self, context: Context) -> Predictor:
        mean, squares, count = (context.direct_statistics[name] for name in ("mean", "squares", "count"))
        target, axes = np.split(context.direct_statistics["axes"].astype(np.float64), [1], axis=1)
        # A few plain features are shrunk as a group of their own, or thousands of others would drown them.
        groups = np.split(squares[1:], [self.plain_features])
        shrinkage = np.concatenate([np.full(len(own), (1 + np.count_nonzero(own)) / count) for own in groups])
        shrinkage = shrinkage.clip(max=_MOST_SHRINKAGE)
        weighted = axes / ((1 - np.square(axes).sum(0)).clip(0) + shrinkage)
        weights = np.linalg.solve(np.eye(len(axes)) + weighted @ axes.T, target[:, 0]) @ weighted
        weights *= squares[0] ** 0.5 * sketch.inverse_roots(squares[1:])

        def predict(inputs: Sequences) -> np.ndarray:
            parts = (sketch.padded(features, len(weights)) - mean[1:] for features in self.features(inputs))
            return mean[0] + np.concatenate([part @ weights for part in parts])

        return predict


class SignalRegressor(_Regressor):
    def features(self, inputs: Sequences) -> Iterable[np.ndarray]:
        return kernel_features(self.schema.features or 0).chunks(inputs)


class TokenRegressor(_Regressor):
    def features(self, inputs: Sequences) -> Iterable[np.ndarray]:
        """Counts of tokens suit a target that adds up along a sequence, and their shares one that averages."""
        for start in range(0, len(inputs), _CHUNK):
            rows = inputs.select(slice(start, start + _CHUNK))
            counts, embeddings = (
                token_counts(rows, _COUNTED_COLUMNS),
                [] if rows.embeddings is None else [rows.embeddings],
            )
            yield np.hstack([counts, counts / rows.lengths.clip(1)[:, None], *embeddings])


def _by_label(statistics: Statistics) -> dict[str, dict[int, Statistics]]:
    """For each profile's name, each label's sketch."""
    sketches: dict[str, dict[int, Statistics]] = defaultdict(dict)
    for key, array in statistics.items():
        profile, label, name = key.split(".")
        sketches[profile].setdefault(int(label), {})[name] = array
    return sketches


def _target_first(joint: sketch.Sketch) -> sketch.Sketch:
    """Truncates the axes, after turning them so that the first holds all the covariance with the target."""
    direction = joint["axes"][:, 0] / (np.linalg.norm(joint["axes"][:, 0]) or 1)
    first = direction @ joint["axes"]
    rest = sketch.truncated(joint | {"axes": joint["axes"] - np.outer(direction, first)}, _TARGET_RANK)
    return rest | {"axes": np.vstack([first, rest["axes"]], dtype=np.float32)}
