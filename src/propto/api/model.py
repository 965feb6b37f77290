"""`Model` and `fit`."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from functools import lru_cache
from typing import Any

from propto.api.guard import guarded
from propto.api.parsed_model import ParsedModel
from propto.api.posterior import Posterior
from propto.data import open_source, reduce
from propto.inference.audit import audited
from propto.inference.covariates import VaryingCovariateError
from propto.inference.history import History, files_with
from propto.inference.joint import Joint
from propto.model.blanks import filled
from propto.model.distributions.other_tools import refuse_formula


class Model(ParsedModel):
    """Model text, parsed once, and ready to be fitted to any data."""

    def __repr__(self) -> str:
        return f"Model({self.text!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_model, (self.text,)

    def completed(self, values: Mapping[str, Any]) -> Model:
        """With the distributions that `values` gives for names that stand after `~`, as in `theta ~ prior`."""
        given = [values.get(node.name) for node, _ in self.blanks]
        if given and all(each is None or (isinstance(each, Sized) and not isinstance(each, str)) for each in given):
            refuse_formula(self.text)
        return as_model(filled(self.text, self.blanks, values)) if self.blanks else self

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
        only if some parameters must be sampled, as does `accuracy`: the largest error to accept, in posterior sds,
        unless the model uses that name. `encoding` is that of a text file. A name that stands after `~` takes text or
        a frozen SciPy distribution.
        """
        if self.blanks:
            model, rest = completed(self, values)
            return model.fit(data, weights=weights, seed=seed, encoding=encoding, **rest)
        values, accuracy = self.supplied(values, weights)
        source = open_source(data, values, self.wanted, weights=weights, encoding=encoding)
        analysis = self.checked_analysis(source)
        history = History(weights=weights if isinstance(weights, str) else None, files=files_with(data))
        try:
            joint = Joint(analysis, reduce(source, analysis.requests), seed, accuracy)
        except VaryingCovariateError as error:
            raise error.with_rows(source) from None
        return Posterior(self, audited(joint, source), history)


_parsed = lru_cache(maxsize=64)(Model)


def as_model(model: str | Model) -> Model:
    return model if isinstance(model, Model) else _parsed(model) if isinstance(model, str) else Model(model)


def completed(model: str | Model, values: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
    """The model with any distributions that are passed by keyword written in, and the other values."""
    model = as_model(model)
    priors = {node.name for node, _ in model.blanks}
    return model.completed(values), {n: value for n, value in values.items() if n not in priors}


def fit(model: str | Model | None = None, data: Any = None, /, **options: Any) -> Posterior:
    """The posterior of a model, given a path, a mapping or a frame, and keyword values. See `Model.fit`.

    >>> fit("theta ~ Beta(2, 2); x ~ Bernoulli(theta)", x=[1, 1, 0, 1])["theta"].mean()
    0.625
    """
    given: Any = options.pop("model", None) if model is None else model  # a column may be called `model` too
    return as_model(given).fit(data, **options)
