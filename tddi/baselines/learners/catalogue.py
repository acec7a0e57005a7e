"""The methods by name."""

import math
import pkgutil
from dataclasses import MISSING, fields, make_dataclass
from functools import cache
from typing import Any

from tddi.baselines.learners.agem import AGEM
from tddi.baselines.learners.bounds import Joint, SlidingWindow
from tddi.baselines.learners.closed_form import ClosedForm
from tddi.baselines.learners.cwr import AR1, CWR, CWRPlus
from tddi.baselines.learners.derpp import DERPlusPlus
from tddi.baselines.learners.ewc import EWC
from tddi.baselines.learners.expert_gate import ExpertGate
from tddi.baselines.learners.fecam import FeCAM
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.frozen import LDA, Centroid, Neighbours
from tddi.baselines.learners.gem import GEM
from tddi.baselines.learners.generative import GenerativeReplay
from tddi.baselines.learners.independent import Independent
from tddi.baselines.learners.lookup import LookUp
from tddi.baselines.learners.lwf import LwF
from tddi.baselines.learners.method import Method
from tddi.baselines.learners.multihead import MultiHead
from tddi.baselines.learners.progressive import Progressive
from tddi.baselines.learners.prompts import LearningToPrompt
from tddi.baselines.learners.ranpac import RanPAC
from tddi.baselines.learners.replay import Replay
from tddi.baselines.learners.si import SI
from tddi.baselines.learners.sparse import KWinners
from tddi.baselines.learners.topdown import TopDown
from tddi.settings import check_count

FAMILIES: dict[str, dict[str, type[Method]]] = {
    "TDDI": {"tddi": TopDown},
    "bounds": {"finetune": FineTuning, "joint": Joint, "window": SlidingWindow},
    "regularisation": {"ewc": EWC, "si": SI, "lwf": LwF},
    "memory": {"replay": Replay, "derpp": DERPlusPlus, "generative": GenerativeReplay, "gem": GEM, "agem": AGEM},
    "architecture": {
        "multihead": MultiHead,
        "independent": Independent,
        "expert_gate": ExpertGate,
        "closed_form": ClosedForm,
        "lookup": LookUp,
        "progressive": Progressive,
        "kwinners": KWinners,
        "cwr": CWR,
        "cwr_plus": CWRPlus,
        "ar1": AR1,
        "l2p": LearningToPrompt,
    },
    "frozen features": {"centroid": Centroid, "neighbours": Neighbours, "lda": LDA, "ranpac": RanPAC, "fecam": FeCAM},
}
BUILT_IN = {name: method for family in FAMILIES.values() for name, method in family.items()}
DEFAULT = [*BUILT_IN, "ewc+replay"]
_SHARES = ("share", "decay", "shrinkage", "raw")
_MAY_BE_ZERO = ("strength", "margin", "boost", "alpha", "beta", "raw")


@cache
def find(name: str) -> type[Method]:
    """A built-in method, a regulariser with a memory such as `ewc+replay`, or the class at an import path."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if "+" in name:
        return _combined(name)
    if ":" not in name:
        raise ValueError(
            f"--methods: {name!r} is none of {', '.join(BUILT_IN)}, nor an import path such as my_module:MyMethod"
        )
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"--methods: cannot import {name!r} ({error})") from error
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise TypeError(f"--methods: {name!r} is not a subclass of tddi.Method")
    return found


def family_of(name: str) -> str:
    return next((family for family, names in FAMILIES.items() if name.split("+")[-1] in names), "own")


def settings_of(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """All of a method's settings: its defaults, and over them those given, once checked."""
    defaults = {field.name: field.default for field in fields(find(name))[1:] if field.init}
    for key, value in given.items():
        if key not in defaults:
            raise ValueError(f"{name} has no setting {key!r}; it has {', '.join(defaults) or 'none'}")
        if family_of(name) != "own":
            _check(name, key, value, defaults[key])
    return {key: value for key, value in (defaults | given).items() if value is not MISSING}


def _check(name: str, key: str, value: Any, default: Any) -> None:
    if isinstance(default, int):
        check_count(f"{key} of {name}", value)
    elif isinstance(default, float):
        most = 1 if key in _SHARES else math.inf
        is_number = isinstance(value, int | float) and math.isfinite(value)
        if not is_number or not (0 < value <= most or (value == 0 and key in _MAY_BE_ZERO)):
            raise ValueError(f"{key} of {name} must be a positive number{' up to 1' * (most == 1)}, but got {value!r}")


def _combined(name: str) -> type[Method]:
    first, _, second = name.partition("+")
    regularisers, memories = FAMILIES["regularisation"], FAMILIES["memory"]
    if first not in regularisers or second not in memories:
        raise ValueError(
            f"--methods: {name!r} must be one of {', '.join(regularisers)}, a plus, and one of {', '.join(memories)}"
            + "; CWR+ is cwr_plus" * (first == "cwr")
        )
    return make_dataclass(name, [], bases=(regularisers[first], memories[second]), eq=False)
