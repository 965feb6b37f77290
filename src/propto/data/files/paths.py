"""The files that a name or a glob stands for."""

import glob
from pathlib import Path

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
