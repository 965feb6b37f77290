"""Pasted text, uploads and files as columns. What the browser sends is only ever the content of a file."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from propto.data import open_source
from propto.data.columns import Column
from propto.data.files.opening import MOST_BYTES_IN_MEMORY
from propto.errors import DataError, ProptoError
from propto.explorer import pasting
from propto.explorer.lesson import PASTED, UPLOADED, Setup, Upload
from propto.model.structure import Wanted

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".xlsx")
LARGEST_UPLOAD = MOST_BYTES_IN_MEMORY
_LONGEST_PASTE = 5_000_000


def plain_name(name: str) -> str:
    """A file's own name, as far as that is plain."""
    return "".join(c if c.isalnum() or c in "._- " else "_" for c in PureWindowsPath(name).name)[-60:]


class Copies:
    """What was pasted or uploaded, for as long as the server runs. Each is known by a digest of its content."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, name: str, content: bytes) -> Upload:
        upload = Upload(plain_name(name), hashlib.sha256(content).hexdigest()[:32])
        if not self.find(upload):
            self._path(upload).write_bytes(content)
        return upload

    def keep_text(self, text: str) -> Upload:
        return self.keep(pasting.TITLE, text.encode(errors="replace"))

    def find(self, upload: Upload) -> Path | None:
        return path if re.fullmatch("[0-9a-f]{32}", upload.digest) and (path := self._path(upload)).exists() else None

    def _path(self, upload: Upload) -> Path:
        suffix = Path(upload.name).suffix.lower()
        return self._folder / (upload.digest + suffix * (suffix in SUFFIXES))


@dataclass(frozen=True)
class DataFile:
    path: str
    title: str  # what the user calls it
    encoding: str = "utf-8"
    places: Sequence[str] = ()  # in a pasted list, of each row

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A refusal names the place in what the user gave, and not in the copy."""

        def place(match: re.Match[str]) -> str:
            is_listed = self.places and match[1]
            return (
                f"{self.title}, {self.places[int(match[1]) - 2]}"
                if is_listed
                else self.title + (match[0][len(self.path) :])
            )

        try:
            yield
        except ProptoError as refusal:
            raise type(refusal)(re.sub(re.escape(self.path) + r"(?:, line (\d+))?", place, str(refusal))) from None

    def columns(self, wanted: Wanted) -> dict[str, Any]:
        """Those that the model names."""
        with self.reading():
            source = open_source(self.path, {}, wanted, encoding=self.encoding)
            if source.table is None or not source.table.in_memory:
                raise DataError("These data are too large to refit at every move of a slider. Use propto fit.")
            labelled = (*wanted.keys, *wanted.texts)
            return {
                name: _values(column, name in labelled or column.as_days)
                for name, column in source.held.items()
                if name in source.shapes
            }


def _values(column: Column, labelled: bool) -> Any:
    if not labelled:
        return column.numbers()
    values = column.values if column.levels is None else column.levels[column.values]
    return values if column.missing is None else np.where(column.missing, np.array(None), values.astype(object))


def data_file(setup: Setup, copies: Copies, wanted: Wanted, awaited: Sequence[str]) -> DataFile | None:
    """The one that is in use. A pasted list needs no header if only one column is `awaited`."""
    if setup.source == PASTED:
        return _pasted(setup.pasted, copies, wanted, awaited)
    if setup.upload and setup.source == UPLOADED:
        return DataFile(_uploaded(setup.upload, copies), setup.upload.name, setup.encoding)
    return DataFile(setup.file, setup.file, setup.encoding) if setup.file else None


def _uploaded(upload: Upload, copies: Copies) -> str:
    if not upload.digest:
        raise DataError(
            f"{upload.name} is over {LARGEST_UPLOAD >> 20} MB, the most that can be uploaded. Use propto fit."
        )
    if not (path := copies.find(upload)):
        raise DataError(f"This address was made with {upload.name}, which is no longer here. Upload or paste it again.")
    if not path.suffix:
        raise DataError(f"Cannot read {upload.name}: upload a file whose name ends in {', '.join(SUFFIXES)}.")
    return str(path)


def _pasted(text: str, copies: Copies, wanted: Wanted, awaited: Sequence[str]) -> DataFile:
    if len(text) > _LONGEST_PASTE:
        raise DataError(f"Paste at most {_LONGEST_PASTE:,} characters, not {len(text):,}. Upload a file instead.")
    names = (*wanted.variables, *wanted.inputs, *wanted.keys)
    items = (pasting.listed(text, names) if len(awaited) == 1 else None) or []
    if items:
        cells = [awaited[0], *(item.text for item in items)]
        text = "".join('"' + cell.replace('"', '""') + '"\n' for cell in cells)
    return DataFile(str(copies.find(copies.keep_text(text))), pasting.TITLE, places=[item.place for item in items])
