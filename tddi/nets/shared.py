"""The networks that every context shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.inputs import Form
from tddi.data.sequences import Sequences
from tddi.data.targets import Label
from tddi.data.tokenizer import stable_hash
from tddi.nets.memory import Memory
from tddi.nets.parts import Factory, Parts
from tddi.nets.table import Table
from tddi.nets.windows import gather
from tddi.settings import Task

# A context's n-grams already tell part of what Center does, and its spelling another part.
_WEIGHT_BESIDE_GRAMS = {False: 0.5, True: 0.25}


@dataclass(frozen=True)
class Schema:
    """What the first training fixes.

    Attributes:
        form: Whether steps came as text, ids or vectors.
        labels: The labels of pretraining.
        per_sequence: Whether a label belongs to a whole sequence, not to a step.
        possible_tokens: The number of tokens that share the probability of "unseen".
        unseen_share: The probability, under pretraining's counts, of any one token that they lack.
        reserved_share: The share of pretraining's sequences in `Shared.reserved`.
        labels_fix_states: Whether a step's label all but determines its token's embedding, as in cloze.
        task: What the targets are; None for a router.
        grams: Whether contexts count n-grams, not only single tokens.
        spelled: Whether they read the letters of words too.
        lags: How many frames before a vector its processor reads.
        spread: The spread of each feature of pretraining's vectors.
        one_step: Whether each of its sequences was a single vector.
    """

    form: Form
    labels: list[Label]
    per_sequence: bool
    possible_tokens: int = 0
    unseen_share: float = 0.0
    reserved_share: float = 0.0
    labels_fix_states: bool = False
    task: Task | None = "classes"
    grams: bool = False
    spelled: bool = False
    lags: int = 0
    spread: list[float] | None = None
    one_step: bool = False

    @property
    def features(self) -> int | None:
        return None if self.spread is None else len(self.spread)


class Shared(nn.Module):
    """Center, ActionModel and the output layer, with what a new processor starts from.

    `prototypes` holds the mean token embedding of each label, `processor` pretraining's network,
    `background` each token's share of pretraining's inputs, and `reserved` hashes of sequences that it held out.
    """

    prototypes: Tensor

    def __init__(self, parts: Parts, schema: Schema) -> None:
        super().__init__()
        self.parts, self.schema = parts, schema
        self.processor = self.new_processor()
        self.center = _build("center", parts.center, parts.center_inputs, parts.center_outputs)
        self.action_model = _build("action_model", parts.action_model, parts.settings.width, parts.feature_size)
        self.output = nn.Linear(parts.feature_size, max(1, len(schema.labels)))
        self.memory = Memory(parts.settings.width) if parts.remembers and schema.labels_fix_states else None
        self.register_buffer("prototypes", torch.zeros(len(schema.labels), parts.embedding_size))
        self.background, self.reserved = Table(absent=schema.unseen_share), Table()
        self._check_reach()

    @property
    def device(self) -> torch.device:
        return self.prototypes.device

    def prototypes_with(self, labels: list[Label]) -> Tensor:
        """`prototypes`, then a random one for each new label, the same in every context."""
        if not labels or not self.schema.grams:
            return self.prototypes
        return torch.cat([self.prototypes, self.random_prototypes(labels)])

    def random_prototypes(self, labels: list[Label]) -> Tensor:
        size = self.prototypes.shape[1]
        drawn = [np.random.default_rng(stable_hash(repr(label))).normal(size=size) for label in labels]
        return self.prototypes.new_tensor(np.array(drawn))

    def new_processor(self) -> Any:
        return _build("processor", self.parts.processor, self.parts.embedding_size, self.parts.settings.width)

    def top_down(self, states: Tensor, codes: np.ndarray | None = None) -> np.ndarray:
        """How much the last of each window of `[steps, len(reach) + 1, width]` contradicts Center.

        `codes` are the memory's for those states, if they are at hand.
        """
        discrepancy = self.parts.discrepancy(self.center(states[:, :-1]), states[:, -1]).cpu().numpy()
        if self.memory is not None:
            discrepancy = self.memory.blend(self.memory.codes(states) if codes is None else codes, discrepancy)
        return discrepancy * (_WEIGHT_BESIDE_GRAMS[self.schema.spelled] if self.schema.grams else 1)

    def features(self, states: Tensor, sequences: Sequences, steps: np.ndarray | None = None) -> Tensor:
        """The ActionModel's output at `steps`, given the states of all of `sequences`."""
        return self.action_model(gather(states, sequences.windows(self.action_model.reach, steps)))

    def _check_reach(self) -> None:
        if max(self.center.reach) >= 0:
            raise ValueError(f"center must read earlier states only, but its reach is {self.center.reach}")
        leaks = any(-offset in self.processor.reach for offset in self.action_model.reach)
        if leaks and self.parts.settings.mask_current:
            raise ValueError(
                f"mask_current=True, but a processor of reach {self.processor.reach} under an action_model "
                f"of reach {self.action_model.reach} would leak the hidden token"
            )


def pool(features: Tensor, sequences: Sequences, steps: np.ndarray | slice = slice(None)) -> Tensor:
    """What the features of `steps` add to the mean of each sequence."""
    rows = sequences.rows[steps]
    shares = features.float() / torch.as_tensor(sequences.lengths[rows, None], device=features.device)
    means = shares.new_zeros(len(sequences), features.shape[1])
    return means.index_add(0, torch.as_tensor(rows, device=features.device), shares)


def _build(name: str, factory: Factory, inputs: int, outputs: int) -> Any:
    part: Any = factory(inputs, outputs)
    if not isinstance(part, nn.Module) or not getattr(part, "reach", None):
        raise TypeError(f"{name}= must make a torch.nn.Module whose `reach` lists the offsets that it reads")
    reach: Any = part.reach
    with torch.no_grad():
        shape = tuple(part.eval()(torch.zeros(2, len(reach), inputs)).shape)
    if shape != (2, outputs):
        raise ValueError(f"{name} must map {(2, len(reach), inputs)} to {(2, outputs)}, but gave {shape}")
    return part
