"""Calls that change a model take turns, so that none undoes another."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class Turns:
    """Holds a lock. A pickled or deep copy gets one of its own."""

    def __init__(self) -> None:
        self.lock = threading.RLock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Turns, ()


def in_turn(method: Method) -> Method:
    """For a method of an object with `_turns`."""

    @wraps(method)
    def waiting(self: Any, *arguments: Any, **options: Any) -> Any:
        with self._turns.lock:
            return method(self, *arguments, **options)

    return cast(Method, waiting)
