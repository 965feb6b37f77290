"""Results that are kept for reuse, safely under threads.

No lock is held while a result is computed, so threads never wait for each other. Two that ask at once may both compute
it, but both receive the one that was stored first. That matters where results are told apart by identity, as steps are.
"""

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from propto import forked_workers

Key = TypeVar("Key")
Value = TypeVar("Value")

_STORING = forked_workers.safe(threading.RLock())


class Cache(Generic[Key, Value]):
    """Results by key. Beyond `most` of them, the oldest is dropped."""

    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self._results: dict[Key, Value] = {}

    def get(self, key: Key, compute: Callable[[], Value]) -> Value:
        try:
            return self._results[key]
        except KeyError:
            pass
        computed = compute()
        with _STORING:
            result = self._results.setdefault(key, computed)
            if self._most is not None and len(self._results) > self._most:
                del self._results[next(iter(self._results))]
        return result

    def known(self) -> dict[Key, Value]:
        """A copy of the results so far."""
        with _STORING:
            return dict(self._results)


if TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property(functools.cached_property):  # noqa: N801, TID251
        """Python's own can deadlock in 3.11, where all instances share a lock, and later lets results be replaced."""

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
