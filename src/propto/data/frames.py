"""Data frames of any library, as tables that hold the wanted columns."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np

from propto.arrays import Array
from propto.data import keywords
from propto.data.columns import Column, Place, column_of, levels_of, nowhere, row_number, spell_dates
from propto.errors import DataError, ProptoError
from propto.forked_workers import check_polars

MOST_LABELS = 100_000  # of a column that is compared or counted, in a table that is not in memory
TEXT = (nw.String, nw.Categorical, nw.Enum)
_FLOAT_DIGITS = 15  # every decimal of so few has a float of its own
_LIBRARIES = {
    "polars",
    "duckdb",
    "_duckdb",
    "pyspark",
    "py4j",
    "pyarrow",
    "narwhals",
    "fastexcel",
    "_fastexcel",
    "pyo3_runtime",
}


@contextmanager
def reading(title: str) -> Iterator[None]:
    """Turns the failures of files and of frame libraries into refusals."""
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {title}: {error.strerror or str(error).partition(chr(10))[0]}.") from None
    except BaseException as error:  # a panic in Rust, at a damaged file, is no Exception
        if _LIBRARIES.isdisjoint(kind.__module__.partition(".")[0] for kind in type(error).__mro__):
            raise
        raise DataError(f"Cannot read {title}: {str(error).strip().partition(chr(10))[0]}") from error


class Table:
    """An eager or lazy frame. `names` says which of its columns holds each wanted name."""

    def __init__(
        self, frame: Any, names: dict[str, Any], columns: Sequence[Any], title: str, place: Place = row_number
    ) -> None:
        self.frame, self.names, self.title, self.place = frame, names, title, place
        self.found = frozenset(names)
        self.columns = tuple(map(str, columns))
        self.in_memory = isinstance(frame, nw.DataFrame)
        self.ordered = self.in_memory or frame.implementation.is_polars()
        self.from_text = False  # whether its labels' types were judged from their spelling
        self.labelled: Collection[str] = names  # those whose numbers must keep every digit
        self._texts: dict[str, list[str] | None] = {}

    def reading(self) -> AbstractContextManager[None]:
        return reading(self.title)

    def fetch(self, query: Any) -> Any:
        """The result of a lazy query on this table."""
        with self.reading():
            return query.collect(engine="streaming") if query.implementation.is_polars() else query.collect("polars")

    def changed(self) -> ProptoError:
        return DataError(f"The rows of {self.title} changed between two passes over them.")

    def length(self) -> int:
        return len(self.frame) if self.in_memory else int(self.fetch(self.frame.select(nw.len())).item())

    def renamed(self, names: dict[str, str]) -> Any:
        """A lazy frame of these wanted columns under new names."""
        frame, implementation = self.frame, self.frame.implementation
        if implementation.is_spark_like():  # Spark parses a column's name unless it is renamed by position
            aliases = {self.names[name]: alias for name, alias in names.items()}
            every = [aliases.get(column, f"unused{i}") for i, column in enumerate(frame.columns)]
            return nw.from_native(frame.to_native().toDF(*every)).select(*names.values())
        places = {alias: frame.columns.index(self.names[name]) for name, alias in names.items()}
        if implementation.is_duckdb():  # likewise, before its second version
            relation = frame.to_native()
            casts = ["::varchar" if str(each) == "UUID" else "" for each in relation.types]
            return nw.from_native(relation.project(", ".join(f"#{p + 1}{casts[p]} as {a}" for a, p in places.items())))
        return frame.select(**{alias: nw.nth(place) for alias, place in places.items()})

    def load(self, name: str) -> tuple[tuple[int, ...], list[Column]]:
        """One wanted name's shape and columns, in memory."""
        if not self.ordered:
            raise DataError(
                f"{name} is in {self.title}, whose rows have no order, so it cannot be matched with a list or an "
                "array. Put them all in the frame."
            )
        if self.in_memory:
            series = self.frame.get_column(self.names[name])
        else:
            series = self.fetch(self.renamed({name: "value"}))["value"]
        if name not in self.labelled and is_wide(series.dtype):
            series = _as_floats(series)
        return _of_series(name, series, self.place)

    def column(self, name: str) -> Column:
        shape, columns = self.load(name)
        if len(shape) > 1:
            raise DataError(f"{name} must have one value in each row.")
        return columns[0]

    def distinct(self, name: str) -> Column:
        """The values in a lazy frame's column, each once."""
        series = self.fetch(self.renamed({name: "value"}).unique().head(MOST_LABELS))["value"]
        return series_column(name, _as_floats(series) if is_wide(series.dtype) else series, nowhere)

    def texts(self, name: str) -> list[str] | None:
        """The sorted labels in a lazy frame's column, or None if it is not text."""
        if name not in self._texts:
            column = self.renamed({name: "value"})
            labels = None
            if column.collect_schema()["value"] in TEXT:
                distinct = column.select(nw.col("value").cast(nw.String)).unique().head(MOST_LABELS + 1)
                labels = self.fetch(distinct)["value"].to_list()
                if len(labels) > MOST_LABELS:
                    raise DataError(f"{name} is text with over {MOST_LABELS:,} values. If they are numbers, cast it.")
            self._texts[name] = None if labels is None else sorted(filter(None, labels))
        return self._texts[name]

    def holds_dates(self, name: str) -> bool | None:
        """Of a lazy frame's column. None if nothing shows it."""
        dtype = self.renamed({name: "value"}).collect_schema()["value"]
        if dtype in TEXT:
            return spell_dates(texts) if (texts := self.texts(name)) else None
        return None if dtype == nw.Unknown else dtype in (nw.Date, nw.Datetime)


