"""One set of data fitted under several priors."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from propto.api.model import Model, as_model
from propto.api.posterior import Posterior
from propto.caching import cached_property
from propto.data import Source, open_source, reduce
from propto.data.request import Reduced
from propto.decision.priors.strengths import STRENGTHS, strengthened
from propto.errors import DataError, ProptoError
from propto.inference.analysis import Analysis
from propto.inference.audit import audited
from propto.inference.history import History
from propto.inference.joint import Joint
from propto.model.blanks import as_text
from propto.views import sensitivity as view
from propto.views.result import STATISTICS, key_titles

if TYPE_CHECKING:
    import polars as pl

_MOST_FITS = 200


class Sensitivity:
    """`posteriors` holds the fit for each of the `settings`, which give the swept names' values."""

    def __init__(
        self, fits: Sequence[tuple[dict[str, Any], Posterior]], of: Sequence[str], prob: float, notes: Sequence[str]
    ) -> None:
        self.settings, self.posteriors = [each for each, _ in fits], [post for _, post in fits]
        self.of, self.prob, self.notes = tuple(of), prob, tuple(notes)
        self._titles = key_titles(list(self.settings[0]), ["name", *STATISTICS])

    @property
    def labels(self) -> list[str]:
        """Each setting in words."""
        return [", ".join(f"{n}={view.setting_text(v)}" for n, v in each.items()) for each in self.settings]

    @cached_property
    def table(self) -> pl.DataFrame:
        """The swept names, then the columns of `Posterior.summary`."""
        import polars as pl

        from propto.api.frames import summary_frame

        return pl.concat(
            summary_frame(post, self.prob, self.of).select(
                *[pl.lit(value).alias(title) for title, value in zip(self._titles, each.values(), strict=True)],
                pl.all(),
            )
            for each, post in zip(self.settings, self.posteriors, strict=True)
        )

    def __repr__(self) -> str:
        return view.as_text(self.table.to_dicts(), self._titles, self.prob, self.notes)

    def _repr_html_(self) -> str:
        return view.as_html(self.table.to_dicts(), self._titles, self.prob, self.notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the posterior under each prior with Matplotlib."""
        from propto.api.pictures import plot_sensitivity

        return plot_sensitivity(self.posteriors, self.labels, self.of, self.prob, ax)


def _is_list(value: Any) -> bool:
    return not isinstance(value, str | Mapping) and hasattr(value, "__len__") and getattr(value, "ndim", 1) == 1


class PriorSweep:
    """A list is swept if it is given for a distribution, or for a constant that a prior uses. Any other is data."""

    def __init__(self, model: Model, data: Any, values: Mapping[str, Any], seed: int | None, **reading: Any) -> None:
        self._model, self._seed, self._weights = model, seed, reading["weights"]
        self._blanks = {node.name: variable for node, variable in model.blanks}
        self._lists = {name: _listed(name, values[name]) for name in self._blanks if _is_list(values.get(name))}
        self._values = {**values, **{name: each[0] for name, each in self._lists.items()}}
        self._first = first = model.completed(self._values)
        inputs = set(first.wanted.inputs) - set(first.wanted.constants)
        given = {name: value for name, value in values.items() if name not in self._blanks}
        given, self._accuracy = first.supplied(given, self._weights)
        self._source: Source = open_source(data, given, first.wanted, **reading)
        self._unknown = [name for name in first.outline.calls if name not in self._source.shapes]
        in_priors = inputs.intersection(n for name in self._unknown for n in first.outline.needs(name))
        for name in (name for name in given if name in in_priors and _is_list(given[name])):
            self._lists[name] = [_number(name, value) for value in _listed(name, given[name])]
        if data is None and given.keys() <= in_priors:  # a swept list is no column
            self._source.has_data = False
        self._last: tuple[Any, Reduced] | None = None

    def fits(self) -> tuple[list[tuple[dict[str, Any], Posterior]], list[str]]:
        """The fits, and some notes on them."""
        if not self._lists:
            return self._by_strength()
        if (count := np.prod([float(len(each)) for each in self._lists.values()])) > _MOST_FITS:
            raise ProptoError(f"These lists make {count:,.0f} combinations, and at most {_MOST_FITS} are fitted.")
        combinations = itertools.product(*self._lists.values())
        return [self._under(dict(zip(self._lists, each, strict=True))) for each in combinations], []

    def _under(self, setting: dict[str, Any]) -> tuple[dict[str, Any], Posterior]:
        shown = {n: as_text(n, v, self._blanks[n]) if n in self._blanks else v for n, v in setting.items()}
        for name in setting.keys() - self._blanks.keys():
            self._source.supply(name, setting[name])
        try:
            return shown, self._fit(self._model.completed(self._values | setting))
        except ProptoError as refusal:
            words = ", ".join(f"{name}={view.setting_text(value)}" for name, value in shown.items())
            raise refusal.after(f"With {words}:") from None

    def _by_strength(self) -> tuple[list[tuple[dict[str, Any], Posterior]], list[str]]:
        own = self._fit(self._first)
        texts = {strength: strengthened(self._first.outline, self._unknown, strength) for strength in STRENGTHS}
        if len(set(texts.values())) == 1:
            raise ProptoError(
                "No prior here has a width to vary. Write `theta ~ prior` and pass a list of distributions as prior=."
            )
        unchanged = set.intersection(*[set(text.split("\n")) for text in texts.values()])
        fits, notes = [], []
        for strength, text in texts.items():
            changed = [line for line in text.split("\n") if line not in unchanged]
            notes.append(f"Strength {strength:g}: {'; '.join(changed)}")
            try:
                fits.append(({"strength": strength}, own if strength == 1 else self._fit(as_model(text))))
            except ProptoError as refusal:
                notes[-1] += f". Left out: {refusal}"
        return fits, notes

    def _fit(self, model: Model) -> Posterior:
        analysis = model.checked_analysis(self._source)
        history = History(weights=self._weights if isinstance(self._weights, str) else None)
        return Posterior(model, audited(Joint(analysis, self._reduced(analysis), self._seed, self._accuracy)), history)

    def _reduced(self, analysis: Analysis) -> Reduced:
        """The rows are read again only if the prior changes what is asked of them."""
        scalars = {name: float(value) for name, value in self._source.scalars.items()}
        outline = self._first.outline
        used = [scalars.get(name) for each in analysis.structure.observations for name in outline.needs(each.name)]
        used += map(scalars.get, analysis.structure.summaries)
        asked = [vars(request) for request in analysis.requests], used
        if self._last is None or self._last[0] != asked:
            self._last = asked, reduce(self._source, analysis.requests)
        return replace(self._last[1], scalars=scalars)


def _listed(name: str, values: Any) -> list[Any]:
    if not len(values):
        raise ProptoError(f"{name} is an empty list, so there is nothing to compare.")
    return list(values)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise DataError(f"Each value of {name} must be a number, but one is {value!r:.80}.")
    return float(value)
