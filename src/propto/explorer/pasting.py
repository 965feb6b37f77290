"""A pasted list of numbers as a file of one column, so that the rules for files read each of them."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from propto.data.columns import BLANKS, FLAGS
from propto.data.files.numbers import are_numbers
from propto.errors import DataError

TITLE = "the pasted text"
_BRACKETS = re.compile(r"(\s*)(?:\[(.*)\]|c\((.*)\))\s*", re.DOTALL)
_BETWEEN = re.compile(r"[ \t]*(?:;|,(?=[ \t]))[ \t]*|[ \t]+")  # a comma with no space after it may be in a number


class Item(NamedTuple):
    text: str
    place: str


def listed(text: str, names: Collection[str]) -> list[Item] | None:
    """The values in the text, or None if it is a table. `names` are those that a header might have."""
    if match := _BRACKETS.fullmatch(text):
        text = match[1] + (match[2] or match[3] or "")
    lines = {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    words = re.findall(r"[^\s,;|\"]+", text.lower())
    if not words or not {*map(str.lower, names)}.isdisjoint(words) or not _are_values(words[:1])[0]:
        return None
    alone = _are_values([*lines.values()])
    if len(lines) > 1 and alone[0] and 2 * sum(alone) >= len(lines):  # a column, perhaps with mistakes
        return [Item(line, f"line {number}") for number, line in lines.items()]
    rows = _items([*lines.values()], bool(match))
    if len(rows) > 1 and len({*map(len, rows)}) == 1 < len(rows[0]) and not match and "," not in lines[min(lines)][-1]:
        raise DataError(
            f"Each line of {TITLE} has {len(rows[0])} values. If they are columns, put their names above them. "
            "If they are all one sample, put [ and ] around them."
        )
    return [
        Item(item, f"line {number}, " * (len(rows) > 1) + f"value {count}")
        for number, row in zip(lines, rows, strict=True)
        for count, item in enumerate(row, 1)
    ]


def _are_values(cells: list[str]) -> list[bool]:
    numbers = zip(cells, are_numbers(cells), strict=True)
    return [is_number or cell.lower() in (*FLAGS, *BLANKS) for cell, is_number in numbers]


def _items(lines: list[str], in_brackets: bool) -> list[list[str]]:
    """A comma parts values unless it can be a decimal mark or part thousands, and something else parts them."""
    rows = [_BETWEEN.split(line.rstrip(",; \t")) for line in lines]
    pieces = [piece for row in rows for piece in row]
    whole = {piece for piece, is_value in zip(pieces, _are_values(pieces), strict=True) if is_value}
    if len(pieces) == 1 and "," in (piece := pieces[0]):
        if piece in whole and not in_brackets and (piece.count(",") == 1 or re.search(r",0\d", piece)):
            raise DataError(
                f"In {TITLE}, {piece:.80} could be one number or several. "
                "Put a space after each comma that parts two, or write one number with a point and no commas."
            )
        whole = set()
    return [[item for piece in row for item in ([piece] if piece in whole else piece.split(","))] for row in rows]
