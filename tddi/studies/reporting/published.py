"""The figures of Romain Mouret (2021), github.com/rom1mouret/domain_identification, by width."""

import re
from typing import Any

_NAMED = {"error_step_oracle": {16: 0.0731, 32: 0.0223, 48: 0.0077}}
_NAMED |= {"accuracy_oracle": {16: 0.541, 32: 0.5724, 48: 0.582}}
_BY_CONTEXTS = {None: _NAMED, 105: {"error_sequence": {16: 0.287, 32: 0.163}}}
_PROTOCOL = {"shift": "permuted", "domains": 7, "adapt": False, "interleave": False, "context_tokens": None}


def by_width(settings: dict[str, Any]) -> dict[str, dict[int, float]]:
    """The published figures by the name of our metric, if the settings are their protocol on their corpus."""
    on_recipe_box = re.search(r"recipe[-_ ]?box", settings["data"] or "", re.IGNORECASE)
    matches = on_recipe_box and all(settings[name] == value for name, value in _PROTOCOL.items())
    return _BY_CONTEXTS.get(settings["contexts"], {}) if matches else {}


def comparable(settings: Any) -> dict[str, float]:
    """The same at the width of an experiment's settings."""
    return {metric: own[settings.width] for metric, own in by_width(vars(settings)).items() if settings.width in own}
