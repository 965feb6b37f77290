"""A new batch, made to fit the data that came before it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from propto.data import Source
from propto.data.columns import shown
from propto.data.comparisons import matched_labels
from propto.data.request import Request
from propto.errors import DataError
from propto.model.outline import Outline
from propto.model.roles import Roles
from propto.model.structure import Shape
from propto.saved.state import State


class NewBatch:
    """Completes a source, so that its shapes and constants are those of all the data."""

    def __init__(self, source: Source, earlier: State, outline: Outline) -> None:
        self._source, self._earlier, self._outline = source, earlier, outline
        self._supplied = {*source.shapes, *outline.listed_in(source.shapes)}
        self._varying: list[str] = []  # constants until now
        pairs = zip(earlier.requests, earlier.reduced.statistics, strict=True)
        self._settled = self._used_by(request.name for request, statistics in pairs if statistics.rows.any())
        source.matched = matched_labels(earlier.requests, earlier.reduced.statistics)
        self._check_variables()
        for name, shape in earlier.shapes.items():
            if shape.kind == "constant" or name in earlier.reduced.scalars:
                self._continue_constant(name, shape)
            elif name not in self._supplied:
                source.shapes[name] = shape
            elif name in self._settled:
                self._continue_column(name, shape)
        source.has_data |= earlier.has_data
        if source.has_data:  # a variable that is still to come is a column with no rows
            source.shapes = Roles(outline, source.shapes, False, source.columns).shapes
        source.shapes = {name: source.shapes[name] for name in source.names if name in source.shapes}

    def _used_by(self, variables: Iterable[str]) -> set[str]:
        return {used for name in variables for used in (name, *self._outline.needs(name))}

    def _check_variables(self) -> None:
        source, variables = self._source, self._supplied & self._outline.calls.keys()
        if source.has_data and not variables:
            leaves = Roles(self._outline, self._earlier.shapes, False, ()).awaited
            expected = " or ".join([request.name for request in self._earlier.requests] or leaves)
            raise DataError(f"The new data do not supply {expected or 'a variable of the model'}.{self._offer()}")
        for name in sorted(variables.intersection(source.names) - self._earlier.shapes.keys()) if self._settled else ():
            raise DataError(
                f"{name} is a parameter that the earlier data were used to estimate, but the new data supply it. "
                f"Drop that column or value."
            )

    def _offer(self) -> str:
        return f" They have: {', '.join(self._source.columns[:30])}." if self._source.columns else ""

    def _continue_constant(self, name: str, shape: Shape) -> None:
        source = self._source
        before = _entries(name, self._earlier.reduced.scalars)
        if name not in self._supplied:
            source.inherit(name, shape, before)
            return
        source.share([name])
        now = _entries(name, source.scalars)
        if now == before:
            return
        if shape.kind == "constant" or not self._is_only_for_rows(name):
            raise DataError(
                f"{name} was {_listed(before)} in the earlier data, but is {_listed(now) or 'a column'} now. "
                f"It is a constant of the whole model, so to change it, fit all the data again."
            )
        if name in self._settled:
            self._varying.append(name)
            self._continue_column(name, Shape("column"))

    def _is_only_for_rows(self, name: str) -> bool:
        outline, data = self._outline, self._source.shapes.keys() | self._earlier.shapes.keys()
        users = [variable for variable in outline.calls if name in outline.needs(variable)]
        return bool(users) and data.union(outline.listed_in(data)).issuperset(users)

    def _continue_column(self, name: str, before: Shape) -> None:
        source = self._source
        if before.kind != "scalar":
            source.repeat(name)
        now = source.shapes[name]
        if now.sizes != before.sizes:
            widths = [f"a matrix of {each.sizes[0]} columns" if each.sizes else "one column" for each in (before, now)]
            raise DataError(f"{name} was {widths[0]} in the earlier data, but is {widths[1]} now.")
        if {before.dates, now.dates} == {True, False}:
            kinds = ["dates" if each.dates else "numbers" for each in (before, now)]
            raise DataError(f"{name} held {kinds[0]} in the earlier data, but holds {kinds[1]} now.")
        dates = before.dates if now.dates is None else now.dates
        source.shapes[name] = replace(now, labels=tuple(sorted({*before.labels, *now.labels})), dates=dates)

    def answered(self, requests: Sequence[Request]) -> tuple[Request, ...]:
        """Those of the variables that this batch supplies."""
        present = tuple(request for request in requests if request.name in self._supplied)
        used = {name for request in present for name in self._row_names(request)}
        for request in requests:
            own = self._row_names(request)
            if request not in present:
                self._check_absent(request.name, [name for name in own if name not in used])
            elif lacking := [name for name in own if name not in self._supplied]:
                raise DataError(f"The new data do not supply {lacking[0]}, which {request.name} needs.{self._offer()}")
        return present

    def refusal(self, lacking: str) -> DataError:
        """For a statistic that the earlier data would have to give."""
        if not self._varying:
            return DataError(
                f"This batch needs {lacking} in the earlier data, which was not kept. Fit all the data again."
            )
        names = " and ".join(self._varying)
        return DataError(
            f"{names} had one value in the earlier data. To let it vary, this model needs {lacking}, which was not "
            f"kept. Fit again with {names} as a column, and then any batch can follow."
        )

    def _row_names(self, request: Request) -> list[str]:
        shapes, scalars = self._source.shapes, self._source.scalars
        data = [name for name in (request.name, *self._outline.needs(request.name)) if name in shapes]
        return [name for name in data if name not in scalars and shapes[name].kind != "constant"] + [*request.keys]

    def _check_absent(self, variable: str, own_names: Sequence[str]) -> None:
        """A batch may leave a variable out, but not in a way that looks like a slip."""
        source = self._source
        if stray := [name for name in own_names if name in self._supplied]:
            raise DataError(f"The new data supply {stray[0]}, but not {variable}, which it goes with.{self._offer()}")
        unused = {column.casefold(): column for column in source.columns if column not in source.shapes}
        if close := get_close_matches(variable.casefold(), unused, n=1, cutoff=0.75):
            raise DataError(
                f"The new data do not supply {variable}, but they have {unused[close[0]]}. Rename or drop that column."
            )


def _entries(name: str, scalars: Mapping[str, Any]) -> dict[str, float]:
    return {each: float(value) for each, value in scalars.items() if each == name or each.startswith(f"{name}[")}


def _listed(entries: Mapping[str, float]) -> str:
    return ", ".join(map(shown, entries.values()))
