"""The signs of novelty: a few numbers for each sequence, all higher where no context explains it.

- `surprise`: the terms of steps under the winning context, each with its `novelty_weight`, for a unit of evidence.
- `lead`: minus the root of how far the winner is ahead of the median rival. No rival knows a new topic any better.
- `distance`: the logarithm of the distance to the winner's profile, where the profile has one.

A sign that a sequence cannot show, such as the lead of a lone context, is NaN.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tddi.method.discrepancy import DISTANCE, Discrepancy, Scores

# A lead grows with this power of the evidence, which is less than 1 because the words of a sequence share a topic.
_LEAD_GROWTH = 0.65


@dataclass(frozen=True)
class Rule:
    """How a sign is read.

    Attributes:
        weight: Its share in the novelty score.
        growth: Its spread shrinks with this power of the evidence.
        handicap: In standard deviations: alone, the sign counts this much less than the blend of all signs.
        only_lenient: Whether a context's own trials can only raise what is usual for it, and never lower it.
    """

    weight: float
    growth: float = 0.0
    handicap: float = np.inf
    only_lenient: bool = False


RULES = {
    "surprise": Rule(0.4, growth=0.35, handicap=0.5),
    # A lead that was measured before similar contexts came is too large.
    "lead": Rule(1.0, only_lenient=True),
    "distance": Rule(1.0, handicap=0.5),
}


class Sign(NamedTuple):
    """For each sequence, a value and the column of the context that it is measured in."""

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
    """The signs that do not depend on the rivals."""
    rows, surprises = np.arange(len(best)), np.zeros((len(best), discrepancy.count)) + discrepancy.novelty_score(terms)
    # A small context can win by its topic, and yet spell worse than any other.
    least = surprises.argmin(1) if discrepancy.profile and discrepancy.profile.leads else best
    distances = terms[DISTANCE][rows, best] if DISTANCE in terms else np.full(len(best), np.nan)
    return {"surprise": Sign(surprises[rows, least] / evidence.clip(1), least), "distance": Sign(distances, best)}


def lead_sign(lead: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    return -np.sqrt(lead / evidence.clip(1) ** _LEAD_GROWTH)
