"""The signs of novelty: a few numbers for each sequence, which stand out where no context explains it.

- `surprise`: the terms of steps, each with its `novelty_weight`, for a unit of evidence.
- `lead`: minus the root of how far the winner is ahead of the median rival. A new topic suits all contexts alike.
- `distance` to the nearest profile and, for signals, `level` and `roughness`: the profile measures these.

A sign that a sequence cannot show, such as the lead of a lone context, is NaN.
"""

from typing import NamedTuple

import numpy as np

from tddi.method.discrepancy import SIGN, Discrepancy, Scores

# A lead grows with this power of the evidence, which is less than 1 because the words of a sequence share a topic.
_LEAD_GROWTH = 0.65
_LARGER = 3


class Sign(NamedTuple):
    """For each sequence, a value and the column of the context that it is measured in.

    With several rows of `contexts`, it is standardised in each, and the mean counts.
    """

    values: np.ndarray
    contexts: np.ndarray


Signs = dict[str, Sign]


def signs_of(discrepancy: Discrepancy, terms: Scores, best: np.ndarray, evidence: np.ndarray) -> Signs:
    """From the `Discrepancy.sums` of some sequences, and the column of each one's winner."""
    signs, totals = own_signs(discrepancy, terms, best, evidence), discrepancy.lead_score(terms)
    if totals is not None and discrepancy.count > 1:
        ranked = np.sort(totals, axis=1)
        middle = ranked[:, [discrepancy.count // 2, (discrepancy.count + 1) // 2]].mean(1)
        signs["lead"] = Sign(lead_sign(middle - ranked[:, 0], evidence), best)
    return signs


def own_signs(discrepancy: Discrepancy, terms: Scores, best: np.ndarray, evidence: np.ndarray) -> Signs:
    """All but the lead."""
    surprises = np.zeros((len(best), discrepancy.count)) + discrepancy.novelty_score(terms)
    least = best
    if discrepancy.profile and discrepancy.profile.leads:
        # A small context can win by its topic, and yet spell far worse than a large one.
        eligible = discrepancy.sizes >= _LARGER * discrepancy.sizes[best, None]
        eligible[np.arange(len(best)), best] = True
        least = np.where(eligible, surprises, np.inf).argmin(1)
    measured = {name.removeprefix(SIGN): pairs.T for name, pairs in terms.items() if name.startswith(SIGN)}
    signs = {name: Sign(values, columns.astype(np.int64)) for name, (values, columns) in measured.items()}
    return {
        "surprise": Sign(surprises[np.arange(len(best)), least] / evidence.clip(1), np.stack([least, best]))
    } | signs


def lead_sign(lead: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    return -np.sqrt(lead / evidence.clip(1) ** _LEAD_GROWTH)
