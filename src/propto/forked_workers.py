"""Keeping a forked process from waiting for ever, on a lock or on Polars.

A fork copies Polars' pool of threads but not the threads, and the pool cannot be started again. A parent that has only
imported Polars has no pool yet, so its children may each start their own.
"""

import os
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from propto.errors import ProptoError

_Lock = TypeVar("_Lock", "threading.Lock", "threading.RLock")
_FORKED = 0x40  # among Linux's flags of a process: forked, and has not started another program since


def safe(lock: _Lock) -> _Lock:
    """A fork waits for this lock, which the child could otherwise inherit from a thread that it lacks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def check_polars() -> None:
    """Call before any work by Polars."""
    if _has_lost_threads(os.getpid()):
        raise ProptoError(
            "This process was forked from one that had used Polars, which reads files and makes tables such as "
            'summary(), and Polars cannot run after that. Start workers with multiprocessing.get_context("spawn").'
        )


@cache
def _has_lost_threads(process: int) -> bool:
    folder = Path("/proc/self")
    try:
        if not int((folder / "stat").read_bytes().rpartition(b")")[2].split()[6]) & _FORKED:
            return False
    except OSError:  # only Linux forks its workers unasked
        return False
    import polars as pl

    before = set((folder / "task").iterdir())
    pl.thread_pool_size()  # starts the pool, unless there is one
    for thread in (folder / "task").iterdir():
        with suppress(OSError):  # it has just ended
            if thread not in before or re.match(rb"polars-\d", (thread / "comm").read_bytes()):
                return False
    return True
