"""Continual learning on sequences by top-down domain inference."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tddi.adaptation.request import AdaptationError
    from tddi.baselines.learners.method import Method
    from tddi.commands.evaluate import evaluate
    from tddi.commands.monitor import monitor
    from tddi.data.tokenizer import Tokenizer
    from tddi.encoders import HuggingFaceEncoder, SentenceEncoder
    from tddi.experts.adapters import RoutedAdapters
    from tddi.experts.model import RoutedModel
    from tddi.io.tables import read
    from tddi.method.objective import Outputs
    from tddi.method.part import Windowed
    from tddi.method.terms.term import Term
    from tddi.model import TDDI
    from tddi.router import DomainRouter, load
    from tddi.routing.explanation import Explanation
    from tddi.routing.result import Routing
    from tddi.settings import Training
    from tddi.sklearn import DomainClassifier
    from tddi.studies.compare.study import compare
    from tddi.studies.experiment import experiment
    from tddi.studies.sweep import sweep

__all__ = [
    "TDDI",
    "AdaptationError",
    "DomainClassifier",
    "DomainRouter",
    "Explanation",
    "HuggingFaceEncoder",
    "Method",
    "Outputs",
    "RoutedAdapters",
    "RoutedModel",
    "Routing",
    "SentenceEncoder",
    "Term",
    "Tokenizer",
    "Training",
    "Windowed",
    "compare",
    "evaluate",
    "experiment",
    "load",
    "monitor",
    "read",
    "sweep",
]

# Imported on first use, so that the command starts without torch.
_HOMES = {
    "TDDI": "model",
    "AdaptationError": "adaptation.request",
    "DomainRouter": "router",
    "HuggingFaceEncoder": "encoders",
    "SentenceEncoder": "encoders",
    "load": "router",
    "monitor": "commands.monitor",
    "evaluate": "commands.evaluate",
    "Explanation": "routing.explanation",
    "DomainClassifier": "sklearn",
    "Method": "baselines.learners.method",
    "RoutedAdapters": "experts.adapters",
    "RoutedModel": "experts.model",
    "Routing": "routing.result",
    "Tokenizer": "data.tokenizer",
    "Training": "settings",
    "Windowed": "method.part",
    "Term": "method.terms.term",
    "Outputs": "method.objective",
    "compare": "studies.compare.study",
    "experiment": "studies.experiment",
    "read": "io.tables",
    "sweep": "studies.sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tddi' has no attribute {name!r}")
    return getattr(import_module(f"tddi.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
