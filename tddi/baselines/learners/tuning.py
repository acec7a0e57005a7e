"""Choose each method's main settings on the end of the training data."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

from tddi.baselines.learners.catalogue import find, settings_of

_MOST_GROWTH = 5
Results = dict[str, Any]
Points = list[tuple[str, Results]]


def first_points(names: list[str], given: dict[str, Results]) -> Points:
    """Each method with each point of its grid, less the settings that are given."""
    points = []
    for name in dict.fromkeys(part for whole in names for part in whole.split("+")):
        grid = {key: values for key, values in find(name).grid.items() if key not in given.get(name, {})}
        points += [(name, dict(zip(grid, values, strict=True))) for values in product(*grid.values()) if grid]
    return points


def tune(points: Points, validate: Callable[[Points], list[Results | None]]) -> dict[str, list[Results]]:
    """The validation accuracy of each point, and of those past an edge of a grid while the edge is best."""
    tuning: dict[str, list[Results]] = {}
    for _ in range(1 + _MOST_GROWTH):
        grown = {}
        for (name, point), outcome in zip(points, validate(points), strict=True):
            if outcome is not None:
                grown[name] = tuning.setdefault(name, [])
                grown[name].append({"settings": point, **outcome})
        if not (points := [(name, point) for name, tried in grown.items() for point in past_edges(name, tried)]):
            break
    return tuning


def past_edges(name: str, tried: list[Results]) -> Iterator[Results]:
    """The best point with a setting one geometric step further out, if its value is an edge and beats all others."""
    best = max(tried, key=lambda outcome: outcome["accuracy"])
    for key, edge in best["settings"].items():
        others = [outcome for outcome in tried if outcome["settings"][key] != edge]
        values = [outcome["settings"][key] for outcome in others]
        if not values or not all(type(value) in (int, float) for value in (edge, *values)):
            continue
        inner = min(values, key=lambda value: abs(value - edge))
        if min(values) < edge < max(values) or not inner or best["accuracy"] in [own["accuracy"] for own in others]:
            continue
        value = round(edge**2 / inner) if isinstance(edge, int) else float(f"{edge**2 / inner:.6g}")
        if value != edge and value not in values:
            with suppress(ValueError):  # the method allows no such value
                settings_of(name, {key: value})
                yield best["settings"] | {key: value}


def with_best(given: dict[str, Results], tuning: dict[str, list[Results]]) -> dict[str, Results]:
    best = {name: max(tried, key=lambda outcome: outcome["accuracy"]) for name, tried in tuning.items()}
    return given | {name: given.get(name, {}) | outcome["settings"] for name, outcome in best.items()}


def inherited(name: str, given: dict[str, Results]) -> Results:
    """A combination takes the settings of its parts."""
    return {key: value for part in (*name.split("+"), name) for key, value in given.get(part, {}).items()}
