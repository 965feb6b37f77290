"""A table of text cells, and how its header is found among titles and notes."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from propto.data.columns import FLAGS, Place, number_in, shown
from propto.errors import DataError

HEAD_ROWS = 100  # searched for the header
UNDECODED = "\ufffd"  # stands for bytes that are not text in the file's encoding
NAME_THE_ENCODING = "Name the file's encoding, as in --encoding cp1252 or --encoding utf-16 (encoding= in Python)."


@dataclass(frozen=True)
class Sheet:
    title: str
    header: list[str]
    cells: pl.LazyFrame  # the rows below the header, as text; any columns beyond the header's must be empty
    place: Place
    separator: str | None = None  # none in a workbook
    diagnose: Callable[[], None] = lambda: None  # raises a better refusal than Polars' own, if it finds the cause


class Header(NamedTuple):
    matches: int
    row: int
    names: list[str]


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def find_header(rows: Sequence[Sequence[str]], names: Sequence[str]) -> Header | None:
    """The first of the rows with the most wanted names; None if every row is blank."""
    sought, best, above = set(map(_plain, names)), None, 0
    for place, row in enumerate(rows):
        cells = [unicodedata.normalize("NFC", cell).strip() for cell in row]
        filled = [cell for cell in cells if cell]
        matches = len(sought.intersection(map(_plain, filled)))
        # One match may be a label in a row of data, so it counts only where a table seems to start.
        starts = matches > 1 or (above < len(filled) and not any(map(_is_number, filled)))
        if filled and (best is None or (matches > best.matches and starts)):
            best = Header(matches, place, cells[: max(i for i, cell in enumerate(cells) if cell) + 1])
        above = len(filled)
    return best


def has_row_names(rows: Sequence[Sequence[str]], width: int) -> bool:
    """Whether each row has a cell more than the header, and starts with one that no other row does."""
    names = {row[0].strip() for row in rows if len(row) == width + 1} - {""}
    return 0 < len(names) == len(rows)


def _is_number(cell: str) -> bool:
    return cell.lower() not in FLAGS and number_in(cell) is not None


def match_columns(header: Sequence[str], names: Sequence[str], others: Sequence[str], title: str) -> dict[str, int]:
    """Each name's column. Letter case is ignored, unless that is all that parts two columns or two of the names."""
    found: dict[str, int] = {}
    for name in names:
        places = [i for i, cell in enumerate(header) if cell == name]
        if not places:
            places = [i for i, cell in enumerate(header) if _plain(cell) == _plain(name) and cell not in others]
        if len(places) > 1:
            numbers = " and ".join(str(place + 1) for place in places)
            raise DataError(f"{title}: columns {numbers} could each be {name}. Rename all but one.")
        for other, place in found.items():
            if places == [place]:
                raise DataError(f"{title}: the column {header[place]} could be {other} or {name}. Spell it as one.")
        if places:
            found[name] = places[0]
    lacking = {_ascii(name) for name in names if name not in found}
    for cell in header:
        if (UNDECODED in cell or "\0" in cell) and (_ascii(cell) in lacking or (lacking and not found)):
            raise DataError(f"{title}: the column name {shown(cell)} did not decode. {NAME_THE_ENCODING}")
    return found


def _ascii(name: str) -> bytes:
    return name.encode("ascii", "ignore").strip().lower()
