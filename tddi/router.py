"""The `DomainRouter` class."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch

from tddi.chunks import Chunk, learned_in_chunks
from tddi.core import Core, OnPlaced, Times, Window
from tddi.data.inputs import Inputs
from tddi.data.tokenizer import Tokenizer
from tddi.encoders import Encoder
from tddi.method.center import Distance
from tddi.method.objective import Loss
from tddi.method.part import Factory
from tddi.method.terms.term import Term
from tddi.model import TDDI
from tddi.persistence.folder import read_summary
from tddi.settings import Kind, Settings, Training
from tddi.turns import in_turn


class DomainRouter(Core):
    """Says which domain an input is from, or that none explains it: `TDDI` without targets, with its arguments.

    >>> router = DomainRouter(width=8)
    >>> _ = router.learn(["the cat sleeps", "a dog runs"], domain="en")
    >>> _ = router.learn(["le chat dort", "un chien court"], domain="fr")
    >>> router.route(["un chat court"]).domains
    ['fr']
    """

    def __init__(
        self,
        width: int = 48,
        seed: int = 0,
        *,
        kind: Kind | None = None,
        channels_first: bool | None = None,
        encoder: Encoder | str | None = None,
        training: Training | None = None,
        merge: bool = True,
        false_alarm_rate: float = 0.01,
        tokenizer: Tokenizer | None = None,
        processor: Factory | None = None,
        center: Factory | None = None,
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
        settings = Settings(
            width,
            seed,
            training=training or Training(),
            merge=merge,
            false_alarm_rate=false_alarm_rate,
            has_targets=False,
            kind=kind,
            channels_first=channels_first,
            weights=dict(weights or {}),
        )
        own_parts = {
            "processor": processor,
            "center": center,
            "discrepancy": discrepancy,
            "encoder": encoder,
            "terms": terms,
        }
        super().__init__(
            settings,
            tokenizer or Tokenizer(lowercase=False),
            own_parts,
            device,
            devices,
            log_dir,
            verbose,
            trainer,
            loss,
        )

    def pretrain(self, inputs: Inputs) -> Self:
        """Train Center, and freeze it. This makes no context."""
        return self._pretrain(inputs, None)

    def learn(self, inputs: Inputs, *, domain: str) -> Self:
        """Make a context named `domain`, or give it more data. The first call pretrains, if nothing has."""
        return self._learn(inputs, None, domain)

    @in_turn
    def learn_chunks(self, chunks: Iterable[Chunk], *, workers: int = 1, scheduler: str | None = None) -> Self:
        """Learn a corpus of any size, holding only a few chunks of it at a time. If one fails, nothing is learned.

        Args:
            chunks: Pairs of inputs and their domains, one for each sequence.
            workers: How many local processes learn at once. With 1, this process does.
            scheduler: The address of a Dask scheduler whose workers learn instead.
        """
        self._snapshot = learned_in_chunks(self, chunks, workers, scheduler)
        return self

    def observe(
        self, inputs: Inputs, *, times: Times = None, window: Window = None, on_placed: OnPlaced = None
    ) -> Self:
        """Take in the next sequences of a stream with no domain names; see `TDDI.observe`."""
        return self._observe(inputs, None, times, window, on_placed)


def load(folder: str | Path, **options: Any) -> TDDI | DomainRouter:
    """Open a saved model as the class that saved it. The options are those of `TDDI.load`."""
    return (TDDI if read_summary(Path(folder))[0].has_targets else DomainRouter).load(folder, **options)
