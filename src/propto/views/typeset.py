"""A derivation's steps as MathML, which browsers set with no script and no network."""

from __future__ import annotations

import html
from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

from propto.views.steps import Step
from propto.views.tables import escaped

# The converter's versions of \sim, \& and \infty are spaced or spelt wrongly.
_MENDED = {("mi", "~"): ("mo", "∼"), ("mi", r"\&"): ("mi", "&"), ("mo", "∞"): ("mi", "∞")}


def mathml(latex: str) -> str:
    return _written(convert_to_element(latex, display="block"))


def _written(element: Element) -> str:
    """The converter's own writer would turn a name such as <b> back into a tag."""
    attributes = "".join(f' {name}="{html.escape(value)}"' for name, value in element.items() if name != "xmlns")
    text = html.unescape(element.text or "")
    tag, text = _MENDED.get((element.tag, text), (element.tag, text))
    return f"<{tag}{attributes}>{html.escape(text)}{''.join(map(_written, element))}</{tag}>"


def typeset(steps: Sequence[Step]) -> str:
    blocks = []
    for title, group in groupby(steps, key=lambda each: each.title):
        blocks.append(f"<h3>{escaped(title)}</h3>")
        for each in group:
            blocks += [f"<p>{escaped(each.note)}</p>"] if each.note else []
            blocks.append(f'<div class="formula">{mathml(each.latex)}</div>')
    return "".join(blocks)
