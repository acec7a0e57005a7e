"""Where tasks run: local processes, or a Dask cluster."""

import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import loky

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# loky takes a worker that has grown by 300 MB for leaking, and any cell grows one by more.
_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "8e9"}
_CONNECTION_SECONDS = 10

Job = tuple[Any, ...]
"""A key to know it by, a task, and the task's arguments."""


@dataclass(frozen=True)
class Workers:
    """`submit(task, *arguments)` runs `task(data, *arguments)`; at most `capacity()` should be under way."""

    submit: Callable[..., Future[Any]]
    capacity: Callable[[], int]

    def outcomes(self, queue: deque[Job]) -> Iterator[tuple[Any, Any]]:
        """Each job's key with its result or its error, as they come. The caller may add jobs meanwhile."""
        running: dict[Future[Any], Any] = {}
        while queue or running:
            while queue and len(running) < self.capacity():
                key, *call = queue.popleft()
                running[self.submit(*call)] = key
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.exception() or future.result()


def cause_of(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def start(data: Any, count: int | None, scheduler: str | None) -> AbstractContextManager[Workers]:
    return _local(data, count or loky.cpu_count()) if scheduler is None else _cluster(data, scheduler)


@contextmanager
def _local(data: Any, count: int) -> Iterator[Workers]:
    """A pool for each process, so that one that crashes fails its own task alone."""
    latest: dict[Any, Future[Any]] = {}

    def submit(task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        idle = [pool for pool, last in latest.items() if last.done()]
        while True:
            pool = idle.pop() if idle else _one_process()
            # Its process may have died, in its last task or since.
            with suppress(loky.BrokenProcessPool):
                latest[pool] = pool.submit(task, data, *arguments)
                return latest[pool]

    try:
        yield Workers(submit, lambda: count)
    finally:
        for pool, last in latest.items():
            pool.shutdown(kill_workers=not last.done())


def _one_process() -> Any:
    return loky.ProcessPoolExecutor(1, env=_ENVIRONMENT, initializer=_die_with, initargs=(os.getpid(),))


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(data: Any, address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise RuntimeError("--scheduler needs Dask; install tddi with its `dask` extra") from None
    with Client(address, timeout=_CONNECTION_SECONDS, set_as_default=False) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # A task, unlike scattered data, is computed again when the worker that held it dies.
        held, executor = client.submit(_itself, data), client.get_executor(pure=False)
        yield Workers(
            lambda task, *arguments: executor.submit(task, held, *arguments),
            lambda: 1 + sum(client.nthreads().values()),
        )


def _itself(data: Any) -> Any:
    return data
