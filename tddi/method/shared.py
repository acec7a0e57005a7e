"""What pretraining makes, and every context shares."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from tddi.data.inputs import Form
from tddi.data.targets import Label
from tddi.method.action_model import ActionModel
from tddi.method.center import Center
from tddi.method.part import Part
from tddi.settings import Settings, Task
from tddi.statistics.table import Stored, Table

if TYPE_CHECKING:
    from tddi.method.terms.term import Term


@dataclass(frozen=True)
class Schema:
    """What the first training fixes.

    Attributes:
        form: Whether steps came as text, ids or vectors.
        labels: The labels of pretraining.
        per_sequence: Whether a label belongs to a whole sequence, not to a step.
        task: What the targets are; None for a router.
        possible_tokens: The number of tokens that share the probability of "unseen".
        unseen_share: The probability, under pretraining's counts, of any one token that they lack.
        reserved_share: The share of pretraining's sequences in `Shared.reserved`.
        labels_fix_states: Whether a step's label all but determines its token's embedding, as in cloze.
        isolates_tokens: Whether Center predicts the state of the next token alone, without its neighbours.
        spelled: Whether contexts read the letters of words.
        embedded: Whether each sequence comes with a sentence embedding.
        repeat_reach: A token that repeats one of this many before it is no new evidence. At 0, all steps count in full.
        lags: How many frames before a vector its processor reads.
        features: The size of a vector.
        common_spread: In a model of single vectors without a profile, the spreads that all contexts are drawn to.
        direct_head: The name of the head that reads the inputs without the ActionModel, if contexts have one.
        only_direct_head: Whether there is no ActionModel beside it.
        matches_domains: Whether a router tries to start each context from the matched tokens of pretraining.
        target_scale: The mean and spread of pretraining's real targets.
    """

    form: Form
    labels: list[Label]
    per_sequence: bool
    task: Task | None
    possible_tokens: int = 0
    unseen_share: float = 0.0
    reserved_share: float = 0.0
    labels_fix_states: bool = False
    isolates_tokens: bool = False
    spelled: bool = False
    embedded: bool = False
    repeat_reach: int = 0
    lags: int = 0
    features: int | None = None
    common_spread: list[float] | None = None
    direct_head: str | None = None
    only_direct_head: bool = False
    matches_domains: bool = False
    target_scale: list[float] | None = None

    @cached_property
    def forgotten_labels(self) -> list[int]:
        """The places in `labels` that are never answered."""
        return [place for place, label in enumerate(self.labels) if label == _stand_in(place)]

    def without_labels(self, places: Collection[int]) -> Schema:
        labels = [_stand_in(place) if place in places else label for place, label in enumerate(self.labels)]
        return replace(self, labels=labels)


def _stand_in(place: int) -> float:
    """What keeps a forgotten label's place in the output layer. No class can be a fraction."""
    return place + 0.5


class Shared(nn.Module):
    """The frozen networks, the terms of the discrepancy, and what a new processor starts from.

    Attributes:
        processor: Pretraining's network from embeddings or frames to states. Vectors have one only for the ActionModel.
        action_model: None where no head reads it, as in a router.
        prototypes: The mean token embedding of each label.
        background: Each token's share of pretraining's inputs.
        reserved: The hashes of the sequences that pretraining held out.
        lexicon: Pretraining's processor, cut to its commonest tokens, which a domain without targets is matched to.
    """

    prototypes: Tensor

    def __init__(
        self,
        settings: Settings,
        schema: Schema,
        processor: Part | None,
        center: Center,
        action_model: ActionModel | None,
    ) -> None:
        super().__init__()
        self.settings, self.schema = settings, schema
        self.processor: Any = processor
        self.center = center
        self.action_model: Any = action_model
        self.terms: list[Term] = []
        size = processor.inputs if processor else center.inputs
        self.register_buffer("prototypes", torch.zeros(len(schema.labels), size, dtype=torch.float32))
        self.background, self.reserved = Table(absent=schema.unseen_share), Table()
        self.lexicon = Stored()

    @property
    def device(self) -> torch.device:
        return self.prototypes.device

    @property
    def history(self) -> tuple[int, ...]:
        """The offsets of the states from which Center predicts a step. None of them has read an isolated token."""
        lookahead = max(0, *self.processor.reach) if self.schema.isolates_tokens else 0
        return tuple(offset - lookahead for offset in self.center.reach)

    def term(self, name: str) -> Term | None:
        return next((term for term in self.terms if term.name == name), None)

    def check_parts(self) -> None:
        """Refuse parts that do not fit, or that would cheat."""
        for part in self.children():
            if isinstance(part, Part):
                part.probe(self.device)
        if self.settings.mask_current and any(-offset in self.processor.reach for offset in self.action_model.reach):
            raise ValueError(
                f"mask_current=True, but a processor of reach {self.processor.reach} under an action_model "
                f"of reach {self.action_model.reach} would leak the hidden token"
            )
