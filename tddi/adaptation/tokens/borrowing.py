"""Build a context on borrowed networks: it counts its inputs and is tried as any other, and takes no gradient step."""

from dataclasses import replace
from typing import cast

import numpy as np

from tddi.adaptation.request import Request
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label, Targets
from tddi.learning import learned
from tddi.method.context import Context
from tddi.method.sign_rules import Rules
from tddi.method.token_processor import TokenProcessor
from tddi.method.tokens import Tokens
from tddi.method.variant import Update
from tddi.training.batches import LEAST_PIECES_TO_HOLD_OUT, LONGEST_PIECE, hold_out, hold_out_reserved

_HELD_OUT_STEPS, _HELD_OUT_SHARE, _SHORTEST_PIECE = 8192, 0.2, 32


class Borrowing(Tokens):
    """What `learned` needs of a variant, for the inputs of one request.

    Attributes:
        train, held_out: The parts of the inputs, whose labels are their steps. `held_out` is `train` if they are few.
    """

    def __init__(self, request: Request) -> None:
        self.request, variant, inputs = request, cast(Tokens, request.variant), request.inputs
        self.settings, self.own, self.shared = variant.settings, variant.own, variant.shared
        steps = Examples(inputs, np.arange(inputs.size))
        piece = int(np.clip(inputs.size // LEAST_PIECES_TO_HOLD_OUT, _SHORTEST_PIECE, LONGEST_PIECE))
        self.train, self.held_out = hold_out_reserved(
            steps, self.shared.reserved, self.schema.reserved_share
        ) or hold_out(steps, _HELD_OUT_STEPS, request.rng, variant.most_held_out[1], _HELD_OUT_SHARE, piece)

    @property
    def checked(self) -> Sequences | None:
        return None if self.held_out is self.train else self.held_out.inputs

    def context(self, processor: TokenProcessor) -> Context:
        """The old context, if any, with the inputs counted. It is tried with `processor`, and has no head."""
        request, self._processor = self.request, processor
        targets = Targets.absent(request.inputs)
        return learned(
            self, request.name, request.old, request.others, request.distinct, request.inputs, targets, request.runtime
        )

    @property
    def direct_head(self) -> None:
        return None

    @property
    def sign_rules(self) -> Rules:
        return self.request.variant.sign_rules

    def split(self, examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
        train = examples.at(self.train.targets)
        return train, train if self.checked is None else examples.at(self.held_out.targets)

    def fit(self, update: Update) -> Context:
        context = replace(update.old or Context(None), processor=self._processor, head=None, labels=[])
        if update.old is None:
            return self.counted_context(update.train, [], update.rng)
        self.absorb(context, update.train)
        return context

    def absorb(self, context: Context, examples: Examples, network: object = None) -> None:
        context.statistics = self._step_statistics(context, examples.inputs)
        context.steps += examples.size

    def counted_context(self, examples: Examples, labels: list[Label], rng: np.random.Generator) -> Context:
        return Context(self._processor, statistics=self._step_statistics(None, examples.inputs), steps=examples.size)
