"""What a formula needs to know of its data: which columns are text, their labels, and means and covariances.

The numbers come from the same reduction as a fit's, so they are of the rows that the fit will use, with their
weights, and a lazy frame works them out in its own engine.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.data import Source, open_source, reduce
from propto.data.column_summaries import supply_summaries
from propto.data.columns import FLAGS, number_in, spell_dates
from propto.data.request import AskedMoments, Request
from propto.errors import DataError
from propto.language.syntax import Name, Node, Statement, near_miss
from propto.language.writing import written_name
from propto.model.interpretation import Interpretation
from propto.model.outline import Outline
from propto.model.resolution import summaries_of
from propto.model.roles import Roles
from propto.model.structure import Wanted

_ROWS_JUDGED = 10_000  # of a table that is not in memory, to tell text from numbers
_FEW_LABELS = 12  # text with more values than this, most of them numbers, is a column of numbers
_COLUMNS_LISTED = 30


class Given(NamedTuple):
    """The data, as `fit` takes them."""

    data: Any
    values: Mapping[str, Any]
    weights: Any
    encoding: str

    def opened(self, wanted: Wanted) -> Source:
        return open_source(self.data, self.values, wanted, weights=self.weights, encoding=self.encoding)


class Kinds:
    """What the named columns hold. Each is first read as labels, since a text file has no types."""

    def __init__(self, given: Given, names: Sequence[Name]) -> None:
        keys = tuple(dict.fromkeys(node.name for node in names))
        self._source = source = given.opened(Wanted((), (), keys, (), (), ()))
        self.columns = tuple(dict.fromkeys([*source.columns, *source.shapes]))
        for node in names:
            if node.name not in source.shapes:
                listed = ", ".join(map(written_name, self.columns[:_COLUMNS_LISTED]))
                offer = near_miss(node.name, self.columns) + f" They have: {listed}." * bool(listed)
                raise node.place.error(f"the data have no column {written_name(node.name)}.{offer}")

    def holds_dates(self, name: str) -> bool:
        source = self._source
        if name in source.held:
            return bool(source.held[name].holds_dates())
        return source.table is not None and spell_dates(self._texts(name)) | (self._type(name) in ("Date", "Datetime"))

    def is_text(self, name: str) -> bool:
        """`0, 1, 2, 3+` is text. Many numbers and a stray word are not, so that the word is refused in its place."""
        if self._type(name) in ("Categorical", "Enum"):
            return True
        texts, table = self._texts(name), self._source.table
        if table is not None and table.from_text and name in table.found:
            from propto.data.files.numbers import are_numbers

            count = sum(are_numbers(texts))
            if count == len(texts):
                return False
        else:
            count = sum(number_in(text) is not None and text.lower() not in FLAGS for text in texts)
        return bool(texts) and (len(texts) <= _FEW_LABELS or 2 * count <= len(texts))

    def order(self, name: str) -> list[str] | None:
        """The labels of a frame's ordered categorical column."""
        if self._type(name) != "Enum" or self._source.table is None:
            return None
        return [*map(str, self._source.table.renamed({name: "value"}).collect_schema()["value"].categories)]

    def _type(self, name: str) -> str | None:
        table = self._source.table
        if table is None or name not in table.found:
            return None
        with table.reading():
            return type(table.renamed({name: "value"}).collect_schema()["value"]).__name__

    def _texts(self, name: str) -> list[str]:
        column, table = self._source.held.get(name), self._source.table
        if column is not None:
            return [] if column.levels is None or column.numerals else column.levels.tolist()
        if table is None or self._type(name) != "String":
            return []
        top = table.renamed({name: "value"}).drop_nulls().head(_ROWS_JUDGED).unique()
        return sorted(filter(None, table.fetch(top)["value"].to_list()))


class Moments(NamedTuple):
    mean: Array
    covariance: Array


class Survey:
    """The rows that have a value for each of some expressions and keys."""

    def __init__(self, given: Given, nodes: Sequence[Node], keys: Sequence[str], numeric: Collection[str]) -> None:
        """`numeric` are those keys that a text file must give as numbers."""
        statements = [Statement(node.place, f"`term {i}", (), "=", node) for i, node in enumerate(nodes)]
        outline = Outline(statements)
        wanted = outline.wanted()
        inputs = (*wanted.inputs, *(key for key in keys if key in numeric))
        self._source = source = given.opened(
            replace(wanted, inputs=inputs, keys=tuple(key for key in keys if key not in numeric))
        )
        for key in keys:
            source.repeat(key)
        model = Interpretation(Roles(outline, source.shapes, True, source.columns), {}, {}, frozenset())
        supply_summaries(source, summaries_of(model), {})
        self.values = {node: model.scope.scalar(node) for node in nodes}
        columns = sorted({name for e in self.values.values() for name in e.free} - source.scalars.keys())
        self._request = Request("", tuple(columns), (), ONE, (), ZERO, (), (), (), ())
        if not columns and not keys:
            raise DataError("The formula needs columns, but each of its names has only one value.")
        reduced = reduce(source, [replace(self._request, keys=tuple(keys), minima=(*self.values.values(),))])
        used = reduced.statistics[0].rows > 0
        if not used.any():
            raise DataError("The data have no rows, and a formula's default priors are scaled by the rows.")
        found = reduced.labels[tuple(keys)] if keys else ()
        self.labels = {key: np.unique(labels[used]) for key, labels in zip(keys, found, strict=True)}
        """Those that some used row has, sorted."""

    def moments(self, values: Sequence[Expr]) -> Moments:
        present = [  # a comparison is missing where its column is, and so leaves the row out
            build.is_label(build.symbol(key), "1970-01-01" if labels.dtype.kind == "M" else "0")
            for key, labels in self.labels.items()
        ]
        asked = AskedMoments(ONE, tuple(values))
        request = replace(self._request, minima=(*self.values.values(), *present), moments=(asked,))
        found = reduce(self._source, [request]).statistics[0].moments[0]
        weight = float(found.weight[0])
        return Moments(found.mean[0], found.centred[0] / (weight - 1 if weight >= 2 else weight))
