"""The variant for signals and embeddings. A context follows from moments, which add up, and takes no gradient step."""

from collections.abc import Collection
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label
from tddi.method import action_model
from tddi.method.center import PAST, Center, mixture_outputs, mixture_surprise
from tddi.method.context import Context, group_of
from tddi.method.direct_heads.of_sequences import SignalClassifier, SignalRegressor
from tddi.method.filling import filled_by_fitting
from tddi.method.head import RidgeHead
from tddi.method.objective import VectorObjective
from tddi.method.part import Ball, Part, Windowed, perceptron
from tddi.method.prediction import features
from tddi.method.shared import Schema, Shared
from tddi.method.sign_rules import OF_FRAMES, OF_SIGNALS, Rules
from tddi.method.terms.frames import FrameBottomUp, FrameTopDown, InnovationSize
from tddi.method.terms.profile import KernelProfile
from tddi.method.terms.size import SizeCredit
from tddi.method.terms.term import Term
from tddi.method.variant import HELD_OUT_STEPS, OwnParts, Update, Variant
from tddi.method.vector_processor import VectorProcessor
from tddi.settings import Settings
from tddi.statistics.cleaning import dequantised, without_spikes
from tddi.statistics.moments import Moments, column_moments, joint_columns, scale_of
from tddi.statistics.regime_fitting import WIDE, Windows, absorbed, grown, united, usual_lags
from tddi.statistics.regimes import standardised
from tddi.training.batches import LEAST_PIECES_TO_HOLD_OUT, LONGEST_PIECE, hold_out
from tddi.training.job import Runtime

_CALIBRATION_STEPS, _CALIBRATION_RUN, _HELD_OUT_SHARE = 16_384, 16, 0.2
_SHORTEST_PIECE = 64
_ROWS_FOR_A_SCALE = 20
# Of steps with a past. A Center that is trained on fewer would misjudge every later domain.
_LEAST_STEPS_FOR_CENTER = 4000
_SPIKE_SHARE = 0.002
_MOST_PRETRAINING_STEPS = 200_000


