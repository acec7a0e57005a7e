"""A router learns a corpus of any size: a chunk at a time, or on workers whose contexts are merged as they come."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sized
from concurrent.futures import Future
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from tddi.core import Core, check_domain
from tddi.data.inputs import Inputs
from tddi.data.validation import rows_of
from tddi.editing.combining import with_contexts
from tddi.method.context import Context
from tddi.settings import check_count
from tddi.snapshot import Snapshot

Chunk = tuple[Inputs, Collection[str]]
Groups = dict[str, list[Any]]

# In sequences of one domain: one in so many is held back, if that makes enough to try its context on.
_ONE_IN, _LEAST_HELD_BACK, _MOST_HELD_BACK = 5, 12, 256


def learned_in_chunks(router: Core, chunks: Iterable[Chunk], workers: int, scheduler: str | None) -> Snapshot:
    """The router's snapshot after these chunks. The router stays as it is."""
    check_count("workers", workers)
    groups: Iterator[Groups] = filter(None, map(_by_domain, chunks))
    if (first := next(groups, None)) is None:
        raise ValueError("the chunks hold no sequences, so there is nothing to learn from")
    groups, learner = chain([first], groups), copy(router)
    if workers == 1 and scheduler is None:
        for group in groups:
            _learn(learner, group)
        return learner._trained()
    if learner._snapshot is None:
        name, inputs = next(iter(first.items()))
        learner._snapshot = replace(learner._pretrain(inputs, None)._snapshot, pretrained_on=[name])  # type: ignore[type-var]
    held_back = _HeldBack(router.settings.seed)
    _learn_on_workers(learner, map(held_back.taken_from, groups), workers, scheduler)
    for name, inputs in held_back.inputs.items():
        _learn_with_new_trials(learner, name, inputs)
    return learner._trained()


def _by_domain(chunk: Chunk) -> Groups:
    if not isinstance(chunk, tuple | list) or len(chunk) != 2:
        raise TypeError("each chunk must be a pair: its inputs, and a domain for each of them")
    inputs, domains, groups = rows_of("inputs", chunk[0]), rows_of("domains", chunk[1]), defaultdict(list)
    if len(inputs) != len(domains):
        raise ValueError(f"a chunk has {len(inputs):,} inputs, but {len(domains):,} domains")
    for sequence, domain in zip(inputs, domains, strict=True):
        check_domain(domain)
        # A chunk may hold nothing else of its domain, and nothing can be learned from an empty sequence alone.
        steps = sequence.strip() if isinstance(sequence, str) else sequence
        if not isinstance(steps, Sized) or len(steps):
            groups[str(domain)].append(sequence)
    return groups


def _learn(router: Core, groups: Groups) -> Core:
    for name, inputs in groups.items():
        try:
            router._learn(inputs, None, name, may_correct=False)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"in a chunk's sequences of the domain {name!r}: {error}") from error
    return router


def _contexts_of(blank: Core, groups: Groups) -> dict[str, Context]:
    """A worker's task."""
    return _learn(copy(blank), groups)._trained().contexts


def _learn_on_workers(learner: Core, chunks: Iterable[Groups], workers: int, scheduler: str | None) -> None:
    from tddi.workers import start

    snapshot, blank = learner._snapshot, copy(learner)
    assert snapshot is not None
    blank._snapshot, blank._runtime = Snapshot(snapshot.variant), replace(learner._runtime, verbose=False, devices=1)
    running: deque[Future[Any]] = deque()
    with start(blank, workers, scheduler) as pool:
        # Results are merged in the order of their chunks, so that the model does not depend on which worker is quick.
        for task in (task for groups in chunks for task in _tasks(groups, pool.capacity())):
            if len(running) >= pool.capacity():
                snapshot = with_contexts(snapshot, running.popleft().result())
            running.append(pool.submit(_contexts_of, task))
        while running:
            snapshot = with_contexts(snapshot, running.popleft().result())
    learner._snapshot = snapshot


def _tasks(groups: Groups, count: int) -> Iterator[Groups]:
    """Up to so many runs of a chunk's domains, with about equally many sequences."""
    sizes = np.array([len(inputs) for inputs in groups.values()])
    tasks = (sizes.cumsum() - sizes / 2) * count // sizes.sum()
    for task in np.unique(tasks):
        yield {name: groups[name] for name, own in zip(groups, tasks, strict=True) if own == task}


class _HeldBack:
    """A random sample of each domain, which no worker sees.

    A worker's trials are of a smaller context among fewer rivals. These sequences try the whole one among all.
    """

    def __init__(self, seed: int) -> None:
        self.inputs: Groups = {}
        self._rng, self._seen, self._lots = np.random.default_rng(seed), Counter[str](), dict[str, np.ndarray]()

    def taken_from(self, groups: Groups) -> Groups:
        """What is left to learn of these sequences, and of those that they displace."""
        rest = {}
        for name, added in groups.items():
            self._seen[name] += len(added)
            inputs, lots = (
                self.inputs.get(name, []) + added,
                np.append(self._lots.get(name, []), self._rng.random(len(added))),
            )
            count = min(self._seen[name] // _ONE_IN, _MOST_HELD_BACK, len(inputs))
            kept, left = np.split(lots.argsort(), [count if count >= _LEAST_HELD_BACK else 0])
            if len(kept):
                self.inputs[name], self._lots[name] = [inputs[row] for row in kept], lots[kept]
            if len(left):
                rest[name] = [inputs[row] for row in np.sort(left)]
        return rest


def _learn_with_new_trials(learner: Core, name: str, inputs: list[Any]) -> None:
    snapshot = learner._trained()
    merged = snapshot.contexts[name]
    untried = replace(merged, trials={}, temperature_losses=np.zeros(0))
    learner._snapshot = replace(snapshot, contexts=snapshot.contexts | {name: untried})
    learned = _learn(learner, {name: inputs})._trained().contexts[name]
    # Copies of learned sequences make no trials. The context is in no user's model yet, so it may still change.
    if len(learned.trials.get("sizes", ())) < _LEAST_HELD_BACK // 2:
        learned.trials, learned.temperature_losses = merged.trials, merged.temperature_losses
