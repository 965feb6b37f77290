"""How a posterior came by its data."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MOST_FILES = 10


@dataclass(frozen=True)
class History:
    batches: tuple[str, ...] = ()  # the names of the batches that it has taken in
    discounted: bool = False  # whether any rows count for less than when they arrived
    weights: str | None = None  # the column that last gave weights, which later batches use if they have it
    files: tuple[str, ...] = ()  # the names of the latest files of data, after "" if there were any other data


def files_with(data: Any, earlier: tuple[str, ...] = ()) -> tuple[str, ...]:
    """With one more batch. Folders are left out, since a report is for others to read."""
    is_file = isinstance(data, str | os.PathLike) and data != "-"
    names = dict.fromkeys([*earlier, Path(data).name if is_file else ""])
    files = [name for name in names if name][-_MOST_FILES:]
    return ("",) * (len(files) < len(names)) + tuple(files) if files else ()
