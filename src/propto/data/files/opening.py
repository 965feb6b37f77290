"""Files, globs and standard input as tables. Small ones are read at once, and large ones are left to stream."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import narwhals as nw
import polars as pl

from propto.data.columns import Place
from propto.data.files.cells import POSITION, Cells, labels
from propto.data.files.dates import are_dates, dates
from propto.data.files.delimited import delimited_sheet
from propto.data.files.numbers import numbers
from propto.data.files.paths import copied, is_pipe, matching
from propto.data.files.sheets import Sheet, match_columns
from propto.data.files.stray_rows import data_rows
from propto.data.files.workbooks import workbook_sheet
from propto.data.frames import Table, reading
from propto.errors import DataError
from propto.forked_workers import check_polars
from propto.model.structure import Wanted

MOST_BYTES_IN_MEMORY = 64 << 20  # of text, or of the wanted columns of Parquet files
_PARQUET, _WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")
_FILE_STEP = 1 << 40  # a position is the file's number times this, plus the row's


class _Scratch:
    """Temporary files that last as long as this does."""

    def __init__(self) -> None:
        self._count = 0

    def __call__(self) -> Path:
        if not self._count:
            self._folder = Path(tempfile.mkdtemp(prefix="propto-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._count += 1
        return self._folder / str(self._count)


class _Files:
    def __init__(self, pattern: str, names: Sequence[str], wanted: Wanted) -> None:
        self._title = "standard input" if pattern == "-" else pattern
        self._names, self._wanted = names, wanted
        self._scratch = _Scratch()
        self._paths = {title: self._rereadable(title) for title in matching(pattern)}
        self._found: dict[str, str] = {}  # each name's column in the table
        self._header: Sequence[str] = ()
        self._places: list[Place] = []

    def _rereadable(self, title: str) -> Path:
        """The file itself, or a copy of what comes down a pipe."""
        return copied(title, self._scratch()) if is_pipe(title) else Path(title).absolute()

    def table(self, encoding: str) -> Table:
        parquet = [Path(title).suffix.lower() in _PARQUET for title in self._paths]
        if any(parquet) and not all(parquet):
            raise DataError(f"{self._title} matches both Parquet files and others.")
        if all(parquet):
            frame = pl.concat([self._parquet(*file) for file in self._paths.items()], how="vertical_relaxed")
            small = frame.select(pl.len()).collect().item() * 8 * len(self._found) <= MOST_BYTES_IN_MEMORY
        else:
            small = sum(path.stat().st_size for path in self._paths.values()) <= MOST_BYTES_IN_MEMORY
            frame = self._typed([self._sheet(*file, encoding, small) for file in self._paths.items()], small)
        values = frame.drop(POSITION)

        def place(row: int) -> str:
            return self._place(frame.select(POSITION).slice(row, 1).collect(engine="streaming").item())

        table = Table(
            nw.from_native(values.collect() if small else values), self._found, self._header, self._title, place
        )
        table.from_text = not all(parquet)
        return table

    def _place(self, position: int) -> str:
        file, row = divmod(position, _FILE_STEP)
        return self._places[file](row)

    def _match(self, header: Sequence[str], title: str) -> dict[str, int]:
        wanted = self._wanted
        places = match_columns(
            header, self._names, [*self._names, *wanted.variables, *wanted.inputs, *wanted.keys], title
        )
        if not self._places:
            self._found, self._header = {name: f"column{i}" for i, name in enumerate(places)}, [*filter(None, header)]
        elif differing := sorted(places.keys() ^ self._found.keys()):
            raise DataError(f"Only one of {next(iter(self._paths))} and {title} has the column {differing[0]}.")
        return places

    def _chosen(self, rows: pl.LazyFrame, places: dict[str, int], place: Place) -> pl.LazyFrame:
        """The wanted columns of one file's rows, which start with their position."""
        position = pl.first().cast(pl.Int64) + len(self._places) * _FILE_STEP
        self._places.append(place)
        return rows.select(position.alias(POSITION), *[pl.nth(i + 1).alias(self._found[n]) for n, i in places.items()])

    def _parquet(self, title: str, path: Path) -> pl.LazyFrame:
        with reading(title):
            rows = pl.scan_parquet(path, glob=False)
            header = rows.collect_schema().names()
        numbered = rows.with_row_index("#" + max(header, key=len, default=""))
        return self._chosen(numbered, self._match(header, title), lambda row: f"{title}, row {row + 1}")

    def _sheet(self, title: str, path: Path, encoding: str, small: bool) -> Sheet:
        title = self._title if title == "-" else title
        with reading(title):
            if path.suffix.lower() in _WORKBOOK:
                return workbook_sheet(path, title, self._names)
            return delimited_sheet(path, title, self._names, encoding, None if small else self._scratch)

    def _typed(self, sheets: list[Sheet], small: bool) -> pl.LazyFrame:
        wanted, parts = self._wanted, []
        labelled = {*wanted.keys, *wanted.texts}.difference(wanted.ordered)
        for sheet in sheets:
            places = self._match(sheet.header, sheet.title)
            label_places = [place for name, place in places.items() if name in labelled]
            number_places = [place for place in places.values() if place not in label_places]
            try:
                parsed = replace(sheet, cells=sheet.cells.collect().lazy()) if small else sheet
                rows = data_rows(parsed, label_places, number_places)
            except pl.exceptions.ComputeError:
                sheet.diagnose()
                raise
            parts.append(self._chosen(rows, places, sheet.place))
        texts = Cells(pl.concat(parts), self._place)
        columns, numeric = {}, {}
        for name, column in self._found.items():
            if are_dates(texts, column, name, wanted):
                columns[column] = dates(texts, column, name)
            elif name in labelled or (name in wanted.ordered and _are_words(texts, column)):
                columns[column] = labels(texts, column, name, name in wanted.keys)
            else:
                numeric[column] = name
        columns |= numbers(texts, numeric, sheets)
        return texts.frame.select(POSITION, **columns)


def _are_words(cells: Cells, column: str) -> bool:
    """Whether its first cells have no digit. As labels, they then get a refusal that says what a process needs."""
    top = cells.frame.select(column).drop_nulls().head(100).collect(engine="streaming").to_series()
    return bool(len(top)) and not top.str.contains("[0-9]").any()


def open_path(pattern: str, names: Sequence[str], wanted: Wanted, encoding: str) -> Table:
    if "\0" in pattern:
        raise DataError(f"There is no file {pattern!r}.")
    check_polars()
    with reading(pattern):
        return _Files(pattern, names, wanted).table(encoding)