class Vectors(Variant):
    name = "vectors"
    keeps_target_scale = True
    _has_enough_for_center = False

    @property
    def sign_rules(self) -> Rules:
        return OF_SIGNALS if isinstance(self.shared.term("profile"), KernelProfile) else OF_FRAMES

    @property
    def step_rules(self) -> Rules:
        return OF_FRAMES

    def has_steps(self, context: Context) -> bool:
        return not context.processor.one_step

    def _networks(self, schema: Schema) -> Shared:
        settings, own, size = self.settings, self.own, schema.features or 0
        units, distance = settings.training.center_units or 64, own.discrepancy or mixture_surprise
        acts = schema.task and not schema.only_direct_head
        projection = Part("processor", own.processor or _projection, size, settings.width) if acts else None
        center = Center(own.center or perceptron(PAST, units, units), size, mixture_outputs(size), distance)
        if projection is None:
            return Shared(settings, schema, None, center, None)
        network, outputs = action_model.for_vectors(settings, projection.reach)
        action = action_model.ActionModel(own.action_model or network, settings.width, outputs, len(schema.labels))
        return Shared(settings, schema, projection, center, action)

    def _default_terms(self, center_asked: bool) -> list[Term]:
        channels = self.schema.features or 0
        top_down = FrameTopDown(center=0.5 if center_asked or self._has_enough_for_center else 0.0)
        size = SizeCredit(0.1 * channels, small=1, large=10_000)
        return [top_down, FrameBottomUp(), size, KernelProfile(channels=channels), InnovationSize()]

    def compares_heads(self, context: Context) -> bool:
        """The classes of signals are left to the direct head, which holds up far better in a later recording."""
        return super().compares_heads(context) and (self.schema.task == "regression" or context.processor.one_step)

    @classmethod
    def pretrained(
        cls,
        settings: Settings,
        own: OwnParts,
        schema: Schema,
        examples: Examples,
        rng: np.random.Generator,
        runtime: Runtime,
    ) -> Self:
        if own.processor and not schema.task:
            raise ValueError("on vectors, processor= feeds the ActionModel only, and a router has none; leave it out")
        size, direct_head = examples.inputs.values.shape[1], None
        if schema.task and schema.per_sequence and not (own.processor or own.action_model or runtime.loss):
            direct_head = (SignalClassifier if schema.task == "classes" else SignalRegressor).__name__
        alone = direct_head == SignalClassifier.__name__ and bool(examples.inputs.lengths.max() > 1)
        schema = replace(schema, lags=usual_lags(size), features=size, direct_head=direct_head, only_direct_head=alone)
        self = cls(settings, own, schema)
        shared = self.shared.to(runtime.device)
        shared.check_parts()
        self._has_enough_for_center = examples.size - len(examples) >= _LEAST_STEPS_FOR_CENTER
        self._choose_terms(runtime)
        if not self.loss_names:
            return self
        self._start_output(examples)
        examples = Examples(_without_spikes(self.completed(examples.inputs, None, ())), examples.labels)
        train, held_out = hold_out(examples, HELD_OUT_STEPS, rng)
        train = train.select(train.inputs.starts < _MOST_PRETRAINING_STEPS)
        processor = self.processor_of(train.inputs, rng)

        def processed(part: Examples) -> Examples:
            frames = standardised(part.inputs.values, processor.scale, runtime.device)
            steps = torch.stack([frames, processor.innovations(shared, part.inputs)], 1)
            return Examples(part.inputs.holding(steps.cpu().numpy()), part.labels)

        objective, seed = VectorObjective(shared, self.loss_names, runtime.loss), int(rng.integers(2**63))
        runtime.train(self._pretraining_job(objective, shared.processor, processed(train), processed(held_out), seed))
        return self

    def as_router(self) -> "Vectors":
        """With the same Center and terms, and no heads. It fits contexts to inputs that have no targets."""
        schema = replace(self.schema, task=None, direct_head=None)
        router = Vectors(replace(self.settings, skip_known=False), self.own, schema)
        router.shared.to(self.shared.device)
        router.shared.center, router.shared.terms = self.shared.center, self.shared.terms
        return router

    def completed(self, inputs: Sequences, old: Context | None, others: Collection[Context]) -> Sequences:
        def fit(guess: Sequences) -> VectorProcessor:
            return self.processor_of(guess, np.random.default_rng(0), old.processor if old else None)

        return filled_by_fitting(inputs, fit, [own.processor for own in ([old] if old else others)])

    def split(self, examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
        """One long recording is cut into enough pieces to hold some out."""
        longest = np.clip(examples.size // (2 * LEAST_PIECES_TO_HOLD_OUT), _SHORTEST_PIECE, LONGEST_PIECE)
        if self.schema.per_sequence:
            longest = examples.size  # a piece need not show the label of the whole
        return hold_out(examples, _CALIBRATION_STEPS, rng, _CALIBRATION_RUN, _HELD_OUT_SHARE, longest)

    def fit(self, update: Update) -> Context:
        old, inputs, mistaken = update.old, update.train.inputs, self._mistaken(update)
        # Sequences that are known already join the regimes that there are, and bring none of their own.
        processor = None if old is None else self._absorbing(old.processor, inputs.select(~mistaken))
        if processor is None or inputs.lengths[mistaken].any():
            processor = self.processor_of(inputs.select(mistaken), update.rng, processor)
        context = Context(processor) if old is None else replace(old, processor=processor)
        borrowed = "matrix" in context.input_map
        if context.head and self.direct_head and context.sequences < _ROWS_FOR_A_SCALE and not borrowed:
            # So few rows gave the head a poor scale, so it starts again. The direct head still knows them.
            context.head, processor.first_scale = None, processor.scale
        if isinstance(context.head, RidgeHead):
            context.head = RidgeHead(context.head.moments.padded(size=len(update.labels) - len(context.labels)))
        context.labels = update.labels
        context.statistics, context.steps = self._step_statistics(old, inputs), context.steps + inputs.size
        self._add_to_head(context, update.train)
        return context

    def _mistaken(self, update: Update) -> np.ndarray:
        return super()._mistaken(update if update.old and update.old.has_head else replace(update, old=None))

    def absorb(self, context: Context, examples: Examples) -> None:
        context.processor = self._absorbing(context.processor, examples.inputs)
        context.statistics, context.steps = (
            self._step_statistics(context, examples.inputs),
            context.steps + examples.size,
        )
        self._add_to_head(context, examples)

    def merge_networks(self, context: Context, other: Context, places: list[int]) -> None:
        parts = own, added = context.processor, other.processor
        columns, one_step = (
            joint_columns(own.columns, own.frames, added.columns, added.frames),
            own.one_step and added.one_step,
        )
        scale, lags = scale_of(columns), 0 if one_step else self.schema.lags
        regimes = [moments for part in parts if (moments := part.moments_in(scale, lags))]
        moments = united(regimes, scale.shape[1]) if regimes else None
        context.processor = VectorProcessor(
            self.schema, columns, own.frames + added.frames, moments, one_step, own.first_scale
        )
        if isinstance(context.head, RidgeHead) and context.labels:
            size = self.shared.action_model.outputs + len(self.schema.labels + context.labels)
            context.head = RidgeHead(context.head.moments.padded(size=size - context.head.moments.mean.shape[1]))

    def restore(self, labels: list[Label], tensors: dict[str, Tensor]) -> Context:
        regimes, head = (
            {key: own.to(self.shared.device) for key, own in group_of(tensors, name).items()}
            for name in ("processor.moments", "head")
        )
        arrays = {name: own.numpy() for name, own in group_of(tensors, "processor").items()}
        moments, one_step = Moments(**regimes) if regimes else None, bool(arrays["one_step"])
        processor = VectorProcessor(
            self.schema, arrays["columns"], int(arrays["frames"]), moments, one_step, arrays.get("first_scale")
        )
        return Context(processor, RidgeHead(Moments(**head)) if head else None, labels)

    def masked(self, sequences: Sequences, steps: np.ndarray) -> Sequences:
        """The frame before or, at a start, the one after."""
        values, around = sequences.values.copy(), sequences.windows((-1, 1), steps)
        neighbours = np.where(around[:, 0] >= 0, around[:, 0], around[:, 1])
        values[steps] = values[neighbours] * (neighbours >= 0)[:, None]
        return sequences.holding(values)

    def counted_context(self, examples: Examples, labels: list[Label], rng: np.random.Generator) -> Context:
        statistics = self._step_statistics(None, examples.inputs)
        return Context(self.processor_of(examples.inputs, rng), statistics=statistics, steps=examples.size)

    def processor_of(
        self,
        inputs: Sequences,
        rng: np.random.Generator,
        old: VectorProcessor | None = None,
        regimes: int | None = None,
        grow: bool = True,
    ) -> VectorProcessor:
        """`old` with the inputs in it. They bring regimes of their own if they may `grow`, to `regimes` in all."""
        inputs = inputs.holding(dequantised(_without_spikes(inputs).values, rng))
        one_step = bool(inputs.lengths.max() <= 1) and (old is None or old.one_step)
        columns = column_moments(inputs.values, *((old.columns, old.frames) if old else ()))
        scale, lags, moments = scale_of(columns), 0 if one_step else self.schema.lags, None
        # A covariance of wide single vectors would be large, and the profile tells more than it would.
        left_to_profile = one_step and inputs.values.shape[1] > WIDE and self.shared.term("profile") is not None
        if regimes or not left_to_profile:
            kept, windows = old.moments_in(scale, lags) if old else None, self.windows(scale, inputs, lags)
            moments = grown(kept, windows, rng, regimes) if grow or not kept else absorbed(kept, windows, kept)
        first_scale = old.first_scale if old else scale if self.shared.action_model else None
        return VectorProcessor(
            self.schema, columns, inputs.size + (old.frames if old else 0), moments, one_step, first_scale
        )

    def windows(self, scale: np.ndarray, inputs: Sequences, lags: int) -> Windows:
        return Windows(standardised(inputs.values, scale, self.shared.device), inputs, lags)

    def _absorbing(self, old: VectorProcessor, inputs: Sequences) -> VectorProcessor:
        return self.processor_of(inputs, np.random.default_rng(old.frames), old, grow=False) if inputs.size else old

    @torch.no_grad()
    def _add_to_head(self, context: Context, examples: Examples) -> None:
        schema, moments = self.schema, context.head.moments if isinstance(context.head, RidgeHead) else None
        if self.shared.action_model is None:
            return
        targets = examples.labels_of(schema.per_sequence)
        columns, done = np.arange(len(schema.labels + context.labels)), 0
        for part in features(self.shared, context, examples.inputs):
            answers, done = targets[done : done + len(part), None], done + len(part)
            answers = answers == columns if schema.task == "classes" else answers
            added = Moments.of(torch.cat([part, part.new_tensor(answers)], 1))
            moments = added if moments is None else moments + added
        context.head = None if moments is None else RidgeHead(moments)


def _without_spikes(inputs: Sequences) -> Sequences:
    return inputs.holding(without_spikes(inputs.values.T, _SPIKE_SHARE).T)


def _projection(inputs: int, outputs: int) -> Windowed:
    return Windowed((0,), nn.Linear(inputs, outputs), Ball())
