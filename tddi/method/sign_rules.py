"""How each kind of model reads its signs of novelty, which `routing.signs` measures."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Rule:
    """How one sign is standardised, and how it enters the novelty score.

    Attributes:
        weight: Its share in the blend of all signs.
        handicap: In standard deviations: alone, the sign counts this much less than the blend.
        guard: Whether it shows broken inputs. It then counts alone once it is far beyond its own trials.
        two_sided: Whether a low value is a sign as well.
        growth: Its spread shrinks with this power of the evidence.
        least_spread: The sign moves by about this much as a context grows, however alike its trials were.
        mean: What is usual in a context. `shrunk` is the pooled mean unless its trials clearly differ, and `lenient` is
            the same but never lower. `own` is the mean of its trials alone.
    """

    weight: float = 0.0
    handicap: float = math.inf
    guard: bool = False
    two_sided: bool = False
    growth: float = 0.0
    least_spread: float = 0.0
    mean: Literal["shrunk", "lenient", "own"] = "shrunk"


Rules = dict[str, Rule]

OF_TOKENS = {
    "surprise": Rule(0.4, handicap=0.2, growth=0.35),
    # A lead that was measured before similar contexts came is too large.
    "lead": Rule(1.0, mean="lenient"),
    "distance": Rule(1.0, handicap=0.5),
}
# The surprise of a vector is the size of its innovations, and a signal can be too quiet as well as too loud.
OF_FRAMES = {"surprise": Rule(1.0, two_sided=True, least_spread=0.05, mean="own")}
OF_SIGNALS = {
    # Its weight is just enough for it to stand in where there is no distance.
    "surprise": Rule(0.01, guard=True, two_sided=True, least_spread=0.3),
    "distance": Rule(1.0, least_spread=0.05, mean="own"),
    "level": Rule(guard=True, two_sided=True, least_spread=0.15),
    "roughness": Rule(guard=True, two_sided=True, least_spread=0.05),
}
