"""The report: one HTML page with no script and no reference to anything outside it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from html import escape
from importlib.metadata import version
from importlib.resources import files

from propto.views.result import Result, closing_lines, facts, paragraphs, result_grids, tables_html
from propto.views.steps import Step
from propto.views.tables import escaped, printable
from propto.views.typeset import typeset

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_PAGE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 900px; margin: 32px auto; padding: 0 20px; }
h1 { font-size: 26px; }
section { margin-top: 28px; overflow-x: auto; }
section > h2 { font-size: 13px; border-bottom: 1px solid #ddd; margin-bottom: 8px; }
figure { margin: 12px 0; break-inside: avoid; }
figure svg { max-width: 100%; height: auto; }
figcaption { font-size: 13px; color: #444; }
pre { text-indent: 2em hanging each-line; }
h1, p, figcaption { overflow-wrap: anywhere; }
h2, h3, p:has(+ table, + .formula) { break-after: avoid; }
tr, .formula { break-inside: avoid; }
@media print {
  body { margin: 0; font-size: 13px; }
  figure svg { max-height: 21cm; }
  section, .formula { overflow: visible; }
  td[style*="left"] { overflow-wrap: anywhere; }
}
"""


def stylesheet() -> str:
    """Shared with the explorer."""
    return files("propto.views").joinpath("style.css").read_text("utf-8")


def preformatted(lines: Sequence[str], name: str = "") -> str:
    return f'<pre class="{name}">' + "\n".join(map(escaped, lines)) + "</pre>"


def _figure(number: int, svg: str, caption: str) -> str:
    return f"<figure>{svg}<figcaption><b>Figure {number}.</b> {escaped(caption)}</figcaption></figure>"


def report_page(
    title: str,
    text: str,
    data_files: Sequence[str],
    result: Result,
    figures: Sequence[tuple[str, str]],
    notes: Sequence[str],
    steps: Sequence[Step],
) -> str:
    """`text` is the model's. `figures` are `svg` elements with their captions, and `notes` say why any is missing."""
    sections = {heading: preformatted(lines) for heading, lines in facts(result).items()}
    if "#" in text:
        written = preformatted(text.strip().expandtabs(4).splitlines())
        sections["Model"] = written + paragraphs(["It was read as:"]) + sections["Model"]
    if data_files:
        names = ", ".join(name or "other data" for name in data_files)
        sections["Data"] = paragraphs([f"From {names}."]) + sections["Data"]
    method, *remarks = closing_lines(result)
    sections |= {
        "Summary": tables_html(result_grids(result)) + paragraphs(remarks),
        "Method": paragraphs([method]),
        "Figures": "".join(_figure(number, *each) for number, each in enumerate(figures, 1)) + paragraphs(notes),
        "Derivation": typeset(steps),
    }
    body = "\n".join(f"<section><h2>{heading}</h2>{inside}</section>" for heading, inside in sections.items() if inside)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(printable(title))}</title>
<style>{stylesheet()}{_PAGE}</style>
</head>
<body>
<h1>{escaped(title)}</h1>
<p class="quiet">Made on <time>{date.today()}</time> with propto {version("propto")}.</p>
{body}
</body>
</html>
"""