def is_wide(dtype: Any) -> bool:
    """Whether it is a type of number that NumPy lacks, with more digits than a float has."""
    return dtype in (nw.Int128, nw.UInt128) or (dtype == nw.Decimal and dtype.precision > _FLOAT_DIGITS)


def open_frame(data: Any, names: Sequence[str]) -> Table:
    with reading("the data frame"):
        data, repeated = _without_repeats(data)
        frame = nw.from_native(data, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            raise DataError(
                f"The data must be a path, a mapping or a data frame, but they are of type {type(data).__name__}. "
                "Give a column under its name, as in x=[1, 0, 1]."
            )
        _check_engine(frame)
        columns = frame.columns
    for name in names:
        if name in repeated or columns.count(name) > 1:
            raise DataError(f"The data frame has more than one column called {name}.")
    return Table(frame, {name: name for name in names if name in columns}, columns, "the data frame")


def _without_repeats(data: Any) -> tuple[Any, set[Any]]:
    """A frame without the columns that share a name, which Narwhals cannot hold, and those names."""
    is_arrow, is_pandas = nw.dependencies.is_pyarrow_table(data), nw.dependencies.is_pandas_dataframe(data)
    names = [*data.column_names] if is_arrow else [*data.columns] if is_pandas else []
    repeated = {name for name, count in Counter(names).items() if count > 1}
    if not repeated:
        return data, repeated
    kept = [place for place, name in enumerate(names) if name not in repeated]
    return data.select(kept) if is_arrow else data.iloc[:, kept], repeated


def _check_engine(frame: Any) -> None:
    if isinstance(frame, nw.LazyFrame) or frame.implementation.is_polars():  # every lazy query ends in Polars
        check_polars()


def columns_in(name: str, value: Any) -> tuple[tuple[int, ...], list[Column]] | None:
    """A keyword's series or frame as columns; None if it is neither."""
    with reading(name):
        found = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(found, nw.Series | nw.DataFrame):
        _check_engine(found)
    if isinstance(found, nw.Series):
        return _of_series(name, found, row_number)
    if isinstance(found, nw.LazyFrame):
        raise DataError(f"{name} is a lazy frame. Collect it, or give it as the data.")
    if not isinstance(found, nw.DataFrame):
        return None
    return found.shape, [series_column(f"{name}[{j}]", series) for j, series in enumerate(found.iter_columns())]


def _of_series(name: str, series: Any, place: Place) -> tuple[tuple[int, ...], list[Column]]:
    if series.dtype in (nw.Array, nw.List):
        return keywords.columns_of(name, series.to_list())
    return (len(series),), [series_column(name, series, place)]


def series_column(name: str, series: Any, place: Place = row_number) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise DataError(f"{name} must have one value in each row, but it holds values of type {dtype}.")
    if is_wide(dtype):
        return of_numerals(name, series.cast(nw.String), place)
    if dtype in TEXT and series.implementation.is_polars():
        return _of_polars_text(name, series.to_native(), place)
    if (dtype in TEXT or dtype == nw.Unknown) and series.implementation.is_pandas():
        codes, distinct = series.to_native().factorize()
        if (numbers := np.asarray(distinct)).dtype.kind == "f":  # which keep their width
            return Column(name, np.append(numbers, numbers.dtype.type(np.nan))[codes], place)
        return _of_codes(name, codes, np.fromiter([*distinct.tolist(), None], object), place)
    if dtype in TEXT and series.implementation.is_pyarrow():
        codes = series.to_native().combine_chunks()
        if dtype != nw.String:
            decoded = nw.dependencies.get_pyarrow().chunked_array([codes.dictionary_decode()])
            return series_column(name, nw.from_native(decoded, series_only=True), place)
        codes = codes.dictionary_encode(null_encoding="encode")
        return _of_codes(name, codes.indices.to_numpy(), codes.dictionary.to_pylist(), place)
    if dtype == nw.Decimal:
        series, dtype = _as_floats(series), nw.Float64()
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if not series.null_count():
        return column_of(name, series.to_numpy(), place)
    missing = series.is_null().to_numpy()
    if dtype.is_integer() or dtype == nw.Boolean:  # NaN would turn them into floats
        return Column(name, series.fill_null(0 if dtype.is_integer() else False).to_numpy(), place, missing)
    present = column_of(name, series.drop_nulls().to_numpy(), lambda row: place(int(np.flatnonzero(~missing)[row])))
    values = np.zeros(len(series), present.values.dtype)
    values[~missing] = present.values
    if present.missing is not None:
        missing = missing.copy()
        missing[~missing] = present.missing
    return replace(present, values=values, place=place, missing=missing)


def _as_floats(series: Any) -> Any:
    """Arrow's own cast of a decimal does not give the nearest float."""
    return (series if series.implementation.is_polars() else series.cast(nw.String)).cast(nw.Float64)


def of_numerals(name: str, texts: Any, place: Place) -> Column:
    """From a series of numbers that were cast to text to keep their digits."""
    spelt = series_column(name, texts, place)
    numbers = [] if spelt.levels is None else map(Decimal, spelt.levels.tolist())
    codes = spelt.values if spelt.missing is None else np.where(spelt.missing, -1, spelt.values.astype(np.intp))
    return _of_codes(name, codes.astype(np.intp), [*numbers, None], place)


def _of_codes(name: str, codes: Array, distinct: Any, place: Place) -> Column:
    """From each row's position among the distinct values, which the frame's own library finds fastest."""
    own = column_of(name, np.asarray(distinct, dtype=object), lambda code: place(int(np.argmax(codes == code))))
    missing = None if own.missing is None else own.missing[codes]
    return replace(own, values=own.values[codes], place=place, missing=missing if np.any(missing) else None)


def _of_polars_text(name: str, series: Any, place: Place) -> Column:
    import polars as pl

    texts = series.cast(pl.String)
    levels = texts.unique().drop_nulls().sort()
    levels = levels.filter(levels != "")
    codes = texts.cast(pl.Enum(levels), strict=False).to_physical()
    missing = codes.is_null().to_numpy() if codes.null_count() else None
    return Column(name, codes.fill_null(0).to_numpy(), place, missing, levels_of(name, levels.to_list()))
