"""The models that a study's settings describe."""

import pkgutil
from typing import Any

from tddi.data.tokenizer import RECIPE_TOKENIZER
from tddi.model import TDDI
from tddi.router import DomainRouter
from tddi.studies.settings import AVALANCHE, PART_NAMES, ExperimentSettings


def new_model(settings: ExperimentSettings, **options: Any) -> TDDI:
    """An untrained model, with any parts that the settings name. On recipes its task is cloze."""
    arguments: dict[str, Any] = _arguments(settings) | {"mask_current": settings.on_recipes} | options
    return TDDI(preset=settings.preset, merge=settings.merge, task=settings.task, **arguments)


def new_router(settings: ExperimentSettings, **options: Any) -> DomainRouter:
    """The same without targets."""
    arguments = {name: value for name, value in _arguments(settings).items() if name != "action_model"}
    return DomainRouter(merge=settings.merge is not False, **arguments | options)


def own_parts(settings: ExperimentSettings) -> dict[str, Any]:
    return {name: imported(name, path) for name in PART_NAMES if (path := getattr(settings, name))}


def imported(option: str, path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"--{option}: cannot import {path!r} ({error})") from error


def _arguments(settings: ExperimentSettings) -> dict[str, Any]:
    sizes = {"width": settings.width, "seed": settings.seed, "training": settings.training}
    # The layout is in doubt only for a user's own arrays, and reading has applied what the user said of those.
    settled = settings.channels_first is not None or settings.channels or settings.data == AVALANCHE
    form = {"kind": settings.kind, "channels_first": False if settled else None}
    return {**sizes, **form, "tokenizer": RECIPE_TOKENIZER if settings.on_recipes else None, **own_parts(settings)}
