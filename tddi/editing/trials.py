"""The trials of a merged context, from those of its parts.

No row is left to try it on, and its parts knew less than it does. But a tally of n-grams tells how well it predicts
each of its own entries from the others, and so by how much merging has changed the surprise at a new row. A sketch of
signals tells the same of their distance.
"""

from collections.abc import Sequence

import numpy as np

from tddi.method.context import Context
from tddi.method.shared import Shared
from tddi.method.terms.bottom_up import NGrams, Spelling
from tddi.method.terms.profile import HashedProfile, KernelProfile, profiles
from tddi.routing.trials import RIVALS, Trials, pooled
from tddi.statistics.ngrams import LETTERS, VIEWS
from tddi.statistics.own_distance import OwnDistance

# Rivals usually grow as well, so only this share of a context's gain widens its lead.
_SHARE_IN_LEAD = 0.5
_LEAST_LIKENESS = 0.8


def merged_trials(shared: Shared, parts: Sequence[Context], merged: Context) -> tuple[Trials, Trials]:
    """Its `trials` and its `validation`."""
    sizes, size, after = [part.unique_sequences for part in parts], merged.unique_sequences, _costs(shared, merged)
    gains = [{view: cost - after[view] for view, cost in _costs(shared, part).items()} for part in parts]

    def of_all(trials: list[Trials]) -> Trials:
        moved = [
            _with_distances(shared, part, merged, _moved(shared, merged, own, gain))
            for part, own, gain in zip(parts, trials, gains, strict=True)
        ]
        found = pooled(moved, sizes, size)
        # A narrow context leads by far more than a broad one will.
        if "gaps" in found and _is_broader(shared, parts, merged):
            found["gaps"] = np.full_like(found["gaps"], np.nan)
        return found

    # A validation set takes the place of the trials, so one that covers only some parts would speak for all.
    validation = [part.validation for part in parts]
    return of_all([part.trials for part in parts]), of_all(validation) if all(validation) else {}


def _is_broader(shared: Shared, parts: Sequence[Context], merged: Context) -> bool:
    """Whether the parts were about different things, so that two of its rows are less alike than two of a part's."""
    if not isinstance(shared.term(HashedProfile.name), HashedProfile):
        return False

    def likeness(contexts: Sequence[Context]) -> float:
        """The mean cosine between a row and the others of its context. Rows have unit length."""
        sketches = [own.statistics[HashedProfile.name] for own in contexts]
        counts, squares = np.array([(own["count"], own["mean"] @ own["mean"]) for own in sketches]).T
        return np.sum(counts * squares - 1) / max(1, np.sum(counts - 1))

    return likeness([merged]) < _LEAST_LIKENESS * likeness(parts)


def _with_distances(shared: Shared, part: Context, merged: Context, trials: Trials) -> Trials:
    """New signals are further from a sketch than its own rows are, by an excess that falls as one over their number."""
    profile = shared.term(KernelProfile.name)
    if not isinstance(profile, KernelProfile) or not (shown := np.isfinite(trials.get("distance", []))).any():
        return trials
    sketches = [own.statistics[profile.name] for own in (part, merged)]
    before, after = (OwnDistance(sketch, profile.channels).mean_square for sketch in sketches)
    found = float(np.expm1(trials["distance"][shown].mean()))
    expected = after + max(0, found - before) * int(sketches[0]["count"]) / int(sketches[1]["count"])
    return trials | {"distance": trials["distance"] + np.float32(np.log1p(expected) - np.log1p(found))}


def _costs(shared: Shared, context: Context) -> dict[str, float]:
    """For each view, the weighted cost of a symbol that the context has not learned."""
    term = shared.term(NGrams.name)
    views = term.views if isinstance(term, NGrams) else {}
    return {
        name: weight * VIEWS[name].left_out_cost(context.statistics[NGrams.name][name])
        for name, weight in views.items()
    }


def _moved(shared: Shared, merged: Context, trials: Trials, gains: dict[str, float]) -> Trials:
    """As they would have come out if each symbol of each view had cost so much less."""
    if not trials or not gains:
        return trials
    ngrams, spelling = shared.term(NGrams.name), shared.term(Spelling.name)
    assert ngrams is not None
    # In units of evidence, which are letters in text and otherwise tokens.
    steps, evidence = merged.steps, trials["evidence"]
    letters = merged.statistics[NGrams.name][LETTERS.name][:, -1].sum() if LETTERS.name in gains else steps
    units = letters if spelling else steps
    gain = sum(own * (letters if view == LETTERS.name else steps) for view, own in gains.items()) / units
    moved = {"surprise": trials["surprise"] - ngrams.novelty_weight * gain}
    if spelling:
        moved["surprise"] -= spelling.novelty_weight * gains[LETTERS.name]
    if "leads" in trials:
        lead, present = (_SHARE_IN_LEAD * ngrams.weight * gain * evidence)[:, None], trials["rivals"] != 0
        temperatures = profiles(shared.terms)[0].temperatures(evidence * steps / units, np.ones(len(evidence)))
        moved["leads"] = trials["leads"].copy()
        moved["leads"][..., 0] += present * lead / temperatures[:, None]
        if "gaps" in trials:
            moved["gaps"] = (trials["gaps"] + present[:, :RIVALS] * lead).clip(0)
    return trials | {name: array.astype(trials[name].dtype) for name, array in moved.items()}
