"""Blocks of array work, shared between threads when there are enough of them."""

import os
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import TypeVar

from propto import blas, progress

Block = TypeVar("Block")
Result = TypeVar("Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MOST_THREADS = min(_CORES, 4)  # NumPy calls on one block are short, so more threads only queue for the interpreter
_state = threading.local()


def blocks_of(length: int, step: int) -> list[slice]:
    """Consecutive slices that cover a length; one, if it is 0."""
    return [slice(start, start + step) for start in range(0, max(length, 1), step)]


def each_block(work: Callable[[Block], Result], blocks: Sequence[Block], fewest: int = 16) -> list[Result]:
    """`work` on each block, in order. Threads are used from `fewest` blocks up, and never inside one another."""
    with blas.scope:
        blas.scope.limit()
        return _shared_out(work, blocks, fewest)


def _shared_out(work: Callable[[Block], Result], blocks: Sequence[Block], fewest: int) -> list[Result]:
    def reported(block: Block) -> Result:
        progress.report()
        return work(block)

    if len(blocks) < fewest or _MOST_THREADS == 1 or getattr(_state, "busy", False):
        return list(map(reported, blocks))
    waiting = iter(enumerate(blocks))
    results: dict[int, Result] = {}
    failures: list[tuple[int, BaseException]] = []  # the earliest block's is raised, whichever thread is quicker

    def drain() -> None:
        _state.busy, place = True, -1
        try:
            for place, block in waiting:
                if any(failed < place for failed, _ in failures):
                    return
                results[place] = reported(block)
        except BaseException as failure:  # Ctrl-C too: it must stop the other threads
            failures.append((place if isinstance(failure, Exception) else -1, failure))
        finally:
            _state.busy = False

    # The context holds NumPy's error state and the switch of routes.
    threads = [threading.Thread(target=copy_context().run, args=[drain], daemon=True) for _ in range(_MOST_THREADS - 1)]
    for thread in threads:
        thread.start()
    drain()
    for thread in threads:
        thread.join()
    if failures:
        raise min(failures, key=lambda each: each[0])[1]
    return [results[place] for place in range(len(blocks))]
