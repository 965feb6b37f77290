"""Text cells read as dates and times.

A cell is a day and perhaps a time. The distinct days are few, so each is tried in every order of day, month and
year. Where both the day and the month are numbers, the column as a whole must show which comes first.
"""

from collections.abc import Sequence

import polars as pl

from propto.data.columns import BLANKS
from propto.data.files.cells import POSITION, Cells, first
from propto.model.structure import Wanted

_TIME = r"(?:,? +|t)([0-9]{1,2}:[0-9]{2}.*)$"
_CLOCKS = [clock + zone for zone in ("", "%#z") for clock in ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")]
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|"
    "nov(?:ember)?|dec(?:ember)?"
)
_MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_PARTS = {
    "Y": "(?<year>[0-9]{4})",
    "y": "(?<year>[0-9]{4}|[0-27-9][0-9]|69)",  # spreadsheets and C give the years from 30 to 68 to different centuries
    "m": "(?<month>[0-9]{1,2})",
    "b": f"(?<month>{_MONTH})",
    "d": "(?<day>[0-9]{1,2})(?:st|nd|rd|th)?",
}
_NOT_A_DATE = "but the model needs a date there, such as 2024-01-31, 31/01/2024 or 31 Jan 2024 09:30."


def _pattern(order: str, between: str = "[-/., ]+") -> str:
    return f"^{_WEEKDAY}{between.join(_PARTS[part] for part in order)}$"


_PLAIN = [_pattern("Ymd"), _pattern("Ybd"), _pattern("dby", "[-/., ]*"), _pattern("bdy")]
_DAY_FIRST = [_pattern("dmY"), _pattern("dmy", "[/.]")]  # 21-01-24 may well start with its year
_MONTH_FIRST = [_pattern("mdY"), _pattern("mdy", "[/.]")]


def _text(column: str) -> pl.Expr:
    return pl.col(column).str.strip_chars().str.to_lowercase()


def are_dates(cells: Cells, column: str, name: str, wanted: Wanted) -> bool:
    """Whether the model could take it as dates, and its first value looks more like one than a number.

    Text that is only tested for equality stays text if it is a key, or is already spelt as the model spells dates.
    """
    needed = name in wanted.may_be_dates + wanted.ordered
    if not needed and (name not in wanted.equal_to_dates or name in wanted.keys + wanted.variables):
        return False
    values = cells.frame.select(_text(column)).filter(~pl.col(column).is_in(BLANKS))
    top = values.head(1).collect(engine="streaming").to_series()
    is_date = top.str.contains(f"[0-9][-/.] ?[0-9]{{1,2}}[-/.] ?[0-9]|{_MONTH}").any()
    return is_date and (needed or not top.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}").any())


def dates(cells: Cells, column: str, name: str) -> pl.Expr:
    """Dates, or if any cell has a time, instants in UTC."""
    text = _text(column)
    day, time = text.str.replace(_TIME, ""), text.str.extract(_TIME).str.replace_all(r" |(z|utc|gmt)$", "")
    distinct = cells.frame.group_by(day).agg(pl.col(POSITION).min(), timed=text.str.contains(_TIME).any())
    days = distinct.filter(~pl.col(column).is_in(BLANKS)).sort(POSITION).collect(engine="streaming")
    date = day.replace_strict(days[column], _days(cells, days, column, name), default=None, return_dtype=pl.Date)
    if not days["timed"].any():
        return date
    clocks = [("1970-01-01 " + time).str.to_datetime(f"%F {each}", time_unit="us", strict=False) for each in _CLOCKS]
    used = cells.ask([clock.is_not_null().any() for clock in clocks])
    since = pl.coalesce(None, *[clock.cast(pl.Int64) for clock, is_used in zip(clocks, used, strict=True) if is_used])
    (odd,) = cells.ask([first(time.is_not_null() & since.is_null())])
    if odd is not None:
        raise cells.refusal(odd, column, name, _NOT_A_DATE)
    return date.cast(pl.Datetime("us")) + since.fill_null(0).cast(pl.Duration("us"))


def _days(cells: Cells, days: pl.DataFrame, column: str, name: str) -> pl.Series:
    """The date of each distinct day, in the order that suits them all."""
    day_first, month_first = (_parsed(days[column], _PLAIN + order) for order in (_DAY_FIRST, _MONTH_FIRST))

    def earliest(where: pl.Series) -> int:
        return int(days[POSITION].filter(where)[0])

    if (neither := day_first.is_null() & month_first.is_null()).any():
        raise cells.refusal(earliest(neither), column, name, _NOT_A_DATE)
    if day_first.has_nulls() and month_first.has_nulls():
        why = f"with the month first, but {cells.place(earliest(month_first.is_null()))} has the day first."
        raise cells.refusal(earliest(day_first.is_null()), column, name, why)
    if day_first.has_nulls() or month_first.has_nulls():
        return month_first if day_first.has_nulls() else day_first
    if (differ := day_first != month_first).any():
        why = "and no row shows whether the day or the month comes first. Write dates as 2024-01-31 or 31 Jan 2024."
        raise cells.refusal(earliest(differ), column, name, why)
    return day_first


def _parsed(texts: pl.Series, patterns: Sequence[str]) -> pl.Series:
    year, month = pl.col("year"), pl.col("month").str.head(3).replace(_MONTH_NAMES, [*map(str, range(1, 13))])
    century = (
        pl.when(year.str.len_chars() > 2).then(pl.lit("")).when(year < "30").then(pl.lit("20")).otherwise(pl.lit("19"))
    )
    date = pl.format("{}{}-{}-{}", century, year, month, "day").str.to_date("%F", strict=False)
    tried = [texts.str.extract_groups(pattern).struct.unnest().select(date).to_series() for pattern in patterns]
    return pl.select(pl.coalesce(*tried)).to_series()
