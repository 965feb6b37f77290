"""The state in the bytes of a file. Nothing in them is trusted, since anyone can recompute a checksum."""

import math
import re
from typing import Any

import numpy as np

from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.data.provenance import Places, Provenance
from propto.data.request import AskedMoments, CoMoments, Reduced, Request, Statistics, Tallied, Tally
from propto.inference.history import History
from propto.model.structure import Shape
from propto.saved.container import DamagedError, Unpacker, check, field, typed
from propto.saved.expressions import decoded
from propto.saved.migration import with_quantities_by_row
from propto.saved.state import State
from propto.saved.writer import MERGE_RULES

_DIMENSIONS = {"scalar": (0,), "column": (0,), "matrix": (1,), "constant": (1, 2)}


@np.errstate(all="ignore")
def state_in(content: bytes) -> State:
    file = Unpacker(content)
    document = file.document
    shapes = {name: _shape(each) for name, each in field(document, "shapes", dict).items()}
    check(sum(math.prod(shape.sizes) for shape in shapes.values()) <= file.document_size, "a shape is too large")
    scalars = {name: _number(text) for name, text in field(document, "scalars", dict).items()}
    labels = dict(_grouping(file, each) for each in field(document, "groupings", list))
    variables = [_Variable(file, each, labels) for each in field(document, "variables", list)]
    fingerprints = {each.request.name: each.fingerprint for each in variables}
    check(len(fingerprints) == len(variables), "a variable is there twice")
    seed = _optional(document, "seed", int)
    check(seed is None or seed >= 0, "the seed is negative")
    accuracy = _optional(document, "accuracy", float)
    check(accuracy is None or 0 < accuracy < 1, "the accuracy is not between 0 and 1")
    text = field(document, "model", str)
    if any("provenance" not in each for each in document["variables"]):  # from release 0.1.0
        text = with_quantities_by_row(text, [n for n, shape in shapes.items() if shape.kind in ("column", "matrix")])
    return State(
        text,
        shapes,
        field(document, "has_data", bool),
        tuple(each.request for each in variables),
        Reduced(scalars, labels, tuple(each.statistics for each in variables), fingerprints),
        _history(field(document, "history", dict)),
        seed,
        accuracy,
    )


def _optional(record: dict[str, Any], name: str, kind: type) -> Any:
    return None if record.get(name) is None else field(record, name, kind)


def _texts(record: Any, name: str) -> tuple[str, ...]:
    return tuple(typed(each, str, f"an entry of {name!r}") for each in field(record, name, list))


def _count(record: Any, name: str) -> int:
    count = field(record, name, int)
    check(0 <= count < 2**63, f"{name!r} is not a count")
    return count


def _number(text: Any) -> float:
    try:
        number = float(typed(text, str, "a number"))
    except ValueError:
        raise DamagedError("a number is misspelt") from None
    check(not math.isnan(number), "a number is missing")
    return number


def _history(record: dict[str, Any]) -> History:
    batches, files = _texts(record, "batches"), _texts(record, "files") if "files" in record else ()
    return History(batches, field(record, "discounted", bool), _optional(record, "weights", str), files)


def _shape(record: Any) -> Shape:
    kind: Any = field(record, "kind", str)
    sizes = tuple(typed(size, int, "a size") for size in field(record, "sizes", list))
    check(len(sizes) in _DIMENSIONS.get(kind, ()) and min(sizes, default=1) > 0, "a shape is not valid")
    return Shape(
        kind, sizes, field(record, "keyword", bool), _texts(record, "labels"), _optional(record, "dates", bool)
    )


def _fingerprint(text: Any) -> int:
    check(re.fullmatch("[0-9a-f]{16}", typed(text, str, "a fingerprint")), "a fingerprint is not valid")
    return int(text, 16)


def _provenance(record: dict[str, Any] | None) -> Provenance | None:
    if record is None:
        return None
    gaps, skipped = field(record, "gaps", dict), _optional(record, "skipped", list)
    check(skipped is None or len(skipped) == len(Places._fields), "the skipped rows are not valid")
    absent = [typed(each, list, "an absent label") for each in field(record, "absent_labels", list)]
    check(all([*map(type, each)] == [str, str] for each in absent), "an absent label is not valid")
    return Provenance(
        {role: _fingerprint(text) for role, text in field(record, "context", dict).items()},
        {name: _number(text) for name, text in field(record, "covariates", dict).items()},
        {name: _count(gaps, name) for name in gaps},
        field(record, "weighted", bool),
        skipped and Places(*[typed(each, int, "a sum of places") for each in skipped]),
        _count(record, "length"),
        frozenset(map(tuple, absent)),
    )


