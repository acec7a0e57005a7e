"""The published architecture and losses. Each processor learns by gradient alone, from random weights."""

from dataclasses import replace
from functools import partial

from torch import Tensor, nn

from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label
from tddi.method.action_model import ActionModel
from tddi.method.center import Center, euclidean
from tddi.method.context import Context
from tddi.method.objective import PaperObjective
from tddi.method.part import Part, Windowed, perceptron
from tddi.method.refine import Plan
from tddi.method.shared import Schema, Shared
from tddi.method.sign_rules import Rules
from tddi.method.terms.term import Term
from tddi.method.terms.top_down import TopDown
from tddi.method.token_processor import TokenProcessor
from tddi.method.tokens import Tokens
from tddi.statistics.counts import Counts
from tddi.training.job import Job, Runtime

_EMBEDDING_SIZE, _UNITS, _NEIGHBOURS = 32, 256, 3
_FINE_TUNING_SHARE = 0.25
_FROM_SCRATCH = Plan(batch_size=1024, rate=3, embedding_rate=4, check_every=50, patience=3)


class Paper(Tokens):
    name = "paper"
    objective = PaperObjective
    hides_rare_tokens = False
    most_held_out = 2048, 1

    @property
    def sign_rules(self) -> Rules:
        return {}

    def _networks(self, schema: Schema) -> Shared:
        own, width, processor = self.own, self.settings.width, self._convolution()
        center = Center(own.center or _center, width, width, own.discrepancy or euclidean)
        action_model = ActionModel(own.action_model or partial(_layer, (0,)), width, _UNITS, len(schema.labels))
        return Shared(self.settings, schema, processor, center, action_model)

    def _convolution(self) -> Part:
        reach = [offset for offset in range(-_NEIGHBOURS, _NEIGHBOURS + 1) if offset or not self.settings.mask_current]
        return Part("processor", self.own.processor or perceptron(reach), _EMBEDDING_SIZE, self.settings.width)

    def _default_terms(self, center_asked: bool) -> list[Term]:
        return [TopDown(judges_unseen=True)]

    @staticmethod
    def _spells(inputs: Sequences) -> bool:
        return False

    def _prepare(self, train: Examples, runtime: Runtime) -> None:
        """Center predicts the whole next state."""

    def _first_processor(self, counts: Counts, train: Examples) -> tuple[TokenProcessor, float]:
        return self._random_processor(counts, self.shared.processor), 5

    def _train_shared(self, job: Job, runtime: Runtime) -> None:
        """All parts with a guard on the states' amplitude, and then Center alone."""
        objective, center = job.objective, [self.shared.center]
        objective.loss_names = [*self.loss_names, "amplitude"]  # type: ignore[assignment]
        runtime.train(job)
        objective.loss_names = ["center"]  # type: ignore[assignment]
        groups = self.parameter_groups(center, self.settings.training.learning_rate)
        batches = replace(job.batches, count=1 + int(_FINE_TUNING_SHARE * len(job.batches)), seed=job.batches.seed + 1)
        runtime.train(replace(job, name="fine_tune_center", modules=center, groups=groups, batches=batches))

    def prototypes(self, labels: list[Label]) -> Tensor:
        return self.shared.prototypes[:0]

    def lacks_prototypes(self, context: Context) -> bool:
        return context.head is not None

    def plan(self, context: Context, train: Examples) -> Plan:
        return _FROM_SCRATCH

    def trained_modules(self, context: Context) -> list[nn.Module]:
        """The output layer is shared, so a head only adds rows for new labels."""
        return [context.processor, *([nn.ParameterList([context.head.rows])] if context.head else [])]

    def _may_have_a_head(self, labels: list[Label]) -> bool:
        return bool(labels)

    def _new_processor(self, train: Examples, labels: list[Label]) -> TokenProcessor:
        return self._random_processor(Counts.of(train), self._convolution())


def _layer(reach: tuple[int, ...], inputs: int, outputs: int) -> Windowed:
    layers = nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs), nn.LeakyReLU(0.2), nn.BatchNorm1d(outputs)
    return Windowed(reach, *layers)


def _center(inputs: int, outputs: int) -> nn.Module:
    return _layer((-1,), inputs, _UNITS).append(nn.Linear(_UNITS, outputs))
