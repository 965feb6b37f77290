"""Tables that have spaces between their cells, as R writes and prints them.

Where each line has as many words as the header, the words are the cells. Otherwise a cell is blank or holds a space,
or the rows have names. Then the lines are cut where they are all blank if they are aligned, and if they are not, a
line may have one more word than the header, which is its name.
"""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

import polars as pl

from propto.data.files.sheets import HEAD_ROWS, Header, find_header, has_row_names

_WORD = r'"(?:\\"|""|[^"])*"(?:[ \t]|$)|[^ \t]+'
_MOMENT = r"\d{4}-\d\d-\d\d \d\d:\d\d[^ \t]*"  # which R writes without quotes
_LINE = pl.first()


class Spaced(NamedTuple):
    header: Header
    cells: list[pl.Expr]  # from a column of lines
    fits: pl.Expr


def _words(line: str, names: Sequence[str]) -> list[re.Match[str]]:
    """A wanted name is one word, whatever spaces it holds."""
    whole = "".join(rf"{re.escape(name)}(?!\S)|" for name in sorted(names, key=len, reverse=True) if " " in name)
    return list(re.finditer(whole + _WORD, line, re.IGNORECASE))


def _unquoted(word: re.Match[str]) -> str:
    return word[0].strip().strip('"')


def is_named_column(lines: Sequence[str]) -> bool:
    """Whether a header of one word stands over rows that have names, and not over labels that hold spaces."""
    header, *rows = filter(str.strip, lines)
    starts = [re.match(r'("[^"]*"|[^"\s]\S*) +\S', row) for row in rows]
    names = [start[1] for start in starts if start]
    counted = names == [str(i + 1) for i in range(len(rows))]
    return 0 < len(names) == len(rows) and (counted or header[0] == " " or rows[0][0] == '"')


def spaced(lines: Sequence[str], names: Sequence[str]) -> Spaced | None:
    """From the first lines of a file; None unless one of them has a wanted name."""
    head = [[*map(_unquoted, _words(line, names))] for line in lines[:HEAD_ROWS]]
    for row, below in pairwise(head):  # a title, or R's prompt, would hide the start of the table
        if (row[:1] == [">"] or len(row) > len(below)) and {*map(str.lower, row)}.isdisjoint(map(str.lower, names)):
            row.clear()
    header = find_header(head, names)
    if header is None or not header.matches:
        return None
    top, width = lines[header.row], len(header.names)
    rows = [line for line in lines[header.row + 1 :] if line.strip()]
    words = [re.findall(_WORD, row) for row in rows]
    if rows and all(len(each) == 1 for each in words):
        return None
    if top.startswith("# ") and all(len(each) == width - 1 for each in words):  # as NumPy marks a header
        header, width = header._replace(names=header.names[1:]), width - 1
    padded = top[0] == " " or any("  " in line.rstrip() for line in (top, *rows))
    if padded and '"' not in top and any(len(each) != width for each in words):
        return _aligned(header, top, [word.span() for word in _words(top, names)], rows)
    word = _WORD
    if rows and len(words[0]) > width and ('"' in top or words[0][0].strip() != "1"):
        word = f"{_MOMENT}|{_WORD}"
    titles = [""] * has_row_names([re.findall(word, row) for row in rows], width) + header.names
    found = _LINE.str.extract_all(word)
    cells = [found.list.get(i, null_on_oob=True).str.strip_chars() for i in range(len(titles))]
    cells = [cell.str.replace('^"(.*)"$', "$1").str.replace_all(r'[\\"]"', '"') for cell in cells]
    return Spaced(header._replace(names=titles), cells, found.list.len().is_in([0, len(titles)]))


def _aligned(header: Header, top: str, spans: list[tuple[int, int]], rows: Sequence[str]) -> Spaced:
    """Each cell reaches under its header's name, which spans several words if nothing parts them."""
    blank = "".join(" x"[any(row[at : at + 1].strip() for row in rows)] for at in range(len(top)))
    runs = [run.span() for run in re.finditer(" +", blank)]

    def gutters(start: int, end: int) -> list[int]:
        """A place in each blank run between two names: the widest first, then one that ends a right-aligned cell."""
        found = [(a - b, a != start, -a, max(a, start)) for a, b in runs if a < end and b > start]
        return [each[-1] for each in sorted(found)]

    named = [cut for cut in gutters(0, spans[0][0]) if blank[0] != " " and _are_names([row[:cut] for row in rows])]
    named.sort(key=lambda cut: not rows[0][:cut].strip().isdigit())
    cuts, columns = [named[0] if named else 0], [spans[0]]
    for start, end in spans[1:]:
        if (found := gutters(columns[-1][1], start)) or start - columns[-1][1] > 1:
            cuts.append(found[0] if found else start - 1)
            columns.append((start, end))
        else:
            columns[-1] = columns[-1][0], end

    def part(start: int, end: int | None) -> pl.Expr:
        return _LINE.str.slice(start, end and end - start).str.strip_chars()

    cells = [part(start, end) for start, end in zip_longest(cuts, cuts[1:])]
    checks = [part(cut, cut + 1) == "" for cut in cuts if cut]
    checks += [(cell == "") | (part(*span) != "") for cell, span in zip(cells, columns, strict=True)]
    titles = [top[start:end] for start, end in columns]
    if named:
        titles, cells, checks = ["", *titles], [part(0, cuts[0]), *cells], [part(0, cuts[0]) != "", *checks]
    return Spaced(header._replace(names=titles), cells, pl.all_horizontal(checks) | (part(0, None) == ""))


def _are_names(starts: Sequence[str]) -> bool:
    """Numbers may repeat, as they do where R has wrapped a wide table, whose second header then fits nothing."""
    numbered = all(re.fullmatch(r" *\d*:? *", start) for start in starts)
    return numbered or len({start for start in starts if start[0] != " "}) == len(starts)
