"""A lesson as the part of an address after `#`. What is read from one is no more trusted than what is typed."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode

from propto.explorer import pasting
from propto.explorer.examples import EARLIER, EXAMPLES, OWN
from propto.explorer.knobs import literal
from propto.explorer.lesson import GIVEN, UPLOADED, Lesson, Position, Setup, Upload
from propto.explorer.loading import Copies, plain_name

_LONGEST_PASTE = 4000  # characters; a longer one stays with the server
_SLIDERS = {"set": "knobs", "true": "truth", "count": "counts"}
_CHOICES = ("view", "of", "best", "estimators", "seed")
_ENCODINGS = ("utf-8", "cp1252", "cp1250", "cp1251", "utf-16", "shift_jis", "gb18030")


def encodings(own: Setup) -> list[str]:
    """Those that a page offers, which include that of the command line."""
    return list(dict.fromkeys([*_ENCODINGS, own.encoding]))


def is_example(name: str) -> bool:
    return name in EXAMPLES and name != OWN


def written(lesson: Lesson, copies: Copies) -> str:
    """An example is only named, and what has not been moved is left out."""
    fields = {"example": lesson.name} | ({} if is_example(lesson.name) else _setup_fields(lesson.setup, copies))
    for name in _CHOICES:
        if (value := getattr(lesson.position, name)) != getattr(Position(), name):
            fields[name] = str(value)
    for prefix, name in _SLIDERS.items():
        fields |= _number_fields(prefix, getattr(lesson.position, name))
    return urlencode(fields, safe="(),:", errors="replace")


def _number_fields(prefix: str, values: Mapping[str, float]) -> dict[str, str]:
    return {f"{prefix}.{label}": literal(value) for label, value in values.items()}


def _setup_fields(setup: Setup, copies: Copies) -> dict[str, str]:
    fields = {"model": setup.text, "data": setup.source, **_number_fields("start", setup.starts)}
    if len(setup.pasted) > _LONGEST_PASTE:
        fields["copy"] = copies.keep_text(setup.pasted).digest
    elif setup.pasted:
        fields["pasted"] = setup.pasted
    fields |= {"upload": setup.upload.name, "digest": setup.upload.digest} if setup.upload else {}
    fields |= {"given": setup.given.name} if setup.source == GIVEN else {}
    return fields | ({"encoding": setup.encoding} if setup.encoding != "utf-8" else {})


def read(address: str, own: Setup, copies: Copies) -> Lesson | None:
    """None if it names no model. `own` is that of the command line, whose file is the only one that it can open."""
    fields = dict(parse_qsl(address, keep_blank_values=True))
    name = fields.get("example", "")
    if "model" in fields:
        name, setup = name if re.fullmatch(EARLIER + r" \d{1,3}", name) else OWN, _setup(fields, own, copies)
    elif is_example(name):
        setup = EXAMPLES[name]
    else:
        return None
    knobs, truth, counts = (_numbers(prefix, fields) for prefix in _SLIDERS)
    view, of, best, estimators, seed = (fields.get(name, "") for name in _CHOICES)
    position = Position(knobs, truth, counts, view, of, "min" if best == "min" else "max", estimators)
    return Lesson(name, setup, replace(position, seed=int(seed)) if re.fullmatch("[0-9]{1,9}", seed) else position)


def _numbers(prefix: str, fields: Mapping[str, str]) -> dict[str, float]:
    found = {}
    for key, text in fields.items():
        with suppress(ValueError):
            if key.startswith(f"{prefix}.") and math.isfinite(value := float(text)):
                found[key.partition(".")[2]] = value
    return found


def _setup(fields: Mapping[str, str], own: Setup, copies: Copies) -> Setup:
    """Data that are no longer here become an upload that cannot be found, so that none take their place unseen."""
    setup = Setup(
        fields["model"],
        _numbers("start", fields),
        pasted=fields.get("pasted", ""),
        upload=Upload(plain_name(fields["upload"]), fields.get("digest", "lost")) if "upload" in fields else None,
        given=own.given,
        encoding=fields["encoding"] if fields.get("encoding") in encodings(own) else "utf-8",
        preferred=fields.get("data", ""),
    )
    if path := copies.find(Upload(pasting.TITLE, fields.get("copy", ""))):
        setup = replace(setup, pasted=path.read_text("utf-8", errors="replace"))
    is_another_file = setup.preferred == GIVEN and fields.get("given", own.given.name) != own.given.name
    if is_another_file or setup.preferred not in ("", *setup.sources):
        return replace(setup, upload=Upload(plain_name(fields.get("given", pasting.TITLE)), "lost"), preferred=UPLOADED)
    return setup
