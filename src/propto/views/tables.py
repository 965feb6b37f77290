"""Numbers and tables as text and as HTML. Whatever a user wrote stays text in both."""

import html
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

# Control characters, line separators, lone surrogates, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_DIGITS = 16
_MOST_DECIMALS = 7  # beyond which a small number is written with an exponent


def printable(text: str) -> str:
    """One line, with each character that a terminal would act on spelt out, as in \\x1b."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def escaped(text: str) -> str:
    """For HTML. The dollar signs are kept apart, or a notebook would typeset what lies between two of them."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def number(value: float, sd: float | None = None, digits: int = 3) -> str:
    """To the place of the last of the sd's first `digits` figures; with no usable sd, to `digits` + 1 figures."""
    if not math.isfinite(value) or value == 0:
        return f"{value + 0.0:g}"
    if sd is None or not 0 < sd < math.inf:
        whole = abs(value) < 1e15 and (value % 1 == 0 or abs(value) >= 10**digits)
        return f"{value:.0f}" if whole else f"{value:.{12 if sd == 0 else digits + 1}g}"
    size = _exponent(value, _MOST_DIGITS)
    place = max(_exponent(sd, digits) - digits + 1, size - _MOST_DIGITS + 1)
    place = min(place, size - 1)  # a value far below its sd, as the lower end of a skewed law is, keeps two figures
    if size < 12 and (size > -4 or place >= -_MOST_DECIMALS):
        return f"{value:.{max(-place, 0)}f}"
    return f"{value:.{size - place}e}"


def _exponent(value: float, digits: int) -> int:
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def chance(value: float) -> str:
    """A probability, with enough figures that it reads as 0 or 1 only if it is."""
    if 0.999 < value < 1:
        return f"{value:.{min(1 - _exponent(1 - value, 2), _MOST_DIGITS)}f}"
    return f"{value:.4g}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def text_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are set to the left, and the others to the right."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(place: int, cell: str) -> str:
        room = " " * (widths[place] - _width(cell))
        return cell + room if place < labels else room + cell

    return "\n".join("  ".join(padded(*each) for each in enumerate(line)).rstrip() for line in lines)


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """The same table as `text_table`."""

    def row(tag: str, cells: Sequence[str]) -> str:
        inside = "".join(
            f'<{tag} style="text-align:{"left" if place < labels else "right"}">{escaped(cell)}</{tag}>'
            for place, cell in enumerate(cells)
        )
        return f"<tr>{inside}</tr>"

    return (
        f"<table><thead>{row('th', header)}</thead><tbody>{''.join(row('td', each) for each in rows)}</tbody></table>"
    )
