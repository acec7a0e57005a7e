"""Try a context on rows of its own domain that it has not learned, however few rows a call brings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tddi.data.copies import Seen, fingerprints, originals
from tddi.data.sequences import Examples, Sequences
from tddi.method.context import Context
from tddi.method.discrepancy import Discrepancy
from tddi.method.terms.profile import profiles
from tddi.method.variant import Update, Variant
from tddi.routing.temperature import losses_with
from tddi.routing.trials import MOST_TRIALS, RIVALS, joined, panel, trials_of

# A context of fewer rows says little about the one that it will become.
_ESTABLISHED = 4
_FOLDS = 5
# Folds cost time, so they stop once contexts of about its size have this many trials in all. One that is unlike them
# needs some of its own.
_ENOUGH_TRIALS, _ENOUGH_OF_ITS_OWN = 200, 10
_MOST_STEPS_OF_A_STAND_IN = 200_000
_LEAST_ROWS, _MOST_STEPS, _ROWS_AGAINST_RIVALS = 64, 16_384, 256


@dataclass(eq=False)
class Trier:
    """Records trials in `context`, which is learning `examples` and is not in a model yet.

    Attributes:
        rivals: The contexts that are known to be other domains.
        elsewhere: The surprise in each trial of some other contexts of about its size.
    """

    variant: Variant
    update: Update
    examples: Examples
    context: Context
    rivals: Mapping[str, Context]
    elsewhere: np.ndarray
    _tried: list[np.ndarray] = field(default_factory=list)

    def try_held_out(self, whole: bool) -> None:
        """Call it while `context` knows `update.train` only. Pieces of sequences cannot try a profile."""
        if not self.variant.has_unknown or self._old_stands_in:
            return
        if whole or len(self.examples) < _FOLDS or not self.variant.can_cross_validate:
            held_out, train = self.update.held_out.inputs, self.update.train.inputs
            self._try(self.context, held_out, fingerprints(held_out), self._before.adding(fingerprints(train)))

    def finish(self) -> None:
        """The old context stands in for the new one or, if it is too small, some that are made of most of the rows."""
        if not self.variant.has_unknown:
            return
        if self._old_stands_in:
            assert self.update.old is not None
            self._try(self.update.old, self.examples.inputs, self._hashes, self._before)
        elif self.variant.can_cross_validate:
            for tried in self._folds():
                known = np.flatnonzero(~tried)
                known = known[self.examples.inputs.lengths[known].cumsum() <= _MOST_STEPS_OF_A_STAND_IN]
                if len(known):
                    seen = Seen(np.zeros(0, np.int32)).adding(self._hashes[known])
                    self._try(self._stand_in(known), self.examples.inputs.select(tried), self._hashes[tried], seen)
        self.context.fingerprints = self._before.adding(self._hashes).hashes

    @cached_property
    def _hashes(self) -> np.ndarray:
        return fingerprints(self.examples.inputs)

    @property
    def _before(self) -> Seen:
        return Seen(self.context.fingerprints)

    @property
    def _old_stands_in(self) -> bool:
        old = self.update.old
        return old is not None and old.sequences >= max(_ESTABLISHED, len(self.examples))

    def _folds(self) -> Iterator[np.ndarray]:
        """Whether each row is in a fold, for as long as trials are wanted. Copies fall into the same fold."""
        kinds = np.unique(originals(self._hashes), return_inverse=True)[1]
        folds = self.update.rng.permutation(kinds.max() + 1)[kinds] % _FOLDS
        for fold in range(min(_FOLDS, kinds.max() + 1)):
            if self._has_enough():
                return
            yield folds == fold

    def _has_enough(self) -> bool:
        own = self.context.trials["surprise"] if self._tried else np.zeros(0)
        if not len(own) or len(own) + len(self.elsewhere) < _ENOUGH_TRIALS:
            return False
        return len(own) >= _ENOUGH_OF_ITS_OWN or 0.05 < np.mean(self.elsewhere < own.mean()) < 0.9

    def _stand_in(self, rows: np.ndarray) -> Context:
        known = self.examples.select(rows)
        stand_in = self.variant.counted_context(known, self.context.labels, self.update.rng)
        stand_in.sequences, stand_in.repetitive = self.context.sequences, self.context.repetitive
        self.variant.add_whole_sequences(stand_in, None, known.inputs)
        return stand_in

    def _try(self, tried: Context, rows: Sequences, hashes: np.ndarray, seen: Seen) -> None:
        """A copy of a known row would pass for a triumph, so it is left out. Copies of other rows count once."""
        for earlier in self._tried:
            seen = seen.adding(earlier)
        fresh = self.update.rng.permutation(
            np.flatnonzero(seen.lacks(hashes) & (originals(hashes) == np.arange(len(rows))))
        )
        shared, context = self.variant.shared, self.context
        contested = bool(self.rivals and profiles(shared.terms))
        most = max(_LEAST_ROWS, np.sum(rows.lengths[fresh].cumsum() <= _MOST_STEPS))
        if not len(fresh := fresh[: min(most, _ROWS_AGAINST_RIVALS if contested else MOST_TRIALS)]):
            return
        rows, names = rows.select(fresh), panel(shared, tried, self.rivals, self.update.rng)
        # The credit for being small would flatter it where more data brings nothing, as over a small alphabet.
        tried = replace(tried, steps=self.examples.size + (self.update.old.steps if self.update.old else 0))
        contest = Discrepancy(shared, [tried, *(self.rivals[name] for name in names)])
        if names:
            context.temperature_losses = losses_with(context.temperature_losses, contest, 0, rows)
        if names and not contested:
            contest, names = Discrepancy(shared, [tried]), []
        drawn = 1 + np.arange(min(RIVALS, len(names)))
        context.trials = joined(
            context.trials, trials_of(contest, [self.update.name, *names], 0, drawn, len(self.rivals), rows)
        )
        self._tried.append(hashes[fresh])
