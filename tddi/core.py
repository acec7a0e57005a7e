"""What `TDDI` and `DomainRouter` share: everything but the targets."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from tddi.data.chat import chats_as_text
from tddi.data.containers import opened
from tddi.data.inputs import Expected, Form, Inputs, pack_inputs
from tddi.data.plausibility import check_ids, check_layout
from tddi.data.sequences import Sequences
from tddi.data.targets import Targets, pack_targets
from tddi.data.tokenizer import Tokenizer
from tddi.data.validation import plain, rows_of
from tddi.devices import choose_device
from tddi.discovery.observations import Observations
from tddi.discovery.placing import Placement, Placer
from tddi.discovery.windows import Inbox, window_ends
from tddi.editing import combining, compatibility, forgetting
from tddi.encoders import SentenceEncoder, as_encoder, encode
from tddi.method import prediction
from tddi.method.objective import Loss
from tddi.method.variant import OwnParts
from tddi.persistence import folder as saved_folder
from tddi.persistence import hub
from tddi.persistence.contents import Contents, term_entries
from tddi.routing.explanation import Explanation, explained
from tddi.routing.priors import with_priors
from tddi.routing.result import Routing
from tddi.routing.stream import Stream
from tddi.settings import Settings, check_count
from tddi.snapshot import Snapshot
from tddi.training.job import Runtime
from tddi.turns import Turns, in_turn

OnPlaced = Callable[[Placement], object] | None
Times = Collection[Any] | None
Window = str | timedelta | int | None


class Core:
    """Checks a call's arguments, and holds the current snapshot and the observations that wait."""

    def __init__(
        self,
        settings: Settings,
        tokenizer: Tokenizer,
        own_parts: dict[str, Any],
        device: str | torch.device,
        devices: int,
        log_dir: str | Path | None,
        verbose: bool,
        trainer: Mapping[str, Any] | None,
        loss: Loss | None,
    ) -> None:
        self.settings, self.tokenizer = settings, tokenizer
        self._own_parts = _own_parts(_reads_vectors(settings), **own_parts)
        check_count("devices", devices)
        curves = None if log_dir is None else Path(log_dir)
        self._runtime = Runtime(choose_device(device), curves, verbose, devices, trainer or {}, loss)
        self._snapshot: Snapshot | None = None
        self._inbox, self._turns = Inbox(), Turns()
        self._revisions: dict[Path, str] = {}

    def __repr__(self) -> str:
        preset = f", preset={self.settings.preset!r}" if self.settings.has_targets else ""
        return f"{type(self).__name__}(width={self.settings.width}{preset}, contexts={self.contexts})"

    @property
    def contexts(self) -> list[str]:
        """The names of the contexts, oldest first."""
        return [] if self._snapshot is None else list(self._snapshot.contexts)

    @property
    def device(self) -> torch.device:
        return self._runtime.device

    @property
    def false_alarm_rate(self) -> float:
        """The share of a known domain's sequences that may be called unknown. It can be set at any time."""
        return self.settings.false_alarm_rate

    @false_alarm_rate.setter
    def false_alarm_rate(self, rate: float) -> None:
        self.settings = replace(self.settings, false_alarm_rate=rate)

    @property
    def pending(self) -> int:
        """The number of observed sequences that no context has learned yet."""
        return sum(map(len, self._inbox.parts))

    @in_turn
    def flush(self, *, on_placed: OnPlaced = None) -> Self:
        """Close the open window and learn from everything pending, however little."""
        placer = self._placer(self._inbox.moved(slot=None))
        if self.pending:
            placer.close(final=True)
        return self._adopt(placer, on_placed)

    @in_turn
    def forget(self, domain: str) -> Self:
        """Remove a context, and the labels and tokens that only it brought. The shared networks keep their weights."""
        self._snapshot = forgetting.forgotten(self._trained(), domain)
        return self

    @in_turn
    def rename(self, old: str, new: str) -> Self:
        """Give a context another name. Nothing else about it changes."""
        check_domain(new)
        self._snapshot = combining.renamed(self._trained(), old, str(new))
        return self

    @in_turn
    def merge(self, domains: Collection[str], *, into: str) -> Self:
        """Make one context of several, without their data. If a context is named `into` already, it is one of them."""
        check_domain(into)
        self._snapshot = combining.merged(self._trained(), rows_of("domains", domains), str(into))
        return self

    @in_turn
    def extend(self, other: "Core") -> Self:
        """Take in the contexts of another model, which stays as it is. Contexts of the same name merge."""
        if not isinstance(other, Core):
            raise TypeError(f"extend takes a model, not a {type(other).__name__}; open a saved one with tddi.load")
        if other is self:
            raise ValueError("a model cannot extend itself: all its data would count twice")
        theirs = other._contents()
        compatibility.check(self._contents(), theirs, self.device)
        assert theirs.snapshot is not None
        if self._snapshot is None:
            self.settings = replace(theirs.settings, false_alarm_rate=self.false_alarm_rate)
            self._snapshot = theirs.snapshot
        else:
            self._snapshot = combining.extended(self._snapshot, theirs.snapshot, self._runtime)
        return self

    def route(
        self,
        inputs: Inputs,
        *,
        exact: bool = False,
        priors: Mapping[str, float] | None = None,
        among: Collection[str] | None = None,
    ) -> Routing:
        """Find each sequence's context. An empty sequence ties, and goes to the oldest.

        Args:
            exact: Score every context, even those that are far behind.
            priors: How likely some domains are before the input is seen. The others share what is left of 1.
            among: Route as a model of only these contexts would. The other contexts are not scored.
        """
        snapshot = self._trained().among(among)
        sequences = self._pack(inputs, snapshot)[0]
        # A prior can bring back a context that pruning would drop.
        routing = snapshot.route(sequences, exact or priors is not None, self.false_alarm_rate)
        return with_priors(routing, priors, self.contexts)

    def explain(
        self, inputs: Inputs, *, priors: Mapping[str, float] | None = None, among: Collection[str] | None = None
    ) -> list[Explanation]:
        """For each sequence, why its context won over the runner-up. The options are those of `route`."""
        snapshot = self._trained().among(among)
        sequences = self._pack(inputs, snapshot)[0]
        routing = with_priors(snapshot.route(sequences, True, self.false_alarm_rate), priors, self.contexts)
        return explained(snapshot.discrepancy, sequences, routing, getattr(self._own_parts.encoder, "embed", None))

    @in_turn
    def calibrate(self, inputs: Inputs, domains: Collection[str], *, unknown: Inputs | None = None) -> Self:
        """Set the limit for "unknown" and the temperature from a validation set. The model learns nothing from it.

        `unknown` holds sequences of none of the domains. They choose which signs of novelty count most.
        """
        snapshot, names = self._trained(), rows_of("domains", domains)
        sequences = self._pack(inputs, snapshot)[0]
        if len(names) != len(sequences):
            raise ValueError(f"there are {len(sequences):,} inputs, but {len(names):,} domains")
        others = None if unknown is None else self._pack(unknown, snapshot)[0].without_empty()
        if not sequences.size or (others is not None and not others.size):
            raise ValueError(f"{'unknown' if sequences.size else 'inputs'} holds no tokens or frames")
        self._snapshot = snapshot.calibrated(sequences, names, others)
        return self

    def stream(self, switch_probability: float = 0.01) -> Stream:
        """A filter that takes a token or a frame at a time, and expects a switch of domain this often a step."""
        snapshot = self._trained()
        if self._own_parts.encoder is not None:
            raise ValueError("an encoder reads whole sequences, so this model has no stream; call route instead")
        return Stream(
            snapshot.judge(self.false_alarm_rate),
            partial(_pack_step, self.tokenizer, self._expected(snapshot)),
            switch_probability,
        )

    def macro_states(self, inputs: Inputs, *, domain: str) -> list[np.ndarray]:
        """Each sequence's states in a context: `[steps, width]`, or `[steps, features]` of vectors' innovations."""
        snapshot = self._trained()
        if not snapshot.variant.has_macro_states:
            raise ValueError('a router of text trains no processor unless it is made with weights={"top_down": 0.25}')
        return prediction.macro_states(snapshot.shared, snapshot.context(domain), self._pack(inputs, snapshot)[0])

    def terms(
        self, inputs: Inputs, *, oracle: str | None = None, names: Sequence[str] = ("top_down", "bottom_up")
    ) -> tuple[np.ndarray, ...]:
        """The weighted terms of these names, each `[steps, contexts]` with the sequences end to end.

        A term of whole sequences is `[sequences, contexts]`. With `oracle`, Center reads that context's states
        whichever context it judges, as in the paper.
        """
        snapshot = self._trained()
        discrepancy = snapshot.discrepancy
        sequences = discrepancy.filled(self._pack(inputs, snapshot)[0])
        if unknown := set(names) - {*discrepancy.terms, "top_down", "bottom_up", "size"}:
            raise ValueError(f"no term is named {min(unknown)!r}; the model has {list(discrepancy.terms)}")
        column = None if oracle is None else snapshot.column(oracle)
        scores = discrepancy.per_step(sequences, discrepancy.step_scorers.keys() & names, oracle=column)
        if whole := (discrepancy.terms.keys() & names) - scores.keys():
            scores |= discrepancy.sums(sequences, whole)
        absent = np.zeros((sequences.size, discrepancy.count), np.float32)
        return tuple(discrepancy.total({name: scores[name]}) if name in scores else absent for name in names)

    def describe(self) -> dict[str, Any]:
        """What the model takes, its settings, its terms with their weights, and the size of each context."""
        snapshot = self._snapshot
        schema, terms = snapshot and snapshot.shared.schema, term_entries(snapshot) if snapshot else {}
        weights = snapshot.calibration.weights if snapshot and snapshot.contexts else {}
        fitted = {name: {"weight": weight} for name, weight in weights.items()}
        novelty = snapshot.calibration.novelty if snapshot and snapshot.contexts else None
        return {
            "class": type(self).__name__,
            "inputs": schema and (f"vectors of {schema.features}" if schema.features else schema.form),
            "targets": schema and schema.task and f"{schema.task} per {'sequence' if schema.per_sequence else 'step'}",
            "settings": asdict(self.settings),
            "variant": snapshot and snapshot.variant.name,
            "labels_fix_states": schema and schema.labels_fix_states,
            "terms": {name: entry | fitted.get(name, {}) for name, entry in terms.items()},
            "encoder": getattr(self._own_parts.encoder, "name", None),
            "parts": self._own_parts.names,
            "pending": self.pending,
            "unknown": {"can_judge": bool(novelty and novelty.can_judge), "trials": novelty.trials if novelty else 0},
            "contexts": [
                {
                    "name": name,
                    "steps": context.steps,
                    "adaptation": context.adaptation,
                    "parameters": sum(part.numel() for part in context.tensors().values() if part.is_floating_point()),
                    "bytes": sum(part.nbytes for part in context.tensors().values()),
                }
                for name, context in (snapshot.contexts if snapshot else {}).items()
            ],
        }

    @in_turn
    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the model, with any pending observations, into a folder. A crash leaves the old one whole.

        It takes `overwrite` to replace any model but the one that this one last read from the folder or wrote there.
        """
        if self._snapshot is None and not self.pending:
            raise RuntimeError("the model is untrained, so there is nothing to save; call learn first")
        place = Path(folder).resolve()
        revision = saved_folder.save(self._contents(), Path(folder), self._revisions.get(place), overwrite)
        self._revisions = self._revisions | {place: revision}

    @classmethod
    def load(
        cls,
        folder: str | Path,
        *,
        device: str | torch.device = "auto",
        log_dir: str | Path | None = None,
        verbose: bool = False,
        trainer: Mapping[str, Any] | None = None,
        loss: Loss | None = None,
        **own_parts: Any,
    ) -> Self:
        """Open a saved model; no stored code runs. Pass again any parts that it was built with."""
        model = cls(device=device, log_dir=log_dir, verbose=verbose, trainer=trainer, loss=loss)  # type: ignore[call-arg]
        settings, form = saved_folder.read_summary(Path(folder))
        model._own_parts = _own_parts(_reads_vectors(settings) or form == "vectors", **own_parts)
        contents, revision = saved_folder.load(Path(folder), model._own_parts, model._runtime.device)
        model._revisions = {Path(folder).resolve(): revision}
        if contents.settings.has_targets != model.settings.has_targets:
            saved = "TDDI" if contents.settings.has_targets else "DomainRouter"
            raise ValueError(f"{folder} holds a {saved}; open it with {saved}.load or tddi.load")
        model.settings, model.tokenizer = contents.settings, contents.tokenizer
        model._snapshot, model._inbox = contents.snapshot, contents.inbox
        return model

    def push_to_hub(self, repo: str, **options: Any) -> str:
        """Upload the model and a model card to the Hugging Face Hub. The options are those of `hub.push`."""
        return hub.push(self, repo, **options)

    @classmethod
    def from_pretrained(cls, repo_or_folder: str | Path, **options: Any) -> Self:
        """Open a model from the Hugging Face Hub or from a folder. The options are those of `hub.pull`."""
        return hub.pull(cls, repo_or_folder, **options)

    @in_turn
    def _pretrain(self, inputs: Inputs, targets: Any) -> Self:
        if self.contexts:
            raise RuntimeError("pretrain would invalidate the existing contexts; start a new model instead")
        self._snapshot = self._pretrained(*self._training_examples(inputs, targets, None))
        return self

    @in_turn
    def _learn(self, inputs: Inputs, targets: Any, domain: str, may_correct: bool = True) -> Self:
        check_domain(domain)
        sequences, form, labels = self._training_examples(inputs, targets, self._snapshot)
        snapshot = self._snapshot or replace(self._pretrained(sequences, form, labels), pretrained_on=[str(domain)])
        learned = snapshot.learning(str(domain), sequences, labels, self._runtime, distinct=True)
        corrects = may_correct and domain in snapshot.contexts
        self._snapshot = learned.correcting(str(domain), sequences) if corrects else learned
        return self

    @in_turn
    def _observe(self, inputs: Inputs, targets: Any, times: Times, window: Window, on_placed: OnPlaced) -> Self:
        placer, (inputs, own) = self._placer(self._inbox), opened(inputs)
        targets = own if targets is None and self.settings.has_targets else targets
        if self._inbox.chain and (self._inbox.chain[1].targets.task is None) != (targets is None):
            placer.close(final=True)  # sequences with and without targets cannot share a window
        if targets is None and self.settings.has_targets:
            sequences, form = self._pack(inputs, adaptable(placer.snapshot))
            labels = Targets.absent(sequences)
        else:
            sequences, form, labels = self._examples(inputs, targets, placer.snapshot)
        if not len(sequences):
            return self
        before = placer.inbox.position
        ends, position = window_ends(before, len(sequences), times, window)
        arrived = Observations(sequences, labels, np.arange(before.arrived, position.arrived))
        placer.inbox = replace(placer.inbox, position=replace(position, form=form or before.form))
        for start, end in pairwise([0, *ends, None]):
            rows = np.arange(start or 0, len(sequences) if end is None else end)
            placer.inbox = placer.inbox.adding(arrived.select(rows[sequences.lengths[rows] > 0]))
            if end is not None:
                placer.close(final=False)
        return self._adopt(placer, on_placed)

    def _contents(self) -> Contents:
        return Contents(self.settings, self.tokenizer, self._own_parts, self._snapshot, self._inbox)

    def _trained(self) -> Snapshot:
        snapshot = self._snapshot
        if snapshot is None or not snapshot.contexts:
            fix = "flush() to close the open window" if self.pending else "learn(..., domain=...) first"
            raise RuntimeError(f"the model has no context yet; call {fix}")
        return snapshot

    def _pretrained(self, sequences: Sequences, form: Form, targets: Targets) -> Snapshot:
        return Snapshot.pretrained(self.settings, self._own_parts, sequences, form, targets, self._runtime)

    def _placer(self, inbox: Inbox) -> Placer:
        return Placer(self._snapshot, inbox, self._pretrained, self._runtime)

    def _adopt(self, placer: Placer, on_placed: OnPlaced) -> Self:
        snapshot = placer.snapshot
        if self._snapshot is None and snapshot is not None:
            snapshot = replace(snapshot, pretrained_on=list(snapshot.contexts))
        self._snapshot, self._inbox = snapshot, placer.inbox
        if on_placed is not None:
            for placement in placer.placements:
                on_placed(placement)
        return self

    def _pack(self, inputs: Inputs, snapshot: Snapshot | None) -> tuple[Sequences, Form | None]:
        encoder, expected, inputs = self._own_parts.encoder, self._expected(snapshot), opened(inputs)[0]
        if isinstance(inputs, Sequences):
            return pack_inputs(inputs, self.tokenizer, expected)
        if encoder is not None or getattr(inputs, "ndim", 0) < 2:
            inputs = chats_as_text(rows_of("inputs", inputs))
        if encoder is None:
            return self._packed(inputs, replace(expected, channels_first=bool(self.settings.channels_first)))
        if not isinstance(encoder, SentenceEncoder) or _reads_vectors(self.settings):
            return pack_inputs(encode(encoder, inputs), self.tokenizer, expected)
        sequences, form = pack_inputs(inputs, self.tokenizer, expected)
        return replace(sequences, embeddings=encoder.embed(inputs)), form

    def _packed(self, inputs: Inputs, expected: Expected) -> tuple[Sequences, Form | None]:
        """A model's first inputs are also checked for a misunderstanding."""
        sequences, form = pack_inputs(inputs, self.tokenizer, expected)
        if expected.form is None and form == "ids" and self.settings.kind is None:
            check_ids(sequences)
        if expected.form is None and form == "vectors" and self.settings.channels_first is None:
            check_layout(sequences)
        return sequences, form

    def _expected(self, snapshot: Snapshot | None) -> Expected:
        if snapshot is not None:
            return Expected(self.settings.kind, snapshot.shared.schema.form, snapshot.shared.schema.features)
        waiting = self._inbox.chain[1].inputs.values.shape[1:] if self._inbox.chain else ()
        return Expected(self.settings.kind, self._inbox.position.form, *waiting)

    def _examples(
        self, inputs: Inputs, targets: Inputs, snapshot: Snapshot | None
    ) -> tuple[Sequences, Form | None, Targets]:
        inputs, own = opened(inputs)
        sequences, form = self._pack(inputs, snapshot)
        if not self.settings.has_targets:
            return sequences, form, Targets.absent(sequences)
        fixed = snapshot.shared.schema if snapshot else self._inbox.chain and self._inbox.chain[1].targets
        cloze = self.tokenizer if self.settings.mask_current and form != "vectors" else None
        labels = pack_targets(
            own if targets is None and own else targets, sequences, cloze, fixed.task if fixed else self.settings.task
        )
        if not len(sequences):
            return sequences, form, labels
        if labels.per_sequence and self.settings.mask_current:
            raise ValueError("mask_current=True needs a label per token; pass mask_current=False")
        if fixed and labels.per_sequence != fixed.per_sequence:
            step = "step" if form == "vectors" else "token"
            trained, given = (step, "sequence") if labels.per_sequence else ("sequence", step)
            raise ValueError(f"the model was trained on a label per {trained}, but got one per {given}")
        return sequences, form, labels

    def _training_examples(
        self, inputs: Inputs, targets: Inputs, snapshot: Snapshot | None
    ) -> tuple[Sequences, Form, Targets]:
        sequences, form, labels = self._examples(inputs, targets, snapshot)
        if form is None or not sequences.size:
            raise ValueError("inputs hold no tokens or frames, so there is nothing to learn from")
        return sequences, form, labels


def adaptable(snapshot: Snapshot | None) -> Snapshot:
    if snapshot is None:
        raise RuntimeError("adapting needs a model that has learned with targets; call learn or pretrain first")
    return snapshot


def check_domain(domain: object) -> None:
    if not isinstance(domain, str) or not domain:
        raise TypeError(f"domain must be a string that is not empty, but got {domain!r}")


def _pack_step(tokenizer: Tokenizer, expected: Expected, step: Any) -> Sequences:
    return pack_inputs([[plain(step)]], tokenizer, expected)[0]


def _own_parts(words: bool, encoder: Any = None, **parts: Any) -> OwnParts:
    return OwnParts(encoder=None if encoder is None else as_encoder(encoder, words), **parts)


def _reads_vectors(settings: Settings) -> bool:
    """Whether an encoder's vectors must take the place of the text. A sentence's would show a masked word."""
    return settings.kind == "vectors" or settings.mask_current