def _grouping(file: Unpacker, record: Any) -> tuple[tuple[str, ...], tuple[Array, ...]]:
    keys = _texts(record, "keys")
    columns = tuple(file.array(each, "UfiubM", None) for each in field(record, "labels", list))
    check(len(keys) == len(columns) and len(set(map(len, columns))) == 1, "the labels do not match their keys")
    check(_ascend(columns, strictly=True), "the groups are not in order")
    return keys, columns


def _ascend(columns: tuple[Array, ...], strictly: bool) -> bool:
    """Whether the rows are sorted by the first column, then by the next."""
    *leading, last = columns
    rising = last[1:] > last[:-1] if strictly else last[1:] >= last[:-1]
    for column in reversed(leading):
        rising = (column[1:] > column[:-1]) | (rising & (column[1:] == column[:-1]))
    return bool(rising.all())


class _Variable:
    """One observed variable's statistics, and the request that says what they mean."""

    def __init__(self, file: Unpacker, record: Any, labels: dict[tuple[str, ...], tuple[Array, ...]]) -> None:
        name, keys = field(record, "name", str), _texts(record, "keys")
        check(not keys or keys in labels, "a variable's groups are missing")
        self._file, self._size = file, len(labels[keys][0]) if keys else 1
        rows, weight = file.array(record.get("rows"), "i", self._size), _number(record.get("weight"))
        check(rows.min(initial=0) >= 0 and rows.sum(dtype=float) < 2**63, "a count of rows is not valid")
        check(0 <= weight < math.inf and (rows.any() or not weight), "a total weight is not valid")
        self.fingerprint = _fingerprint(field(record, "fingerprint", str))

        readers = {"sum": self._sum, "minimum": self._minimum, "moments": self._moments, "tally": self._tally}
        found: dict[str, dict[Any, Any]] = {kind: {} for kind in readers}
        for each in field(record, "statistics", list):
            kind = field(each, "kind", str)
            check(MERGE_RULES.get(kind) == field(each, "merge", str), "a statistic is of an unknown kind")
            meaning, values = readers[kind](each, tuple(map(decoded, field(each, "of", list))))
            found[kind][meaning] = values
        sums, minima, moments, tallies = found.values()
        self.request = Request(name, (), keys, ONE, (), ZERO, (*sums,), (*minima,), (*moments,), (*tallies,))
        self.statistics = Statistics(
            rows,
            weight,
            _count(record, "censored"),
            _count(record, "left_out"),
            (*sums.values(),),
            (*minima.values(),),
            (*moments.values(),),
            (*tallies.values(),),
            _provenance(_optional(record, "provenance", dict)),
        )

    def _sum(self, record: Any, of: tuple[Expr, ...]) -> tuple[Expr, Array]:
        check(len(of) == 1, "a statistic has the wrong number of expressions")
        return of[0], self._file.array(record.get("values"), "f", self._size)

    def _minimum(self, record: Any, of: tuple[Expr, ...]) -> tuple[Expr, Array]:
        e, least = self._sum(record, of)
        check(not np.isnan(least).any(), "a minimum is missing")
        return e, least

    def _moments(self, record: Any, of: tuple[Expr, ...]) -> tuple[AskedMoments, CoMoments]:
        weight, mean, centred = arrays = [
            self._file.array(record.get(name), "f", self._size, *[len(of)] * dimensions)
            for dimensions, name in enumerate(("weights", "means", "centred"))
        ]
        is_finite = all(np.isfinite(each).all() for each in arrays)
        check(is_finite and (weight >= 0).all() and (np.einsum("gii->gi", centred) >= 0).all(), "a spread is not valid")
        return AskedMoments(decoded(record.get("weight")), of), CoMoments(weight, mean, centred)

    def _tally(self, record: Any, of: tuple[Expr, ...]) -> tuple[Tally, Tallied]:
        weight = self._file.array(record.get("weights"), "f", None)
        values = tuple(self._file.array(each, "f", len(weight)) for each in field(record, "values", list))
        check(len(values) == len(of), "a statistic has the wrong number of expressions")
        grouped = record.get("groups") is not None
        group = self._file.array(record["groups"], "i", len(weight)) if grouped else np.zeros(len(weight), np.intp)
        if not np.isnan(weight).any():  # which marks a tally that could not be kept
            check(
                ((weight > 0) & (weight < np.inf) & (group >= 0) & (group < self._size)).all(), "a tally is not valid"
            )
            is_complete = not any(np.isnan(column).any() for column in values)
            check(is_complete and _ascend((group, *values[:1]), strictly=False), "a tally is not in order")
        return Tally(decoded(record.get("weight")), of, grouped), Tallied(group, values, weight)
