"""Dates in text files, read at once and streamed."""

import datetime

import numpy as np
import pytest
import xlsxwriter
from data.columns_of import read

import propto as pp
from propto.errors import ProptoError

MODEL = "a ~ Gamma(1, 1); b ~ Gamma(1, 1); k ~ Poisson(where(day < '2021-01-24', a, b))"
DAYS = [datetime.date(2021, 1, 3), datetime.date(2021, 9, 24), datetime.date(1999, 12, 1)]


def days_in(saved, cells):
    return read(saved("day,k\n" + "".join(f'"{cell}",1\n' for cell in cells)), MODEL)["day"]


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%m/%d/%y"],
        *["%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%A, %B %d, %Y", "%Y-%b-%d", " %d. %m. %Y "],
    ],
)
def test_days(saved, spelling):
    assert days_in(saved, ["NA", *(day.strftime(spelling) for day in DAYS), ""]) == [None, *DAYS, None]


def test_mixed_spellings(saved):
    assert days_in(saved, ["3/1/2021", "24/9/2021", "1999-12-01"]) == DAYS
    assert days_in(saved, ["3rd JAN 2021", "Sept. 24, 2021", "1/12/1999", "13/12/1999"])[:3] == DAYS
    assert days_in(saved, ["1/1/2021", "2/2/2021"]) == [datetime.date(2021, 1, 1), datetime.date(2021, 2, 2)]


def test_times(saved):
    cells = {
        "24/01/2021": (24, 0, 0),
        "24/01/2021 9:30": (24, 9, 30),
        "24/01/2021, 12:05:07 AM": (24, 0, 5, 7),
        "24 Jan 2021 1:05pm": (24, 13, 5),
        "2021-01-24T23:59:59.25Z": (24, 23, 59, 59, 250_000),
        "2021-01-24 23:00:00-05:00": (25, 4, 0),
        "2021-01-24 01:00 +0530": (23, 19, 30),
        "2021-01-24 01:00:00+02": (23, 23, 0),
        "2021-01-24 01:00:00 UTC": (24, 1, 0),
    }
    assert days_in(saved, cells) == [datetime.datetime(2021, 1, *parts) for parts in cells.values()]


@pytest.mark.parametrize(
    "cells",
    [
        ["01/01/2021", "10/02/2021"],
        ["13/01/2021", "01/13/2021"],
        ["2021-01-24", "2021-02-30"],
        ["2021-01-24", "21-01-24"],
        ["2021-01-24", "24/01/55"],
        ["2021-01-24", "44220"],
        ["2021-01-24", "2021-01-24 25:00"],
        ["2021-01-24", "2021-01-24 09:00 EST"],
    ],
)
def test_doubtful_dates_are_refused_at_their_line(saved, cells):
    with pytest.raises(ProptoError, match="line 3"):
        days_in(saved, cells)


def test_numbers_that_are_compared_stay_numbers(saved):
    path = saved('day;k\n1.234.567;1\n"1,5";2\n')
    assert read(path, "a ~ Gamma(1, 1); k ~ Poisson(a) if day > 2")["day"] == [1234567, 1.5]


@pytest.mark.parametrize(
    ("label", "cells"),
    [
        ("2021-01-24", ["03/01/2021", "24/01/2021"]),
        ("24/01/2021", ["03/01/2021", "24/01/2021"]),
        ("2021-01-24", ["2021-01-03", "2021-01-24", "unknown"]),
    ],
)
def test_equality_with_a_label(saved, label, cells):
    path = saved("day,k\n" + "".join(f"{cell},{k}\n" for k, cell in enumerate(cells, 4)))
    assert pp.fit(f"a ~ Gamma(1, 1); k ~ Poisson(a) if day == '{label}'", path)["a"].mean() == pytest.approx(6 / 2)


def test_a_key_keeps_its_spelling(saved):
    path = saved("day,k\n24/01/2021,1\n03/01/2021,2\n")
    assert read(path, "a[day] ~ Gamma(1, 1); k ~ Poisson(a[day])")["day"] == ["24/01/2021", "03/01/2021"]


def test_a_fit_of_a_file_and_of_a_workbook(saved):
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["day", *DAYS])
        sheet.write_column(0, 1, ["k", 2, 7, 3])
    for path in "a.xlsx", saved("day,k\n1/3/2021,2\n9/24/2021,7\n12/1/1999,3\n"):
        post = pp.fit(MODEL, path)
        np.testing.assert_allclose([post["a"].mean(), post["b"].mean()], [6 / 3, 8 / 2])
