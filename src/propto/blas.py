"""Keeping BLAS to one thread while propto works.

Our matrix products are small and already shared between threads of our own. BLAS's threads only spin beside those,
which on a busy machine makes a fit several times slower.
"""

import threading
from functools import cache
from typing import Any

from propto import forked_workers


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Scope:
    """May be entered many times over, by any thread. The last to leave puts the thread counts back."""

    def __init__(self) -> None:
        self._lock = forked_workers.safe(threading.Lock())
        self._entries: list[None] = []  # appending and popping are atomic, so that entering needs no lock
        self._saved: list[tuple[Any, int]] | None = None

    def __enter__(self) -> None:
        self._entries.append(None)

    def limit(self) -> None:
        """Takes effect until the outermost scope ends. A closed form never asks, and so pays nothing."""
        if self._saved is None:
            with self._lock:
                if self._saved is None:
                    self._saved = [(library, library.num_threads) for library in _libraries()]
                    for library, _ in self._saved:
                        library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        self._entries.pop()
        if self._saved is not None and not self._entries:
            with self._lock:
                saved, self._saved = self._saved or [], None
                for library, threads in saved:
                    library.set_num_threads(threads)


scope = _Scope()
