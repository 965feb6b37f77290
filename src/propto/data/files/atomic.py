"""Files that are replaced whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from propto.errors import ProptoError


def real_path(path: str | os.PathLike[str]) -> Path:
    """With symbolic links followed, so that the file is replaced and the links stay."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ProptoError(f"{path!r:.80} is not the name of a file.")
    return Path(os.path.realpath(path))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A draft beside the file, which takes its place, and its permissions, once it is all on the disk."""
    target = real_path(path)
    draft = target.parent / f".propto-{os.urandom(8).hex()}.tmp"
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise ProptoError(f"Cannot write {path}: it is {'read-only' if target.is_file() else 'not a file'}.")
        try:
            with draft.open("xb") as file:
                _copy_access(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ProptoError(f"Cannot write {path}: {error.strerror or error}.") from None
    with suppress(OSError):  # not every system can flush a folder, and the file is whole either way
        _flush_folder(target.parent)


def _copy_access(target: Path, draft: Path) -> None:
    if target.exists():
        old = target.stat()
        with suppress(PermissionError, AttributeError):  # as far as this user may, and Windows has no owners to copy
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
        draft.chmod(stat.S_IMODE(old.st_mode))


def _flush_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
