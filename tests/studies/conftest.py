from concurrent.futures import Future
from contextlib import nullcontext

import pytest

from tddi import workers


@pytest.fixture
def here(monkeypatch):
    """Runs cells in this process, which is quicker, and lists their tasks."""
    tasks, really = [], workers.start

    def start(data, count, scheduler):
        def submit(work, code, task, *arguments):
            future = Future()
            tasks.append(task.__name__)
            try:
                future.set_result(work(data, code, task, *arguments))
            except Exception as error:
                future.set_exception(error)
            return future

        return really(data, count, scheduler) if scheduler else nullcontext(workers.Workers(submit, lambda: 1))

    monkeypatch.setattr(workers, "start", start)
    return tasks
