"""Give the observations of closed windows to contexts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tddi.data.inputs import Form
from tddi.data.sequences import Sequences
from tddi.data.targets import Targets
from tddi.discovery import merging, vectors
from tddi.discovery.evidence import pairs_of_ids, token_views
from tddi.discovery.observations import Observations
from tddi.discovery.splitting import LEAST_STEPS, split
from tddi.discovery.windows import Inbox
from tddi.method.vectors import Vectors
from tddi.snapshot import Snapshot
from tddi.training.job import Runtime

_ENOUGH_FOR_A_NEW_CONTEXT = 3000
_NEGLIGIBLE_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class Placement:
    """Some observations went to a context.

    Attributes:
        window: The number of the window whose closing placed them, from 0.
        context: The context's name.
        is_new: Whether they made the context.
        arrivals: Their numbers in the stream, from 0.
        has_head: False if they came without targets, and the context could not be adapted.
    """

    window: int
    context: str
    is_new: bool
    arrivals: np.ndarray
    has_head: bool = True


@dataclass
class Placer:
    """A working copy of a model's state, which the model takes over once a whole call has succeeded."""

    snapshot: Snapshot | None
    inbox: Inbox
    pretrain: Callable[[Sequences, Form, Targets], Snapshot]
    runtime: Runtime
    placements: list[Placement] = field(default_factory=list)

    def close(self, final: bool) -> None:
        """Close the open window. What is too little to learn from waits for the next, unless `final`."""
        if parts := self.inbox.parts:
            rest = Observations.join(parts)
            if rest.size >= LEAST_STEPS or final:
                rest = self._place(rest, final)
            self.inbox = Inbox(self.inbox.position).adding(rest)
        self.inbox = self.inbox.moved(closed=self.inbox.position.closed + 1)

    def _place(self, window: Observations, final: bool) -> Observations:
        """Learn from a window, and return what must wait."""
        snapshot = self.snapshot or self.pretrain(window.inputs, self.inbox.position.form or "ids", window.targets)
        if not snapshot.shared.settings.merge:
            snapshot = self._learned(snapshot, window, None)
        elif not final:
            enough = max(LEAST_STEPS, min(window.size // 3, _ENOUGH_FOR_A_NEW_CONTEXT))
            self.snapshot, waiting = self._merged(snapshot, window, enough)
            return waiting
        else:
            # What strays from one context gets a second try, as it would have had with the next window.
            for _ in range(2):
                snapshot, window = self._merged(snapshot, window, LEAST_STEPS) if len(window) else (snapshot, window)
            snapshot = self._last_resort(snapshot, window)
        self.snapshot = snapshot
        return window.select(slice(0))

    def _merged(self, snapshot: Snapshot, window: Observations, enough: int) -> tuple[Snapshot, Observations]:
        """Each piece goes to the context that explains it or, with `enough` steps, to a new one."""
        variant, waiting = snapshot.variant, np.ones(len(window), bool)
        views: Any
        if isinstance(variant, Vectors):
            views, explanation = [vectors.RegimeEvents(window, variant)], vectors.explanation
        else:
            views, explanation = token_views(window, variant.shared), merging.explanation  # type: ignore[assignment]
        # Without targets, the tokens of a cloze model may not show where one domain gives way to another.
        unlabelled = variant.settings.mask_current and not window.targets.task and window.inputs.values.ndim == 1
        for rows in split([*views, pairs_of_ids(window.inputs)] if unlabelled else views, np.arange(len(window))):
            explained = explanation(snapshot, views, rows, window.inputs)
            for name, own in explained.items() or [(None, rows)]:
                piece = window.select(own)
                if piece.size >= (enough if name is None else 1):
                    snapshot = self._learned(snapshot, piece, name)
                    waiting[own] = False
        return snapshot, window.select(waiting)

    def _last_resort(self, snapshot: Snapshot, rest: Observations) -> Snapshot:
        """Odd sequences join their best context if they are too few to sway it, and else make one together."""
        homeless = np.ones(len(rest), bool)
        best = np.array(snapshot.route(rest.inputs).domains if snapshot.contexts else [])
        for name in dict.fromkeys(best.tolist()):
            joining = rest.select(best == name)
            if joining.size <= _NEGLIGIBLE_SHARE * snapshot.contexts[name].steps:
                snapshot = self._learned(snapshot, joining, name)
                homeless[best == name] = False
        return self._learned(snapshot, rest.select(homeless), None) if homeless.any() else snapshot

    def _learned(self, snapshot: Snapshot, piece: Observations, name: str | None) -> Snapshot:
        is_new, name = name is None, name or self._new_name(snapshot)
        # Unmerged windows repeat a domain, so taking one for another is no mistake to calibrate on.
        distinct = snapshot.shared.settings.merge
        if piece.targets.task or not snapshot.shared.settings.has_targets:
            snapshot = snapshot.learning(name, piece.inputs, piece.targets, self.runtime, distinct)
        elif is_new or not snapshot.contexts[name].had_targets:
            snapshot = snapshot.adapting(name, piece.inputs, None, self.runtime, distinct, or_headless=True)
        has_head = snapshot.contexts[name].has_head
        self.placements.append(Placement(self.inbox.position.closed, name, is_new, piece.arrivals, has_head))
        return snapshot

    def _new_name(self, snapshot: Snapshot) -> str:
        number = self.inbox.position.named + 1
        while f"context-{number}" in snapshot.contexts:
            number += 1
        self.inbox = self.inbox.moved(named=number)
        return f"context-{number}"
