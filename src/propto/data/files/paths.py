"""The files that a name or a glob stands for."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from propto.errors import DataError


def matching(pattern: str) -> list[str]:
    path = Path(pattern)
    try:
        if path.is_dir():
            raise DataError(f"{pattern} is a folder. Name a file, or a pattern such as {path / '*.parquet'}.")
        if pattern == "-" or path.exists():
            return [pattern]
        found = sorted(each for each in glob.glob(pattern, recursive=True) if Path(each).is_file())
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {pattern!r:.200}: {getattr(error, 'strerror', error)}.") from None
    if not found:
        raise DataError(f"No file matches {pattern}." if glob.has_magic(pattern) else f"There is no file {pattern}.")
    return found


def is_pipe(title: str) -> bool:
    return title == "-" or (os.path.exists(title) and not os.path.isfile(title) and not os.path.isdir(title))


def copied(pipe: str, copy: Path) -> Path:
    """A file of what comes down a pipe, which can be read only once."""
    with copy.open("wb") as file:
        if pipe == "-":
            shutil.copyfileobj(sys.stdin.buffer, file)
        else:
            with open(pipe, "rb") as stream:
                shutil.copyfileobj(stream, file)
    return copy


@contextmanager
def rereadable(data: Any) -> Iterator[Any]:
    """Data that can be opened more than once: themselves, unless they name a pipe."""
    if not isinstance(data, str | os.PathLike) or not is_pipe(title := os.fspath(data)):
        yield data
        return
    with tempfile.TemporaryDirectory(prefix="propto-") as folder:
        try:
            copy = copied(title, Path(folder, "standard input" if title == "-" else Path(title).name))
        except OSError as error:
            raise DataError(f"Cannot read {title}: {error.strerror}.") from None
        yield copy
