"""`Model` and `fit`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from propto.api.guard import guarded
from propto.api.posterior import Posterior
from propto.caching import Cache, cached_property
from propto.data import Source, open_source, reduce
from propto.errors import ProptoError
from propto.inference.analysis import Analysis
from propto.inference.audit import audited
from propto.inference.history import History
from propto.inference.joint import Joint
from propto.language import parse
from propto.model import resolve, wanted
from propto.model.blanks import blanks, filled
from propto.model.outline import Outline
from propto.model.structure import Shape, Wanted


class Model:
    """Model text, parsed once. Its algebra is also done once for each way in which data are supplied."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ProptoError(
                f"A model is text, such as 'p ~ Beta(1, 1); x ~ Bernoulli(p)', not {type(text).__name__}."
            )
        self.text = text
        self.statements = parse(text)
        self.blanks = blanks(self.statements)
        if not self.blanks:
            self.wanted = wanted(self.statements)
        self._analyses: Cache[Any, Analysis] = Cache()

    def __repr__(self) -> str:
        return f"Model({self.text!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.text,)

    @cached_property
    def wanted(self) -> Wanted:
        """Refused while there are blanks."""
        return self.completed({}).wanted

    def completed(self, values: Mapping[str, Any]) -> Model:
        """With the distributions that `values` gives for names that stand after `~`, as in `theta ~ prior`."""
        return as_model(filled(self.text, self.blanks, values)) if self.blanks else self

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.statements)

    def analysis(self, source: Source) -> Analysis:
        def analysed() -> Analysis:
            has_data, columns = source.has_data, source.columns
            return Analysis(resolve(self.statements, source.shapes, has_data=has_data, columns=columns, joints=True))

        return self._analyses.get((source.has_data, *source.shapes.items()), analysed)

    def supply_of(self, analysis: Analysis) -> tuple[bool, dict[str, Shape]]:
        """Whether there were data, and their shapes, when this analysis was made."""
        has_data, *shapes = next(key for key, each in self._analyses.known().items() if each is analysis)
        return has_data, dict(shapes)

    def checked_analysis(self, source: Source) -> Analysis:
        """The analysis, once the source's constants are known to suit it."""
        analysis = self.analysis(source)
        source.share(analysis.structure.scalars)
        if analysis.structure.rules:
            analysis.check_scalars(source.scalars)
        return analysis

    @guarded
    def fit(
        self,
        data: Any = None,
        /,
        *,
        weights: Any = None,
        seed: int | None = None,
        encoding: str = "utf-8",
        **values: Any,
    ) -> Posterior:
        """The posterior, given `data` (a path, a mapping or a frame) and any keyword values.

        `weights` names a column, or gives numbers, by which each row's log likelihood is multiplied. `seed` matters
        only if some parameters must be sampled. `encoding` is that of a text file. A name that stands after `~` takes
        text or a frozen SciPy distribution.
        """
        if self.blanks:
            priors = {node.name for node, _ in self.blanks}
            rest = {name: value for name, value in values.items() if name not in priors}
            return self.completed(values).fit(data, weights=weights, seed=seed, encoding=encoding, **rest)
        source = open_source(data, values, self.wanted, weights=weights, encoding=encoding)
        analysis = self.checked_analysis(source)
        history = History(weights=weights) if isinstance(weights, str) else None
        return Posterior(self, audited(Joint(analysis, reduce(source, analysis.requests), seed), source), history)


_parsed = lru_cache(maxsize=64)(Model)


def as_model(model: str | Model) -> Model:
    return model if isinstance(model, Model) else _parsed(model) if isinstance(model, str) else Model(model)


def fit(model: str | Model | None = None, data: Any = None, /, **options: Any) -> Posterior:
    """The posterior of a model, given a path, a mapping or a frame, and keyword values. See `Model.fit`.

    >>> fit("theta ~ Beta(2, 2); x ~ Bernoulli(theta)", x=[1, 1, 0, 1])["theta"].mean()
    0.625
    """
    given: Any = options.pop("model", None) if model is None else model  # a column may be called `model` too
    return as_model(given).fit(data, **options)
