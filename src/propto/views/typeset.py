"""A derivation's steps as MathML, which browsers set with no script and no network."""

from __future__ import annotations

import html
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

from propto.views.steps import Step, html_sections

# The converter's versions of \sim, \& and \infty are spaced or spelt wrongly.
_MENDED = {("mi", "~"): ("mo", "∼"), ("mi", r"\&"): ("mi", "&"), ("mo", "∞"): ("mi", "∞")}
_BREAKS = ("=", "∝", "+", "·")


def mathml(latex: str) -> str:
    """Browsers never break a `math` element, so there is one for each part after which a line may end."""
    (row,) = convert_to_element(latex, display="block")
    parts, depth = [""], 0
    for element in row:
        sign = html.unescape(element.text or "") if element.tag == "mo" else None
        if sign in _BREAKS and not depth and parts[-1]:
            parts.append("<mrow></mrow>")  # so that the sign keeps the space of one that stands between two terms
        parts[-1] += _written(element)
        depth += (sign in ("(", "[")) - (sign in (")", "]"))
        if element.tag == "mspace" and not depth:
            parts.append("")
    return "".join(f"<math>{part}</math>" for part in parts if part)


def _written(element: Element) -> str:
    """The converter's own writer would turn a name such as <b> back into a tag."""
    attributes = "".join(f' {name}="{html.escape(value)}"' for name, value in element.items() if name != "xmlns")
    text = html.unescape(element.text or "")
    tag, text = _MENDED.get((element.tag, text), (element.tag, text))
    return f"<{tag}{attributes}>{html.escape(text)}{''.join(map(_written, element))}</{tag}>"


def typeset(steps: Sequence[Step]) -> str:
    return html_sections(steps, "<h3>{}</h3>", lambda latex: f'<div class="formula">{mathml(latex)}</div>')
