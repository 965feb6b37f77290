"""Mathematics in two forms at once: for a terminal, and as LaTeX that MathJax and Matplotlib also typeset."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from propto.views.tables import printable

RELATION, SUM, OPERATOR, PRODUCT, POWER, ATOM = range(6)
"""How tightly a formula holds together. An operator such as Σ takes all that follows it."""

_LOWER = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_GREEK = {
    name: unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")
    for case, names in (("SMALL", _LOWER), ("CAPITAL", _UPPER))
    for name in names.split()
}
_GREEK_NAMES = {letter: name for name, letter in _GREEK.items()}
_ESCAPES = {
    **{character: "\\" + character for character in "_%$#{} "},
    **{letter: f"{{\\{name}}}" for letter, name in _GREEK_NAMES.items()},
    "\\": r"{\backslash}",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "&": r"\text{\&}",
    "'": r"{\prime}",
    "`": r"{\prime}",
    '"': r"{\prime\prime}",
    "-": r"\text{-}",
}
_SUBSCRIPTS = str.maketrans("0123456789()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ")
_SUPERSCRIPTS = str.maketrans("0123456789n", "⁰¹²³⁴⁵⁶⁷⁸⁹ⁿ")
_INDEXED = re.compile(r"([^\W\d_]+)(?:_?(\d+)|_([^\W_]+)|\['?([^'\]]+)'?\])")


class Math(NamedTuple):
    text: str
    latex: str
    level: int = ATOM

    def within(self, level: int) -> Math:
        """In brackets, unless it holds together at least so tightly."""
        return self if self.level >= level else self.bracketed()

    def bracketed(self, left: str = "(", right: str = ")") -> Math:
        tall = any(command in self.latex for command in (r"\frac", r"\sum", r"\prod", r"\binom", r"\int", r"\left"))
        ends = {"⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ", "⌉": r"\rceil "}
        opening, closing = ends.get(left, left), ends.get(right, right)
        latex = rf"\left{opening}{self.latex}\right{closing}" if tall else opening + self.latex + closing
        return Math(left + self.text + right, latex)

    def sub(self, index: Math) -> Math:
        small = index.text.translate(_SUBSCRIPTS)
        text = small if not any(c.isascii() for c in small) and index.text.isascii() else f"[{index.text}]"
        base = f"{{{self.latex}}}" if "_{" in self.latex else self.latex
        return Math(self.text + text, f"{base}_{{{index.latex}}}")

    def sup(self, exponent: Math) -> Math:
        base, small = self.within(ATOM), exponent.text.translate(_SUPERSCRIPTS)
        plain = exponent.text == "n" or exponent.text.isdecimal()
        text = small if plain else "^" + exponent.within(ATOM).text
        return Math(base.text + text, f"{base.latex}^{{{exponent.latex}}}", POWER)

    def accented(self, mark: str, narrow: str, wide: str) -> Math:
        if len(self.text) == 1:
            return Math(self.text + mark, rf"\{narrow}{{{self.latex}}}")
        return Math("".join(c + mark for c in self.text), rf"\{wide}{{{self.latex}}}")

    def of(self, *arguments: Math) -> Math:
        """As a function, applied."""
        return filled("{}{}", "{}{}", self, listed(arguments).bracketed())


def filled(text: str, latex: str, *parts: Math, level: int = ATOM) -> Math:
    """Templates with the parts in place of each `{}`."""

    def fill(template: str, values: Iterable[str]) -> str:
        first, *others = template.split("{}")
        return first + "".join(value + other for value, other in zip(values, others, strict=True))

    return Math(fill(text, (part.text for part in parts)), fill(latex, (part.latex for part in parts)), level)


def joined(text: str, latex: str, parts: Iterable[Math], level: int = RELATION) -> Math:
    parts = list(parts)
    if len(parts) == 1:
        return parts[0]
    return Math(text.join(part.text for part in parts), latex.join(part.latex for part in parts), level)


def listed(parts: Iterable[Math]) -> Math:
    return joined(", ", r",\ ", parts)


def apart(parts: Iterable[Math]) -> Math:
    """Several statements on one line."""
    return joined(",   ", r", \qquad ", parts)


def equal(*parts: Math) -> Math:
    return joined(" = ", " = ", dict.fromkeys(parts))


def upright(text: str) -> Math:
    """Anyone's text, which stays text."""
    text = printable(text)
    return Math(text, rf"\mathrm{{{''.join(_ESCAPES.get(character, character) for character in text)}}}")


def letter(name: str) -> Math:
    """A name from a model: theta as θ, mu0 as μ₀, and a word upright."""
    name = _GREEK_NAMES.get(name, name)
    if name in _GREEK:
        return Math(_GREEK[name], "\\" + name + " ")
    if len(name) == 1 and name.isascii() and name.isalnum():
        return Math(name, name)
    match = _INDEXED.fullmatch(name)
    if match and (len(match[1]) == 1 or match[1] in _GREEK):
        index = match[2] or match[3] or match[4]
        written = letter(match[1]).sub(Math(index, index) if index.isascii() and index.isdecimal() else letter(index))
        return (
            written
            if index.isdecimal()
            else written._replace(text=letter(match[1]).text + printable(name[len(match[1]) :]))
        )
    return upright(name)
