"""The processor of tokens: an embedding of the context's own vocabulary, and a network over it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.arrays import distinct, find, take
from tddi.data.sequences import OUTSIDE, Examples, Sequences
from tddi.method.context import group_of
from tddi.method.part import Part
from tddi.method.processor import Processor
from tddi.method.shared import Shared
from tddi.method.unseen_words import UnseenWords
from tddi.statistics.counts import Counts
from tddi.statistics.postings import Vocabularies

_FEW_STEPS = 64


class TokenProcessor(Processor):
    """`s_t = network(E[o_{t+r}] for r in reach)`, for an embedding `E` of `[vocabulary + 1, size]`.

    Attributes:
        counts: How often each token came with each label.
        embedding: A row for each token of `counts.vocabulary`, and a last one for any other token.
        unseen_words: For text with labels, what estimates the embedding of an unseen word for the ActionModel.
        bigrams: A tally of its tokens' pairs for adapting, where no term of the discrepancy holds one.
    """

    def __init__(
        self,
        counts: Counts,
        embedding: Tensor,
        network: Part,
        unseen_words: UnseenWords | None = None,
        bigrams: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.counts, self.network, self.unseen_words, self.bigrams = counts, network, unseen_words, bigrams
        self.embedding = nn.Parameter(embedding)

    @classmethod
    def restored(cls, saved: dict[str, Tensor], network: Part, prototypes: Tensor) -> "TokenProcessor":
        """From its `tensors`. `network` takes the saved weights."""
        counts, clues = (
            {key: own.numpy() for key, own in group_of(saved, name).items()} for name in ("counts", "unseen_words")
        )
        network.load_state_dict(group_of(saved, "network"))
        words = UnseenWords(Counts(**clues), prototypes) if clues else None
        bigrams = saved["bigrams"].numpy() if "bigrams" in saved else None
        return cls(Counts(**counts), saved["embedding"], network, words, bigrams)

    @property
    def pointwise(self) -> bool:
        """Whether a state depends on its own token alone."""
        return self.network.reach == (0,)

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """The row of `embedding` for each key."""
        return find(self.counts.vocabulary, keys)

    def forward(self, windows: np.ndarray, estimates: Tensor | None = None) -> Tensor:
        """The state of each window `[steps, len(reach)]` of rows of `embedding`, which `estimates` continues."""
        estimated = windows >= len(self.embedding)
        embedded = take(self.embedding, np.where(estimated, 0, windows).clip(min=0))
        if estimates is not None:
            embedded[torch.from_numpy(estimated)] = take(estimates, windows[estimated] - len(self.embedding))
        return self.network(embedded if self.pointwise else embedded * embedded.new_tensor(windows[..., None] >= 0))

    def windows(self, rows: Sequences, steps: np.ndarray | None = None) -> np.ndarray:
        """The input of `forward` at some steps of sequences of rows."""
        if self.pointwise:
            return (rows.values if steps is None else rows.values[steps])[:, None]
        return rows.around(self.network.reach, steps, OUTSIDE)

    def isolated(self, rows: np.ndarray) -> np.ndarray:
        """Windows in which each token is the newest, and has no neighbours."""
        reach = np.array(self.network.reach)
        return np.where(reach == reach.max(), rows[:, None], OUTSIDE)

    def states(self, shared: Shared, sequences: Sequences) -> Tensor:
        rows, estimates = self._with_estimates(sequences)
        return self(self.windows(rows), estimates)

    def tensors(self) -> dict[str, Tensor]:
        counts = {"counts": self.counts} | ({"unseen_words": self.unseen_words.counts} if self.unseen_words else {})
        arrays = {f"{group}.{name}": array for group, own in counts.items() for name, array in own.arrays().items()}
        arrays |= {} if self.bigrams is None else {"bigrams": self.bigrams}
        return self.state_dict() | {name: torch.from_numpy(array) for name, array in arrays.items()}

    def renamed(self, keys: np.ndarray, known: np.ndarray) -> "TokenProcessor":
        """One that reads each of `keys` as this one reads the same entry of `known`, and has seen no other token."""
        rows = self.rows(known)
        keys, rows = keys[rows < len(self.counts.vocabulary)], rows[rows < len(self.counts.vocabulary)]
        token, label, count = self.counts.pairs[np.isin(self.counts.pairs[:, 0], rows)].T
        key_of = np.zeros(len(self.counts.vocabulary), np.int64)
        key_of[rows] = keys
        embedding = take(self.embedding.detach(), np.append(rows[np.argsort(keys)], len(key_of)))
        return TokenProcessor(Counts.tally(key_of[token], label, count), embedding, self.network, self.unseen_words)

    def training_rows(self, train: Examples, held_out: Examples) -> tuple[Examples, Examples, Tensor | None]:
        """Both parts as rows of the embedding; and an estimate of each known word as if unseen, then of each unseen."""
        rows = Examples(train.inputs.holding(self.rows(train.inputs.values)), train.labels)
        checked, unseen = self._with_estimates(held_out.inputs)
        if self.unseen_words is None or unseen is None:
            return rows, Examples(checked, held_out.labels), None
        token, label, _ = self.counts.pairs.T
        prototypes, known = self.unseen_words.prototypes, len(self.counts.vocabulary)
        sums = prototypes.new_zeros(known, prototypes.shape[1])
        sums.index_add_(0, torch.as_tensor(token, device=sums.device), take(prototypes, label))
        keys, estimates = distinct(train.inputs.values)[0], torch.zeros_like(sums)
        own = self.rows(keys)
        estimates[own] = self.unseen_words(train.inputs.spell(keys), keys, (take(sums, own), np.bincount(token)[own]))
        checked = checked.holding(checked.values + known * (checked.values > known))
        return rows, Examples(checked, held_out.labels), torch.cat([estimates, unseen])

    def _with_estimates(self, sequences: Sequences) -> tuple[Sequences, Tensor | None]:
        """Sequences of keys as rows, in which each unseen word has a row of the estimates."""
        rows = self.rows(sequences.values)
        if self.unseen_words is None:
            return sequences.holding(rows), None
        unseen = rows == len(self.counts.vocabulary)
        keys, kinds = distinct(sequences.values[unseen])
        rows[unseen] = len(self.embedding) + kinds
        return sequences.holding(rows), self.unseen_words(sequences.spell(keys), keys)


@dataclass(frozen=True, eq=False)
class StateWindows:
    """The states that Center reads and judges at some steps, under every context.

    Attributes:
        states: `[states, width]`; the first is the zeros before a sequence.
        state_of: `[1 + kinds, contexts]`, rows of `states`. Steps of one *kind* have the same state in a context.
        windows: `[len(history) + 1, steps]`, rows of `state_of`; the judged state is last.
        seen: `[steps, contexts]`, whether the context knows the step's token.
    """

    states: Tensor
    state_of: np.ndarray
    windows: np.ndarray
    seen: np.ndarray


class TokenProcessors:
    """All contexts' processors side by side. Pointwise ones are run once, into a table of their distinct states."""

    def __init__(self, shared: Shared, processors: Sequence[TokenProcessor]) -> None:
        self.shared, self.processors = shared, processors
        self.vocabularies = Vocabularies([own.counts.vocabulary for own in processors])
        self._reach = np.array([*shared.history, 0])[:, None]
        self.table: Tensor | None = None
        if processors[0].pointwise:
            states = [own.network(own.embedding[:, None]) for own in processors]
            self._state_of_row = distinct(np.concatenate([_hashes(part) for part in states]))[1]
            self.table = states[0].new_zeros(self._state_of_row.max() + 2, states[0].shape[1])
            for part, rows in zip(states, np.split(self._state_of_row, self.vocabularies.unseen[:-1] + 1), strict=True):
                self.table[1 + rows] = part

    def seen(self, keys: np.ndarray) -> np.ndarray:
        """Whether each context knows each key, `[keys, contexts]`."""
        return self.vocabularies.rows(keys) != self.vocabularies.unseen

    def __call__(self, sequences: Sequences, steps: np.ndarray) -> StateWindows:
        # `Sequences.windows` with the steps last, which is quicker, and for offsets that never look ahead.
        inside = sequences.positions.take(steps) + self._reach >= 0
        needed, windows = _needed((steps + self._reach + 1) * inside, sequences.size)
        keys = sequences.values.take(needed)
        if self.table is not None and len(keys) > _FEW_STEPS:
            keys, kinds = distinct(keys)
            windows = np.append(0, kinds + 1).take(windows)
        rows = self.vocabularies.rows(keys)
        seen = (rows != self.vocabularies.unseen).take(windows[-1] - 1, axis=0)
        if self.table is not None:
            states, places = self.table, self._state_of_row.take(rows)
        else:
            states, places = self._run(sequences, needed)
            windows[-1] += len(places) - len(needed)  # to the isolated states, if there are any
        state_of = np.zeros((1 + len(places), len(self.processors)), np.int64)
        np.add(places, 1, out=state_of[1:])
        return StateWindows(states, state_of, windows, seen)

    def _run(self, sequences: Sequences, steps: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """A table of the states at `steps`, and then of their tokens alone where Center predicts those."""
        around = sequences.windows(self.shared.processor.reach, steps)
        if self.shared.schema.isolates_tokens:
            around = np.concatenate([around, self.processors[0].isolated(steps)])
        keys = sequences.values[around]
        states = [own(np.where(around == OUTSIDE, OUTSIDE, own.rows(keys))) for own in self.processors]
        table = torch.cat([torch.zeros_like(states[0][:1]), *states])
        return table, np.arange(len(states) * len(around)).reshape(len(states), -1).T


def _hashes(states: Tensor) -> np.ndarray:
    """Equal where states are equal to the bit."""
    bits = states.cpu().numpy().view(np.int32)
    return bits @ np.random.default_rng(0).integers(2**63, size=bits.shape[1])


def _needed(windows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For windows of 1 + a step, or 0 outside: steps that include those read, and the windows as 1 + an index there."""
    if size <= windows.size:
        return np.arange(size), windows
    first = windows.min(where=windows > 0, initial=size) - 1
    places = np.maximum(windows - first, 0)
    used = np.bincount(places.ravel()) > 0
    used[0] = False
    return first - 1 + np.flatnonzero(used), np.cumsum(used).take(places)
