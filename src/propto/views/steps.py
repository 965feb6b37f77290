"""A derivation's steps, laid out for a terminal, a LaTeX document and a notebook."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from propto.views.notation import Math
from propto.views.tables import escaped, printable

_WIDTH = 100


class Step(NamedTuple):
    """One formula. Steps that follow each other with one title belong under one heading.

    `latex` has no delimiters and no environments. `title` and `note` are our own words, with no mathematics.
    """

    title: str
    text: str
    latex: str
    note: str = ""  # comes before the formula


def step(title: str, math: Math, note: str = "") -> Step:
    return Step(title, math.text, math.latex, note)


def without_repeated_notes(steps: Sequence[Step]) -> list[Step]:
    """What a symbol means is said once. A note that leads into its formula ends with no full stop, and stays."""
    said: set[str] = set()
    kept = []
    for each in dict.fromkeys(steps):
        is_said = each.note in said and each.note.endswith(".") and each.title != "Prior"
        kept.append(each._replace(note="") if is_said else each)
        said.add(each.note)
    return kept


def as_text(lines: Sequence[str], steps: Sequence[Step]) -> str:
    blocks = ["\n".join(["Model", *(f"    {printable(line)}" for line in lines)])]
    for title, group in groupby(steps, key=lambda each: each.title):
        block = [title]
        for each in group:
            block += [
                *textwrap.wrap(each.note, _WIDTH, initial_indent="  ", subsequent_indent="  "),
                f"    {each.text}",
            ]
        blocks.append("\n".join(block))
    return "\n".join(blocks)


def as_latex(steps: Sequence[Step]) -> str:
    """Paragraphs for a document that loads amsmath."""
    blocks = []
    for title, group in groupby(steps, key=lambda each: each.title):
        body = [line for each in group for line in (each.note, rf"\[ {each.latex} \]") if line]
        blocks.append("\n".join([rf"\noindent\textbf{{{title}.}}", *body]))
    return "\n\n".join(blocks)


def as_html(lines: Sequence[str], steps: Sequence[Step]) -> str:
    """For a page with MathJax, such as a notebook. It leaves the inside of <pre> alone."""
    sections = html_sections(steps, "<p><b>{}</b></p>", lambda latex: rf"<div>\[{html.escape(latex)}\]</div>")
    return f"<div><pre>{'<br>'.join(map(escaped, lines))}</pre>{sections}</div>"


def html_sections(steps: Sequence[Step], heading: str, formula: Callable[[str], str]) -> str:
    blocks = []
    for title, group in groupby(steps, key=lambda each: each.title):
        blocks.append(heading.format(escaped(title)))
        blocks += [f"<p>{escaped(each.note)}</p>" * bool(each.note) + formula(each.latex) for each in group]
    return "".join(blocks)
