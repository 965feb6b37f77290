"""Which known label an unknown one was probably meant to be.

A message that is a refusal anyway may offer any similar name, as `language.syntax.near_miss` does. Here the likeness is
itself the reason to refuse, so it must be close: the same numbers and signs, and letters that differ only in case,
accents, spacing or punctuation, or by one slip in a word. So 'gate40' is 'gate_40' and 'contol' is 'control', while
'store_11', 'arm_b', 'A-' and 'female' are not 'store_1', 'arm_a', 'A+' and 'male'.
"""

import re
import unicodedata
from collections.abc import Iterable

_MARKS = re.compile(r"\d+(?:\.\d+)?|[+<>=≤≥#*]|(?<!\w)-(?=\d)|-$")
_LEADING_ZEROS = re.compile(r"^0+(?=\d)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_MOST_FOR_TYPOS = 200  # among more labels than this, some honestly differ by one letter


def meant(labels: Iterable[str], known: Iterable[str], typos: bool = True) -> dict[str, str]:
    """Those of `labels` that are not known but nearly so, each with the known label that it is like."""
    spellings = dict.fromkeys(known)
    strange = [label for label in labels if label not in spellings]
    by_marks: dict[tuple[str, ...], dict[str, str]] = {}
    for each in spellings if strange else ():
        marks, words = _parts(each)
        by_marks.setdefault(marks, {}).setdefault("".join(words), each)
    found = {}
    for label in strange:
        marks, words = _parts(label)
        by_letters = by_marks.get(marks, {})
        like = by_letters.get("".join(words)) if words or marks else None
        if like is None and typos and len(by_letters) <= _MOST_FOR_TYPOS:
            like = next((each for each in by_letters.values() if _is_typo(words, _parts(each)[1])), None)
        if like is not None:
            found[label] = like
    return found


def _parts(label: str) -> tuple[tuple[str, ...], list[str]]:
    """The label's numbers and signs, and its words."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", label)).strip()
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).casefold()
    words = "".join(each if unicodedata.category(each)[0] in "LMS" else " " for each in parted).split()
    return tuple(_LEADING_ZEROS.sub("", mark) for mark in _MARKS.findall(plain)), words


def _is_typo(words: list[str], others: list[str]) -> bool:
    """Whether one word has a letter dropped, added, swapped or changed, and is too long to be a code."""
    pairs = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    if len(words) != len(others) or len(pairs) != 1:
        return False
    short, long = sorted(pairs[0], key=len)
    same = next((place for place, letter in enumerate(short) if letter != long[place]), len(short))
    a, b = short[same:], long[same:]
    if len(long) < 4 or not long.strip("ivx"):
        return False
    return a == b[1:] or a == b[1::-1] + b[2:] or (len(short) == len(long) > 4 and same > 0 and a[1:] == b[1:])
