"""Trials: how a context scored rows of its own domain before it had learned them. Only the scores are kept.

The limit for "unknown", the temperature and the weights of the profiles are all fitted to the trials of all contexts.
They are a dict of arrays, with a row for each trial:

- `sizes`: how many distinct sequences the context had learned. `crowds`: how many rivals it had in the model.
- `evidence`: how much the row held.
- `surprise` and the other signs of novelty. `start`: how much more its first step surprised than a later one would.
- `top_down`: that term, for each step.
- `rivals`: hashes of the names of `RIVALS` contexts that stand for all others, and then of as many near ones. An
  empty place holds 0.
- `leads`, `[trials, rivals, terms]`: how far each was behind, in log-odds. The first term sums those of fixed weight.
- `gaps`: how far the first `RIVALS` were behind the winner, in the score that the sign `lead` reads.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tddi.data.sequences import Sequences
from tddi.data.tokenizer import stable_hash
from tddi.method.context import Context, Statistics
from tddi.method.discrepancy import Discrepancy, Scores
from tddi.method.shared import Shared
from tddi.method.terms.profile import fitted_profiles, profiles
from tddi.routing.signs import lead_sign, own_signs

Trials = Statistics

# A fixed number, so that adding a context costs the same however many there are.
RIVALS, _LEAST_RIVALS = 8, 2
MOST_TRIALS = 1024
# In log-odds. A row with the wrong domain would otherwise outweigh any number of others.
_MOST_LEAD = 30
# A trial says little about a context that has since grown this many times larger.
_OUTGROWN = 3
_TYPES = {"rivals": np.int16, "leads": np.float16}


def panel(shared: Shared, tried: Context, others: Mapping[str, Context], rng: np.random.Generator) -> list[str]:
    """The rivals of a trial: `RIVALS` drawn at random, and then the nearest ones."""
    names = list(others)
    if len(names) <= RIVALS or not profiles(shared.terms):
        return names[-RIVALS:]
    profile = profiles(shared.terms)[0]
    own, *sketches = (context.statistics[profile.name] for context in (tried, *others.values()))
    drawn = rng.choice(len(names), RIVALS, replace=False)
    nearest = np.setdiff1d(np.argsort(profile.distances(own, sketches)), drawn, assume_unique=True)[:RIVALS]
    return [names[place] for place in (*drawn, *nearest)]


def trials_of(
    contest: Discrepancy, names: Sequence[str], own: int, drawn: np.ndarray, crowd: int, rows: Sequences
) -> Trials:
    """The trials of the context in the column `own`. The columns `drawn` are a fair sample of its `crowd`."""
    terms, evidence = contest.sums(rows, measured_in=own), contest.evidence(rows)
    totals, rivals = contest.of_sequences(terms, rows.lengths), hashes(names)
    top_down = contest.total({name: terms[name][:, own] for name in terms.keys() & {"top_down"}}) / rows.lengths
    # Contexts of vectors differ too much for a sign in one to stand for the same in another.
    best = totals.argmin(1) if contest.profile and contest.profile.leads else np.full(len(rows), own)
    trials = {name: sign.values for name, sign in own_signs(contest, terms, best, evidence).items()}
    trials |= {
        "sizes": np.full(len(rows), contest.contexts[own].unique_sequences),
        "evidence": evidence,
        "top_down": top_down,
    }
    trials["start"] = _start(contest, terms, own, rows, evidence)
    if contest.profile is not None:
        scores = contest.lead_score(terms)
        sample = _quantiles(totals if scores is None else scores, drawn)
        totals[:, own] = np.inf
        np.put_along_axis(totals, sample, np.inf, axis=1)
        groups = sample, totals.argsort(1)[:, : min(RIVALS, contest.count - 1 - sample.shape[1])]
        trials["rivals"] = np.hstack([_filled(rivals[columns]) for columns in groups])
        trials["crowds"], leads = np.full(len(rows), crowd), _leads(contest, terms, rows, own)
        trials["leads"] = np.hstack([_filled(np.take_along_axis(leads, some[..., None], axis=1)) for some in groups])
        if scores is not None:
            trials["gaps"] = _filled(np.take_along_axis(_gaps(scores, own), sample, axis=1))
    return {name: array.astype(_TYPES.get(name, np.float32)) for name, array in trials.items()}


def surprises_near(size: int, contexts: Iterable[Context]) -> np.ndarray:
    """Those in the trials of the newer half of the contexts of about so many sequences."""
    alike = [own for own in contexts if max(size, own.unique_sequences) <= _OUTGROWN * min(size, own.unique_sequences)]
    return np.concatenate([[], *(own.trials["surprise"] for own in alike[len(alike) // 2 :] if own.trials)])


def joined(old: Trials, new: Trials) -> Trials:
    """The latest of both, without those of a far smaller context."""
    trials = {name: np.concatenate([old.get(name, array[:0]), array])[-MOST_TRIALS:] for name, array in new.items()}
    return current(trials, trials["sizes"][-1])


def current(trials: Trials, size: float) -> Trials:
    """Those that still describe a context of so many sequences."""
    kept = trials.get("sizes", np.zeros(0)) * _OUTGROWN >= size
    return {name: array[kept] for name, array in trials.items()} if np.any(kept) else {}


def with_leads(trials: Trials, rivals: int) -> Trials:
    """With the sign `lead`, in a model where a context has so many rivals. A lead over just one is not comparable."""
    if "gaps" not in trials:
        return trials
    present = trials["rivals"][:, :RIVALS] != 0
    ranked, counts = np.sort(np.where(present, trials["gaps"], np.nan), axis=1), present.sum(1, keepdims=True)
    middle = np.take_along_axis(ranked, np.hstack([(counts - 1) // 2, counts // 2]), axis=1).mean(1)
    comparable = counts[:, 0] >= min(rivals, _LEAST_RIVALS)
    return trials | {"lead": np.where(comparable, lead_sign(middle, trials["evidence"]), np.nan)}


def with_rivals(context: Context, rivals: np.ndarray) -> Context:
    """With no trace of its trials against any contexts but those of these `hashes`."""

    def cleared(trials: Trials) -> Trials:
        if "rivals" not in trials or (kept := np.isin(trials["rivals"], rivals) | (trials["rivals"] == 0)).all():
            return trials
        masks = {"rivals": kept, "leads": kept[..., None], "gaps": kept[:, :RIVALS]}
        return {key: array * masks[key] if key in masks else array for key, array in trials.items()}

    trials, validation = cleared(context.trials), cleared(context.validation)
    unchanged = trials is context.trials and validation is context.validation
    return context if unchanged else replace(context, trials=trials, validation=validation)


def with_names(context: Context, names: Mapping[str, str]) -> Context:
    """With its rivals under these new names."""

    def renamed(trials: Trials) -> Trials:
        if "rivals" not in trials:
            return trials
        old, new = hashes(names), hashes(names.values())
        found = trials["rivals"][..., None] == old
        return trials | {"rivals": np.where(found.any(2), new[found.argmax(2)], trials["rivals"])}

    return replace(context, trials=renamed(context.trials), validation=renamed(context.validation))


def pooled(parts: Sequence[Trials], sizes: Sequence[int], size: int) -> Trials:
    """The trials of a context of `size` sequences that is merged from contexts of these `sizes`.

    No others can be had without data, so they last until the merged context has outgrown its size of today.
    """
    tried = [(own, count) for own, count in zip(parts, sizes, strict=True) if own]
    largest = max((count for _, count in tried), default=0)
    kept = [
        own | {"sizes": own["sizes"] * (size / max(1, count))} for own, count in tried if count * _OUTGROWN >= largest
    ]
    if not kept:
        return {}
    # In turns, so that the latest trials are of all the parts.
    order = np.argsort(np.concatenate([np.linspace(1, 0, len(own["sizes"]), endpoint=False)[::-1] for own in kept]))
    names = [name for name in kept[0] if all(name in own for own in kept)]
    return {name: np.concatenate([own[name] for own in kept])[order[-MOST_TRIALS:]] for name in names}


def _start(contest: Discrepancy, terms: Scores, own: int, rows: Sequences, evidence: np.ndarray) -> np.ndarray:
    counted = [name for name in contest.step_scorers if contest.terms[name].novelty_weight]
    if all(len(contest.step_scorers[name].reach) == 1 for name in counted):
        return np.zeros(len(rows))
    first, whole = (contest.novelty_score(sums)[:, own] for sums in (contest.sums(rows.first(1), counted), terms))
    return np.where(evidence > 1, first - (whole - first) / (evidence - 1).clip(1), 0)


def _leads(contest: Discrepancy, terms: Scores, rows: Sequences, own: int) -> np.ndarray:
    fitted = {term.name: term.weight for term in fitted_profiles(contest.shared.terms)}
    fixed = contest.of_sequences({name: terms[name] for name in contest.terms if name not in fitted}, rows.lengths)
    scores = np.stack([fixed, *(weight * terms[name] for name, weight in fitted.items())], axis=2)
    leads = scores - scores[:, own, None]
    return (leads / contest.temperatures(rows.lengths)[:, None, None]).clip(-_MOST_LEAD, _MOST_LEAD)


def _quantiles(scores: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each row, up to `RIVALS` of the columns, at evenly spaced ranks."""
    kept = min(RIVALS, len(columns))
    return columns[scores[:, columns].argsort(1)[:, (2 * np.arange(kept) + 1) * len(columns) // max(1, 2 * kept)]]


def _gaps(scores: np.ndarray, own: int) -> np.ndarray:
    gaps = scores - scores.min(1, keepdims=True)
    gaps[np.arange(len(gaps)), scores.argmin(1)] = gaps[:, own]  # it is the rival of whichever beat it
    return gaps


def _filled(by_rival: np.ndarray) -> np.ndarray:
    filled = np.zeros((len(by_rival), RIVALS, *by_rival.shape[2:]), by_rival.dtype)
    filled[:, : by_rival.shape[1]] = by_rival
    return filled


def hashes(names: Iterable[str]) -> np.ndarray:
    """What stands for each context among the `rivals`."""
    return np.array([stable_hash(name) >> 48 | 1 for name in names], np.int16)
