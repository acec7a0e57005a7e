"""Try a context on rows of its own domain that it has not learned, however few rows a call brings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tddi.data.copies import NONE, Fingerprints, fingerprints
from tddi.data.sequences import Examples, Sequences
from tddi.method.context import COUNTERS, Context
from tddi.method.discrepancy import Discrepancy
from tddi.method.terms.profile import profiles
from tddi.method.variant import Update, Variant
from tddi.routing.temperature import losses_with
from tddi.routing.trials import MOST_TRIALS, RIVALS, current, joined, panel, surprises_near, trials_of

# A context of fewer rows says little about the one that it will become.
_ESTABLISHED = 4
_FOLDS = 5
# Folds cost time, so they stop once contexts of about its size have this many trials in all. One that is unlike them
# needs some of its own.
_ENOUGH_TRIALS, _ENOUGH_OF_ITS_OWN = 200, 12
_MOST_STEPS_OF_A_STAND_IN = 100_000
_LEAST_ROWS, _MOST_STEPS, _ROWS_AGAINST_RIVALS = 64, 16_384, 256


@dataclass(eq=False)
class Trier:
    """Records trials in `context`, which is learning `examples` and is not in a model yet.

    The old context stands in for it if that is at least half its size. Otherwise it is tried on the held-out rows and,
    while trials are scarce, stand-ins are made for cross-validation.

    Attributes:
        others: The model's other contexts. They are its rivals if they are known to be other domains: `distinct`.
    """

    variant: Variant
    update: Update
    examples: Examples
    context: Context
    others: Mapping[str, Context]
    distinct: bool
    _tried: list[Fingerprints] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._prints, self._rivals = fingerprints(self.examples.inputs), self.others if self.distinct else {}
        self._novel = int(np.sum(self._prints.firsts & ~self._prints.among(self.context.fingerprints)))
        self.context.unique_sequences += self._novel
        self.context.validation = current(self.context.validation, self.context.unique_sequences)
        self._elsewhere = surprises_near(self.context.unique_sequences, self.others.values())

    def wants_held_out(self, whole: bool) -> bool:
        """Rows that are only pieces of sequences are tried for want of others."""
        return self._needs_held_out or (not self._old_stands_in and (whole or len(self.examples) < _FOLDS))

    def try_held_out(self) -> None:
        """Call it while `context` knows `update.train` only."""
        held_out, train = self.update.held_out.inputs, self.update.train.inputs
        known = fingerprints(train).added_to(self.context.fingerprints)
        self._try(self.context, held_out, fingerprints(held_out), known)

    def finish(self) -> None:
        """Call it once `context` has learned everything."""
        if not self.variant.sign_rules:
            return
        if not self._needs_held_out:
            self._try_stand_ins()
        self.context.fingerprints = self._prints.added_to(self.context.fingerprints)

    def _try_stand_ins(self) -> None:
        if self.update.old is not None and self._old_stands_in:
            self._try(self.update.old, self.examples.inputs, self._prints, self.context.fingerprints)
        # A Center that had too few sequences to hold any out knows them by heart.
        elif not self._reads_center or self.variant.schema.reserved_share:
            for fold, known in self._folds():
                rows, prints = self.examples.inputs.select(fold), self._prints.select(fold)
                self._try(self._stand_in(known), rows, prints, self._prints.select(known).added_to(NONE))

    @property
    def _reads_center(self) -> bool:
        top_down = self.variant.shared.term("top_down")
        return top_down is not None and top_down.novelty_weight > 0

    @property
    def _needs_held_out(self) -> bool:
        """Center may have been trained on the other rows."""
        return self._reads_center and self.update.held_out is not self.update.train

    @property
    def _old_stands_in(self) -> bool:
        old = self.update.old
        return old is not None and old.unique_sequences >= max(_ESTABLISHED, self._novel)

    def _folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows to try and those to learn, for as long as trials are wanted. Copies fall into the same fold."""
        if self._has_enough():
            return
        kinds = np.unique(self._prints.originals(), return_inverse=True)[1]
        folds = self.update.rng.permutation(kinds.max() + 1)[kinds] % _FOLDS
        for fold in range(min(_FOLDS, kinds.max() + 1) if kinds.any() else 0):
            known = self.update.rng.permutation(np.flatnonzero(folds != fold))
            lengths = self.examples.inputs.lengths[known]
            yield np.flatnonzero(folds == fold), known[lengths.cumsum() - lengths < _MOST_STEPS_OF_A_STAND_IN]
            if self._has_enough():
                return

    def _has_enough(self) -> bool:
        if not self._tried:
            return False
        own, rules = self.context.trials["surprise"], self.variant.sign_rules.values()
        # A stand-in for a large context takes long to make.
        wanted = _ENOUGH_TRIALS if self.examples.size < _MOST_STEPS_OF_A_STAND_IN else _ENOUGH_TRIALS // 2
        if len(own) + len(self._elsewhere) < wanted:
            return False
        usual = (
            all(rule.mean != "own" for rule in rules)
            and 0.05 < np.mean(np.append(self._elsewhere, 0) < own.mean()) < 0.9
        )
        return bool(usual) or len(own) >= _ENOUGH_OF_ITS_OWN

    def _stand_in(self, rows: np.ndarray) -> Context:
        known = self.examples.select(rows)
        stand_in = self.variant.counted_context(known, self.context.labels, self.update.rng)
        stand_in = replace(stand_in, **{name: getattr(self.context, name) for name in COUNTERS})
        self.variant.add_whole_sequences(stand_in, None, known.inputs)
        return stand_in

    def _try(self, tried: Context, rows: Sequences, prints: Fingerprints, known: np.ndarray) -> None:
        """A copy of a known row would pass for a triumph, so it is left out. Copies of other rows count once."""
        if not self.variant.sign_rules:
            return
        shared, context, old = self.variant.shared, self.context, self.update.old
        wanted = prints.new_to(known) & prints.firsts
        for earlier in self._tried:
            wanted &= ~prints.among(earlier.added_to(NONE))
        fresh = self.update.rng.permutation(np.flatnonzero(wanted))
        contested = bool(self._rivals and profiles(shared.terms))
        most = max(_LEAST_ROWS, np.sum(rows.lengths[fresh].cumsum() <= _MOST_STEPS))
        if not len(fresh := fresh[: min(most, _ROWS_AGAINST_RIVALS if contested else MOST_TRIALS)]):
            return
        rows, names = rows.select(fresh), panel(shared, tried, self._rivals, self.update.rng)
        # The credit for being small would flatter it where more data brings nothing, as over a small alphabet.
        tried = replace(tried, steps=self.examples.size + (old.steps if old else 0))
        contest = Discrepancy(shared, [tried, *(self._rivals[name] for name in names)])
        if names:
            context.temperature_losses = losses_with(context.temperature_losses, contest, 0, rows)
        if names and not contested:
            contest, names = Discrepancy(shared, [tried]), []
        drawn = 1 + np.arange(min(RIVALS, len(names)))
        found = trials_of(contest, [self.update.name, *names], 0, drawn, len(self._rivals), rows)
        context.trials = joined(context.trials, found)
        self._tried.append(prints.select(fresh))
