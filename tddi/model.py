"""The `TDDI` class."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from tddi.core import Core, OnPlaced, Times, Window, adaptable, check_domain
from tddi.data.inputs import Inputs
from tddi.data.sequences import Sequences
from tddi.data.tokenizer import RECIPE_TOKENIZER, Tokenizer
from tddi.encoders import Encoder
from tddi.method import prediction
from tddi.method.center import Distance
from tddi.method.objective import Loss
from tddi.method.part import Factory
from tddi.method.terms.term import Term
from tddi.routing.masked import route_steps
from tddi.routing.result import Routing
from tddi.settings import Kind, Preset, Settings, Task, Training
from tddi.snapshot import Snapshot
from tddi.turns import in_turn


class TDDI(Core):
    """A continual learner that infers each input's domain from the top down.

    `inputs` is a collection of sequences: strings, lists of strings, integer ids, or floats `[steps, features]`.
    `targets` holds, for each sequence, one target or one per step: a label or a real number. The samples of a data
    set, a loader or a generator can bring their own.

    Args:
        width: The size of a macro state: the bottleneck.
        seed: The same seed and data give the same model on the same machine and thread count.
        preset: `default`, or `paper` for the published architecture and losses.
        kind: `tokens` or `vectors`. By default it is inferred; with `vectors`, a flat sequence is one channel.
        channels_first: Whether a sequence of vectors is `[channels, steps]`, as in aeon and sktime.
        task: `classes` or `regression`. By default strings and integers are classes, and fractions real numbers.
        encoder: The name of a Hugging Face model, whose sentence embeddings are read beside the text; or a frozen
            module or function that turns each sequence into vectors.
        mask_current: Predict each label without seeing its own token (cloze). On by default for `paper`.
        training: Network sizes and training lengths.
        merge: Let a window that an old context explains strengthen it. On by default, except for `paper`.
        skip_known: Only count the sequences that a context already gets right, and fit nothing to them.
        false_alarm_rate: The share of a known domain's sequences that may be called unknown.
        tokenizer: How strings are split and hashed.
        processor, center, action_model: Factories of networks that replace the preset's.
        discrepancy: A function that replaces the distance between Center's prediction and a state when routing.
        terms: Objects of your own `Term` classes. One replaces the default term of the same name.
        weights: The weights of terms, by name, in place of default or fitted ones. A term of weight 0 is left out.
        loss: A function from a batch's `Outputs` to the number that training minimises.
        trainer: Arguments of Lightning's `Trainer`, such as callbacks, a logger or the precision.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        devices: How many devices pretrain together: GPUs from `device` on, or processes on the CPU.
        log_dir: A folder for TensorBoard curves.
        verbose: Show a progress bar while training.

    >>> model = TDDI(width=8)
    >>> _ = model.learn(["the cat sleeps", "a dog runs"], [["DET", "NOUN", "VERB"]] * 2, domain="en")
    >>> _ = model.learn(["le chat dort", "un chien court"], [["DET", "NOUN", "VERB"]] * 2, domain="fr")
    >>> model.route(["un chat court"]).domains
    ['fr']
    >>> model.predict(["un chat court"])
    [['DET', 'NOUN', 'VERB']]
    """

    def __init__(
        self,
        width: int = 48,
        seed: int = 0,
        *,
        preset: Preset = "default",
        kind: Kind | None = None,
        channels_first: bool | None = None,
        task: Task | None = None,
        encoder: Encoder | str | None = None,
        mask_current: bool | None = None,
        training: Training | None = None,
        merge: bool | None = None,
        skip_known: bool = False,
        false_alarm_rate: float = 0.01,
        tokenizer: Tokenizer | None = None,
        processor: Factory | None = None,
        center: Factory | None = None,
        action_model: Factory | None = None,
        discrepancy: Distance | None = None,
        terms: Sequence[Term] = (),
        weights: Mapping[str, float] | None = None,
        loss: Loss | None = None,
        trainer: Mapping[str, Any] | None = None,
        device: str | torch.device = "auto",
        devices: int = 1,
        log_dir: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        masked = preset == "paper" if mask_current is None else mask_current
        merges = preset != "paper" if merge is None else merge
        settings = Settings(
            width,
            seed,
            preset,
            masked,
            training or Training(),
            merges,
            skip_known,
            false_alarm_rate,
            True,
            kind,
            task,
            dict(weights or {}),
            channels_first,
        )
        tokenizer = tokenizer or (RECIPE_TOKENIZER if preset == "paper" else Tokenizer(lowercase=masked))
        own_parts: dict[str, Any] = {"processor": processor, "center": center, "action_model": action_model}
        own_parts |= {"discrepancy": discrepancy, "encoder": encoder, "terms": terms}
        super().__init__(settings, tokenizer, own_parts, device, devices, log_dir, verbose, trainer, loss)

    def pretrain(self, inputs: Inputs, targets: Inputs | None = None) -> Self:
        """Train Center and ActionModel, and freeze them. This makes no context."""
        return self._pretrain(inputs, targets)

    def learn(self, inputs: Inputs, targets: Inputs | None = None, *, domain: str) -> Self:
        """Make a context named `domain`, or give it more data. No other context's answers change.

        A model that was not pretrained pretrains on these data first.
        """
        return self._learn(inputs, targets, domain)

    def adapt(self, inputs: Inputs, *, domain: str, like: str | None = None) -> Self:
        """Make a context from inputs alone, or give one more of them. It answers with the head of a known domain.

        Args:
            like: The context whose head answers. By default the model chooses among all that had targets.

        Raises:
            AdaptationError: No map makes the inputs about as predictable as a known domain's. Nothing has changed.
        """
        found = self._adapt(inputs, domain, like)._trained().contexts[domain].adaptation
        if found and found["unsettled"]:
            warnings.warn(f"context {domain!r}: {found['unsettled']}", stacklevel=2)
        return self

    def observe(
        self,
        inputs: Inputs,
        targets: Inputs | None = None,
        *,
        times: Times = None,
        window: Window = None,
        on_placed: OnPlaced = None,
    ) -> Self:
        """Take in the next sequences of a stream with no domain names, and learn from each window that closes.

        Args:
            targets: Without any, the windows that no context explains are adapted, as by `adapt`.
            times: A datetime, an ISO 8601 string or a number of seconds for each sequence.
            window: With `times`, a duration such as "10min"; without, a number of sequences.
                By default that of the last call, and at first "24h" or 1000.
            on_placed: Called for each group of sequences that went to a context.
        """
        return self._observe(inputs, targets, times, window, on_placed)

    def predict(self, inputs: Inputs, *, domain: str | None = None, routing: Routing | None = None) -> list[Any]:
        """For each sequence, a target or a list of them, from its best context or from `domain`.

        `routing` is what `route` gave for the same inputs, with any `priors` and `among`. With `mask_current` only
        `among` counts: each step is routed without its own token. A context that has no head answers None.
        """
        snapshot = self._trained()
        sequences, _ = self._pack(inputs, snapshot)
        if routing is not None and (not _fits(routing, snapshot) or len(routing.best) != len(sequences)):
            raise ValueError("routing is not of these inputs under this model; leave it out")
        if routing is not None and domain is None:
            snapshot = snapshot.among(routing.contexts)
        shared, contexts = snapshot.shared, list(snapshot.contexts.values())
        # Where each target goes among those of all sequences.
        places = Sequences(np.arange(len(sequences)), np.ones(len(sequences), np.int64))
        places = places if shared.schema.per_sequence else sequences.holding(np.arange(sequences.size))
        if domain is not None:
            winners = np.full(places.size, snapshot.column(domain))
        elif self.settings.mask_current:
            winners = route_steps(snapshot.discrepancy, sequences, snapshot.variant.masked)
        else:
            winners = (routing or snapshot.route(sequences)).best[places.rows]
        targets = np.empty(places.size, object)
        for winner in (winner for winner in np.unique(winners) if contexts[winner].has_head):
            rows = np.unique(places.rows[winners == winner])
            answered, own = prediction.targets(shared, contexts[winner], sequences.select(rows)), places.steps_of(rows)
            won = winners[own] == winner
            targets[own[won]] = answered[won]
        return targets.tolist() if shared.schema.per_sequence else [row.tolist() for row in places.holding(targets)]

    @in_turn
    def _adapt(self, inputs: Inputs, domain: str, like: str | None, or_headless: bool = False) -> Self:
        check_domain(domain)
        snapshot = adaptable(self._snapshot)
        sequences = self._pack(inputs, snapshot)[0]
        if not sequences.size:
            raise ValueError("inputs hold no tokens or frames, so there is nothing to adapt to")
        self._snapshot = snapshot.adapting(str(domain), sequences, like, self._runtime, True, or_headless)
        return self


def _fits(routing: Routing, snapshot: Snapshot) -> bool:
    """Whether its columns are contexts of the model, in their order."""
    chosen = set(routing.contexts)
    return routing.contexts == [name for name in snapshot.contexts if name in chosen]
