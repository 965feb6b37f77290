"""A saved model whose text meant something else when it was saved, written so as to keep that meaning.

`mu[g] = a[g] + b * x` has one value for each group, so it needs each group's value of `x`. In a file of release 0.1.0
such a quantity has a value for each row, which is now written without the brackets.
"""

from collections.abc import Collection

from propto.language import parse
from propto.language.syntax import Name, walk
from propto.language.tokens import tokens


def with_quantities_by_row(text: str, columns: Collection[str]) -> str:
    """Without the brackets of each quantity that uses one of these columns, where it is defined or used."""
    quantities, by_row = [each for each in parse(text) if each.sign == "="], set(columns)
    for _ in quantities:  # as often as one may be defined by another
        by_row |= {q.name for q in quantities if any(isinstance(e, Name) and e.name in by_row for e in walk(q.value))}
    found = tokens(text)
    for place in reversed(range(len(found) - 1)):
        if found[place + 1].kind == "[" and found[place].text in {q.name for q in quantities if q.keys} & by_row:
            closing = next(token for token in found[place:] if token.kind == "]")
            text = text[: found[place + 1].offset] + text[closing.offset + 1 :]
    return text
