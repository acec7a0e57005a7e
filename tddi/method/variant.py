"""What a variant of the method decides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label, Targets
from tddi.method.center import Distance
from tddi.method.context import Context, Statistics
from tddi.method.direct_heads import DirectHead, direct_head_of
from tddi.method.objective import Objective
from tddi.method.part import Factory, trainable
from tddi.method.prediction import answers
from tddi.method.shared import Schema, Shared
from tddi.method.sign_rules import OF_TOKENS, Rules
from tddi.method.terms.bottom_up import NGrams, Spelling
from tddi.method.terms.profile import Profile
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
    encoder: Any = None
    terms: Sequence[Term] = ()

    def __post_init__(self) -> None:
        for name in set(self.names) - {"terms", "encoder"}:
            part = getattr(self, name)
            if not callable(part) or (isinstance(part, nn.Module) and name != "discrepancy"):
                raise TypeError(f"{name}= takes a function or a class, not a {type(part).__name__} object")
        if not isinstance(self.terms, list | tuple) or not all(isinstance(term, Term) for term in self.terms):
            raise TypeError("terms= takes a list of objects of subclasses of tddi.Term")
        names = [getattr(term, "name", None) for term in self.terms]
        if len(set(names)) < len(names) or not all(isinstance(name, str) and name.isidentifier() for name in names):
            raise ValueError(f"each term needs a `name` of its own, of letters, digits and underscores: {names}")

    @property
    def names(self) -> list[str]:
        return [part.name for part in fields(self) if getattr(self, part.name) not in (None, (), [])]

    def replace_a_network(self, runtime: Runtime) -> bool:
        """Whether the user studies the networks, which must then be trained and used even where they add little."""
        return any((self.processor, self.center, self.action_model, self.discrepancy, runtime.loss))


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
        keeps_target_scale: Whether its heads hold real targets in the scale of a context's first ones.
    """

    name: ClassVar[str]
    keeps_target_scale: ClassVar[bool] = False

    def __init__(self, settings: Settings, own: OwnParts, schema: Schema) -> None:
        self.settings, self.own = settings, own
        self.shared = self._networks(schema).requires_grad_(False).eval()

    @property
    def schema(self) -> Schema:
        return self.shared.schema

    @property
    def direct_head(self) -> DirectHead | None:
        return direct_head_of(self.schema)

    @property
    def has_macro_states(self) -> bool:
        return True

    def compares_heads(self, context: Context) -> bool:
        """Whether the head on the ActionModel answers where it has done better than the direct head."""
        return bool(self.schema.direct_head and self.shared.action_model)

    @property
    def sign_rules(self) -> Rules:
        """How it reads each sign of novelty. With none, it has no "unknown"."""
        return OF_TOKENS

    @property
    def step_rules(self) -> Rules:
        """The same for a stream, which shows only its surprise."""
        return {"surprise": OF_TOKENS["surprise"]}

    def has_steps(self, context: Context) -> bool:
        """False for a context of single vectors."""
        return True

    def completed(self, inputs: Sequences, old: Context | None, others: Collection[Context]) -> Sequences:
        """Inputs that a context is to learn, with their gaps filled."""
        return inputs

    def corrected(self, context: Context, inputs: Sequences, targets: Targets) -> Context:
        """A context that began without targets, made ready to learn from these."""
        return context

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
    def merge_networks(self, context: Context, other: Context, places: list[int]) -> None:
        """Add another's processor to a context that is not in a model yet, and widen its head to its `labels`.

        `places` gives the index in `context` of each of the other's labels.
        """

    def adopted(self, name: str, context: Context, runtime: Runtime) -> Context:
        """A context that was fitted beside other shared networks, made to fit these."""
        return context

    @abstractmethod
    def counted_context(self, examples: Examples, labels: list[Label], rng: np.random.Generator) -> Context:
        """A context that can score steps, with no head and no gradient step."""

    @abstractmethod
    def restore(self, labels: list[Label], tensors: dict[str, Tensor]) -> Context:
        """A context with the processor and the head that `Context.tensors` saved."""

    @abstractmethod
    def masked(self, sequences: Sequences, steps: np.ndarray) -> Sequences:
        """The sequences with something that says nothing in place of some steps."""

    @abstractmethod
    def _networks(self, schema: Schema) -> Shared: ...

    @abstractmethod
    def _default_terms(self, center_asked: bool) -> list[Term]:
        """With `center_asked`, the user wants Center to be trained and to count, even where it would earn nothing."""

    def _choose_terms(self, runtime: Runtime) -> None:
        """The variant's terms, then the user's terms and weights. A term without weight is left out."""
        asked = bool(self.own.replace_a_network(runtime) or runtime.trainer)
        asked |= any(key.startswith("top_down") for key in self.settings.weights)
        terms = {term.name: copy(term) for term in (*self._default_terms(asked), *self.own.terms)}
        for key, weight in self.settings.weights.items():
            name, _, part = key.partition(".")
            if name not in terms or not isinstance(getattr(terms[name], part or "weight", None), int | float):
                raise ValueError(f"weights= names {key!r}, but this model's terms are {', '.join(terms)}")
            setattr(terms[name], part or "weight", float(weight))
            if not part and isinstance(terms[name], Profile):
                terms[name].prior_strength = 0.0  # type: ignore[attr-defined]
            if not part and not weight:
                del terms[name]
        if not isinstance(terms.get(NGrams.name), NGrams):
            terms = {name: term for name, term in terms.items() if not isinstance(term, Spelling)}
        if not any(term.weight for term in terms.values()):
            raise ValueError("every term has the weight 0, so nothing could tell contexts apart")
        self.shared.terms = list(terms.values())

    def add_whole_sequences(self, context: Context, source: Context | None, inputs: Sequences) -> None:
        """Give the terms of whole sequences the statistics of `source` and of these inputs, which are not pieces."""
        context.statistics = context.statistics | self._added(source, inputs, per_step=False)

    def _step_statistics(self, source: Context | None, inputs: Sequences) -> dict[str, Statistics]:
        """Those of `source`, with these inputs added to the terms of steps."""
        return (source.statistics if source else {}) | self._added(source, inputs, per_step=True)

    def _added(self, source: Context | None, inputs: Sequences, per_step: bool) -> dict[str, Statistics]:
        terms = (term for term in self.shared.terms if term.per_step == per_step)
        added = {term.name: term.add(source.statistics[term.name] if source else None, inputs) for term in terms}
        return {name: {key: np.asarray(array) for key, array in arrays.items()} for name, arrays in added.items()}

    def _mistaken(self, update: Update) -> np.ndarray:
        """For each sequence of `update.train`, whether it deserves more than being counted."""
        examples, inputs = update.train, update.train.inputs
        if update.old is None or not self.settings.skip_known:
            return np.ones(len(examples), bool)
        found, (mean, spread) = answers(self.shared, update.old, inputs), update.old.target_scale
        errors = ((found[inputs.rows] if self.schema.per_sequence else found) - mean) / spread - examples.labels
        return inputs.sums(np.abs(errors) > _CLOSE_ENOUGH) > 0

    @property
    def loss_names(self) -> list[str]:
        """Center is trained only for a term that reads it."""
        top_down = self.shared.term("top_down")
        reads_center = top_down is not None and getattr(top_down, "center", 1) > 0
        trained = {"task": self.shared.action_model is not None, "center": reads_center}
        return [name for name, wanted in trained.items() if wanted]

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
        if self.shared.action_model is None:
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
        modules = [module for module in used if module is not None]
        groups = self.parameter_groups(modules, training.learning_rate, **embedding)
        batches = Batches(train, None, size, steps, seed)
        return Job("pretrain", objective, modules, groups, batches, held_out, -(-steps // _CHECKS), _CHECKS)

    def _fix(self, **facts: Any) -> None:
        """Add what pretraining has found to the schema."""
        self.shared.schema = replace(self.schema, **facts)
