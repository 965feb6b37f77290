"""Saved files on the disk."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from propto.data.files.atomic import real_path, replacing
from propto.errors import DataError, ProptoError
from propto.saved.container import SIGNATURE
from propto.saved.state import State
from propto.saved.writer import chunks_of


def write(state: State, path: str | os.PathLike[str]) -> None:
    chunks = chunks_of(state)
    with replacing(path) as file:
        file.writelines(chunks)


def _existing(path: str | os.PathLike[str]) -> str:
    target = real_path(path)
    if not os.path.isfile(target):
        raise DataError(f"{path} is not a file." if os.path.exists(target) else f"There is no file {path}.")
    return str(target)


def read(path: str | os.PathLike[str]) -> bytes:
    """The content, or only the start of a file of another kind, which may be huge."""
    try:
        with open(_existing(path), "rb", buffering=0) as file:
            start = file.read(len(SIGNATURE))
            file.seek(0)
            return file.readall() if start == SIGNATURE else start
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def locked(path: str | os.PathLike[str], on_wait: Callable[[], None]) -> Iterator[None]:
    """Waits for other holders. The system holds the lock, so it ends with its process, however that ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{_existing(path)}.lock", fallback_to_soft=False)
    try:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire()
    except (OSError, NotImplementedError) as error:
        raise ProptoError(f"Cannot lock {path} for the update: {error}.") from None
    try:
        yield
    finally:
        lock.release()
