"""What a variant of the method decides. Nothing else in the library asks which one it serves."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label
from tddi.method.center import Distance
from tddi.method.context import Context, Statistics
from tddi.method.objective import Objective
from tddi.method.part import Factory, trainable
from tddi.method.prediction import encoded_targets
from tddi.method.shared import Schema, Shared
from tddi.method.terms.term import Term
from tddi.settings import Settings
from tddi.training.batches import Batches, label_shares
from tddi.training.job import Job, Runtime

HELD_OUT_STEPS = 4096
_LEAST_STEPS, _LEAST_BATCH, _CHECKS = 100, 256, 8
_UNROTATED_RATE = 2
# In spreads of the targets: a real target that is missed by less is known.
_CLOSE_ENOUGH = 0.25


@dataclass(frozen=True)
class OwnParts:
    """The user's code, which replaces a variant's or adds to it. A saved model holds only its names."""

    processor: Factory | None = None
    center: Factory | None = None
    action_model: Factory | None = None
    discrepancy: Distance | None = None
    encoder: Callable[[Any], Any] | None = None
    terms: Sequence[Term] = ()

    def __post_init__(self) -> None:
        for name in set(self.names) - {"terms"}:
            part = getattr(self, name)
            if not callable(part) or (isinstance(part, nn.Module) and name not in ("discrepancy", "encoder")):
                raise TypeError(f"{name}= takes a function or a class, not a {type(part).__name__} object")
        if not isinstance(self.terms, list | tuple) or not all(isinstance(term, Term) for term in self.terms):
            raise TypeError("terms= takes a list of objects of subclasses of tddi.Term")
        names = [getattr(term, "name", None) for term in self.terms]
        if len(set(names)) < len(names) or not all(isinstance(name, str) and name.isidentifier() for name in names):
            raise ValueError(f"each term needs a `name` of its own, of letters, digits and underscores: {names}")

    @property
    def names(self) -> list[str]:
        return [part.name for part in fields(self) if getattr(self, part.name) not in (None, (), [])]


@dataclass(frozen=True, eq=False)
class Update:
    """What one context learns in one call.

    Attributes:
        old: The context before, which stays as it is; None for a new one.
        labels: All of the context's own labels, old and new.
        held_out: Examples to check on. Where data is too scarce to share, it is `train` itself.
    """

    name: str
    old: Context | None
    labels: list[Label]
    train: Examples
    held_out: Examples
    rng: np.random.Generator
    runtime: Runtime


class Variant(ABC):
    """Builds and pretrains the shared networks, lists the terms of the discrepancy, and fits contexts.

    Attributes:
        name: What a saved model and `describe` call it.
        has_unknown: Whether contexts are calibrated on held-out data.
    """

    name: ClassVar[str]
    has_unknown: ClassVar[bool] = True

    def __init__(self, settings: Settings, own: OwnParts, schema: Schema) -> None:
        self.settings, self.own = settings, own
        self.shared = self._networks(schema).requires_grad_(False).eval()

    @property
    def schema(self) -> Schema:
        return self.shared.schema

    @property
    def two_sided_novelty(self) -> bool:
        """Whether a sequence can also be unknown by fitting too well."""
        return False

    @classmethod
    @abstractmethod
    def pretrained(
        cls,
        settings: Settings,
        own: OwnParts,
        schema: Schema,
        examples: Examples,
        rng: np.random.Generator,
        runtime: Runtime,
    ) -> Self:
        """With the shared networks trained. The processor that they were trained with is dropped."""

    @abstractmethod
    def split(self, examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
        """The `train` and `held_out` parts of an update."""

    @abstractmethod
    def fit(self, update: Update) -> Context:
        """A context that knows what the old one did, and `update.train`."""

    @abstractmethod
    def absorb(self, context: Context, examples: Examples) -> None:
        """Add examples in closed form to a context that is not in a model yet."""

    @abstractmethod
    def restore(self, labels: list[Label], tensors: dict[str, Tensor]) -> Context:
        """A context with the processor and the head that `Context.tensors` saved."""

    @abstractmethod
    def masked(self, sequences: Sequences, steps: np.ndarray) -> Sequences:
        """The sequences with something that says nothing in place of some steps."""

    @abstractmethod
    def _networks(self, schema: Schema) -> Shared: ...

    @abstractmethod
    def _default_terms(self) -> list[Term]: ...

    def _choose_terms(self) -> None:
        """The variant's terms, then the user's terms and weights. A term without weight is left out."""
        terms = {term.name: copy(term) for term in (*self._default_terms(), *self.own.terms)}
        for key, weight in self.settings.weights.items():
            name, _, part = key.partition(".")
            if name not in terms or not isinstance(getattr(terms[name], part or "weight", None), int | float):
                raise ValueError(f"weights= names {key!r}, but this model's terms are {', '.join(terms)}")
            setattr(terms[name], part or "weight", float(weight))
            if not part and not weight:
                del terms[name]
        if not any(term.weight for term in terms.values()):
            raise ValueError("every term has the weight 0, so nothing could tell contexts apart")
        self.shared.terms = list(terms.values())

    def statistics(self, old: Context | None, inputs: Sequences, terms: Sequence[Term] = ()) -> dict[str, Statistics]:
        """Those of some terms or of all, for an old context's data and these inputs."""
        inputs, statistics = inputs.without_empty(), {}
        for term in terms or self.shared.terms:
            arrays = term.add(old.statistics[term.name] if old else None, inputs)
            statistics[term.name] = {name: np.asarray(array) for name, array in arrays.items()}
        return statistics

    def _mistaken(self, update: Update) -> np.ndarray:
        """For each sequence of `update.train`, whether it deserves more than being counted."""
        examples, inputs = update.train, update.train.inputs
        if update.old is None or not self.settings.skip_known:
            return np.ones(len(examples), bool)
        answers = encoded_targets(self.shared, update.old, inputs)
        errors = (answers[inputs.rows] if self.schema.per_sequence else answers) - examples.labels
        return inputs.sums(np.abs(errors) > _CLOSE_ENOUGH) > 0

    @property
    def loss_names(self) -> list[str]:
        """Center is trained only for a term that reads it."""
        return ["task"] * bool(self.schema.task) + ["center"] * bool(self.shared.term("top_down"))

    def parameter_groups(
        self, modules: Collection[nn.Module], rate: float, embedding: Tensor | None = None, embedding_rate: float = 0
    ) -> list[dict[str, Any]]:
        """The optimiser's groups for the trainable weights of some modules. An embedding's rows are of unit scale."""
        output = self.shared.action_model and self.shared.action_model.output.weight
        groups = []
        for weights in trainable(nn.ModuleList(modules)):
            hidden = weights.ndim == 2 and weights is not output and weights is not embedding
            factor = embedding_rate if weights is embedding else 1 if hidden else _UNROTATED_RATE
            groups.append({"params": [weights], "lr": rate * factor, "hidden": hidden})
        return groups

    def _start_output(self, examples: Examples) -> np.ndarray | None:
        """Start the output layer at the labels' frequencies, and return those."""
        if self.schema.task is None:
            return None
        output = self.shared.action_model.output
        nn.init.normal_(output.weight, std=0.02)
        if self.schema.task != "classes":
            return None
        shares = label_shares(examples, len(self.schema.labels), self.schema.per_sequence)
        output.bias.data = output.bias.new_tensor(np.log(shares))
        return shares

    def _pretraining_job(
        self,
        objective: Objective,
        processor: nn.Module | None,
        train: Examples,
        held_out: Examples,
        seed: int,
        **embedding: Any,
    ) -> Job:
        training, shared = self.settings.training, self.shared
        budget = training.pretrain_epochs * train.size
        size = min(training.batch_size, max(_LEAST_BATCH, int(budget / training.pretrain_steps) // 64 * 64))
        steps = min(training.pretrain_steps, max(_LEAST_STEPS, int(budget / size)))
        used = processor, shared.center if "center" in self.loss_names else None, shared.action_model
        modules = [module for module in used if module is not None and self.loss_names]
        groups = self.parameter_groups(modules, training.learning_rate, **embedding)
        batches = Batches(train, None, size, steps, seed)
        return Job("pretrain", objective, modules, groups, batches, held_out, -(-steps // _CHECKS), _CHECKS)

    def _fix(self, **facts: Any) -> None:
        """Add what pretraining has found to the schema."""
        self.shared.schema = replace(self.schema, **facts)
