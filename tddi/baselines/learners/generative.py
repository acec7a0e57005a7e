"""Generative replay: Shin et al. (2017), Continual learning with deep generative replay."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tddi.baselines.learners.decks import Batch, Deck
from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.generators import FrameChain, TokenChain
from tddi.baselines.learners.method import Grid, Lesson
from tddi.data.sequences import Sequences

# How long a stage will take to converge is not known when its examples are generated.
_USUAL_STEPS = 200


@dataclass(eq=False)
class GenerativeReplay(FineTuning):
    """Adds to each batch `ratio` times as many generated examples, labelled by the network as it was.

    The paper's generator is a GAN of images. Here each stage leaves a Markov chain, or one for each label of sequences.
    """

    ratio: float = 1.0
    grid: ClassVar[Grid] = {"ratio": (0.25, 1.0, 3.0)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.generators: list[list[FrameChain | TokenChain]] = []

    def study(self, deck: Deck) -> None:
        self.dreams = [self.dream(task) for task in range(self.stage)]
        super().study(deck)
        inputs, labels = deck.lesson.inputs, deck.lesson.labels
        groups = (
            [inputs.select(labels == label) for label in np.unique(labels)] if self.setup.per_sequence else [inputs]
        )
        self.generators.append(
            [(FrameChain if self.setup.kind == "signals" else TokenChain)(group) for group in groups]
        )

    def batch(self, decks: Sequence[Deck]) -> Batch:
        new = super().batch(decks)
        return new + self.draw(self.dreams, self.ratio) if self.dreams else new

    def rehearsed(self) -> Sequence[Deck]:
        return self.dreams

    def dream(self, task: int) -> Deck:
        """The task's share of the steps that this stage will replay."""
        chains = self.generators[task]
        steps = self.ratio * (self.setup.steps or _USUAL_STEPS) * self.setup.batch_size / self.stage / len(chains)
        inputs = Sequences.join([chain.sample(steps, self.rng) for chain in chains])
        return Deck(
            Lesson(inputs, self.network.predict(inputs, task), self.setup.per_sequence), task, self.setup.outputs
        )

    def parameters(self) -> int:
        return super().parameters() + sum(chain.size for chains in self.generators for chain in chains)
