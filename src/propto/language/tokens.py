"""Text to tokens."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from propto.errors import ModelError, ProptoError
from propto.language import limits
from propto.language.syntax import RESERVED, Place


class Token(NamedTuple):
    kind: str  # "name", "column" (in backticks), "number", "label", "break", "end", or the sign itself
    text: str
    offset: int


_TOKEN = re.compile(
    r"""(?P<space>(?:[^\S\r\n]|[\u200b\ufeff])+|\#[^\r\n]*)
    |(?P<break>[\r\n;])
    |(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
    |(?P<column>`(?:[^`\n]|``)*`)
    |(?P<label>'(?:[^'\n]|'')*'|"(?:[^"\n]|"")*"|[‘’][^’\n]*’|[“”][^”\n]*”)
    |(?P<sign>\*\*|<-(?=\ )|[<>=!]=|[-+*/@^<>=~()\[\],−–∼˜～×·⋅∗÷≤≥≠])
    |(?P<name>∞|[^\W\d]\w*)""",
    re.VERBOSE,
)
_FORMULA_TOKEN = re.compile(  # tried first in a formula, where R's dotted names need no backticks
    r"(?P<sign>\|\|?|:)|(?P<name>[^\W\d]\w*(?:\.\w+)+(?=\())|(?P<dotted>[^\W\d]\w*(?:\.\w+)+)"
)
_SAME_AS = {
    "**": "^",
    **dict.fromkeys("−–", "-"),
    **dict.fromkeys("∼˜～", "~"),
    **dict.fromkeys("×·⋅∗", "*"),
    "÷": "/",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "∞": "inf",
}
_ADVICE = {
    **dict.fromkeys("'\"‘“`", "This quote is not closed on its line."),
    **dict.fromkeys(".$", "A column name that holds it goes in backticks, as in `Sepal.Length`."),
    **dict.fromkeys("{}", "Group with ( ), and write a list with [ ]."),
    "&": "Write 'and'.",
    "|": "Write 'or', or abs(x) for an absolute value. A distribution needs no '| theta'.",
    "!": "Write 'not', or factorial(n).",
    "%": "Write a share as a decimal, such as 0.05.",
    "√": "Write sqrt(x).",
}


def tokens(text: str, formula: bool = False) -> list[Token]:
    """The tokens of a text, then an "end". A new line inside brackets is only a space."""
    if not isinstance(text, str):
        raise ModelError(f"A model or an expression must be text, not {type(text).__name__}.")
    if len(text) > limits.CHARACTERS:
        raise ModelError(f"The text has {len(text):,} characters, and the limit is {limits.CHARACTERS:,}.")
    found: list[Token] = []
    opened: list[Token] = []
    for token in _scan(text, formula):
        if token.kind in ("(", "["):
            opened.append(token)
        elif token.kind in (")", "]") and opened:
            opened.pop()
        if token.kind != "break" or not opened:
            found.append(token)
        elif token.text == ";":
            break
    if opened:
        raise Place(text, opened[-1].offset).error(f"this '{opened[-1].text}' is never closed.")
    return [*found, Token("end", "", len(text.rstrip()))]


def _scan(text: str, formula: bool) -> Iterator[Token]:
    offset = 0
    while offset < len(text):
        match = (_FORMULA_TOKEN.match(text, offset) if formula else None) or _TOKEN.match(text, offset)
        if match is None:
            raise _unexpected(Place(text, offset))
        kind, end = str(match.lastgroup), match.end()
        while kind == "name" and end < len(text) and continues_name(text[end]):
            end += 1
        word = _SAME_AS.get(text[offset:end], text[offset:end])
        if word == "<-":
            raise Place(text, offset).error("unexpected '<-'. Name a quantity with '=', or compare with '< -'.")
        if kind in ("column", "label"):
            yield Token(kind, word[1:-1].replace(word[-1] * 2, word[-1]), offset)
        elif kind == "dotted":
            yield Token("column", word, offset)
        elif kind != "space":
            yield Token(word if kind == "sign" or word in RESERVED else kind, word, offset)
        offset = end


def continues_name(character: str) -> bool:
    """Accents and vowel signs belong to a name, though a regular expression's word leaves them out."""
    return character == "_" or character.isalnum() or unicodedata.category(character).startswith("M")


def _unexpected(place: Place) -> ProptoError:
    character = place.text[place.offset]
    shown = repr(character) if character.isascii() else f"{character!r} (U+{ord(character):04X})"
    return place.error(f"unexpected character {shown}. {_ADVICE.get(character, '')}".rstrip())
