"""A model's statements, and its analysis for each way in which data have been supplied."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from propto.api.options import without_accuracy
from propto.caching import Cache, cached_property
from propto.data import Source
from propto.errors import ModelError
from propto.inference.analysis import Analysis
from propto.language import parse
from propto.model import resolve, wanted
from propto.model.blanks import blanks, filled
from propto.model.distributions.other_tools import refuse_formula
from propto.model.outline import Outline
from propto.model.structure import Shape, Wanted


class ParsedModel:
    """Model text, parsed once. Its algebra is also done once for each way in which data are supplied."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ModelError(f"A model is text, such as 'p ~ Beta(1, 1); x ~ Bernoulli(p)', not {type(text).__name__}.")
        self.text = text
        try:
            self.statements = parse(text)
            self.blanks = blanks(self.statements)
            if not self.blanks:
                self.wanted = wanted(self.statements)
        except ModelError:
            refuse_formula(text)
            raise
        self._analyses: Cache[Any, Analysis] = Cache()

    @cached_property
    def wanted(self) -> Wanted:
        """Refused while there are blanks."""
        refuse_formula(self.text)
        return wanted(parse(filled(self.text, self.blanks, {})))

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.statements)

    @property
    def names(self) -> set[str]:
        """Those that data may supply."""
        return {*self.wanted.variables, *self.wanted.inputs, *self.wanted.keys}

    def supplied(self, values: Mapping[str, Any], weights: Any) -> tuple[dict[str, Any], float | None]:
        """The keyword values that are data, and the option `accuracy`."""
        return without_accuracy(values, (*self.names, weights if isinstance(weights, str) else None))

    def analysis(self, source: Source) -> Analysis:
        def analysed() -> Analysis:
            has_data, columns = source.has_data, source.columns
            return Analysis(resolve(self.statements, source.shapes, has_data=has_data, columns=columns, joints=True))

        return self._analyses.get((source.has_data, *source.shapes.items()), analysed)

    def supply_of(self, analysis: Analysis) -> tuple[bool, dict[str, Shape]]:
        """Whether there were data, and their shapes, when this analysis was made."""
        has_data, *shapes = next(key for key, each in self._analyses.known().items() if each is analysis)
        return has_data, dict(shapes)

    def checked_analysis(self, source: Source, earlier: Mapping[str, float] | None = None) -> Analysis:
        """The analysis, once the source's constants are known to suit it.

        Summaries of columns are among them: those in the scalars of an `earlier` fit, or else those of this source.
        """
        analysis = self.analysis(source)
        source.share(analysis.structure.scalars)
        if analysis.structure.summaries:
            from propto.data.column_summaries import supply_summaries

            supply_summaries(source, analysis.structure.summaries, earlier or {})
        if analysis.structure.rules:
            analysis.check_scalars(source.scalars)
        return analysis
