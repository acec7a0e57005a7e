"""95% confidence intervals."""

import math

Z = 1.959963984540054


def wilson(count: float, total: float) -> list[float] | None:
    """Wilson's interval for the share `count / total`.

    >>> [round(bound, 3) for bound in wilson(0, 10)]
    [0.0, 0.278]
    """
    if not total:
        return None
    centre, half = count + Z**2 / 2, Z * math.sqrt(count * (total - count) / total + Z**2 / 4)
    return [max(0.0, (centre - half) / (total + Z**2)), min(1.0, (centre + half) / (total + Z**2))]


def share(name: str, count: int, total: int) -> dict[str, float | list[float] | None]:
    """A share and its interval, which are None if there is nothing to count."""
    return {name: count / total if total else None, f"{name}_interval": wilson(count, total)}


def f1(hits: int, mistakes: int) -> dict[str, float | list[float] | None]:
    """F1 is `2 J / (1 + J)` for the share `J` of hits among hits, misses and false hits, so J's interval gives F1's."""
    bounds = wilson(hits, hits + mistakes)
    return {
        "f1": 2 * hits / (2 * hits + mistakes) if bounds else None,
        "f1_interval": bounds and [2 * bound / (1 + bound) for bound in bounds],
    }
