"""Model text to statements, with positions for errors, and back to text."""

from propto.language.parser import parse, parse_expression
from propto.language.syntax import Statement
from propto.language.writing import written, written_lines

__all__ = ["Statement", "parse", "parse_expression", "written", "written_lines"]
