"""Numbers and tables as people and R write them, read at once and streamed."""

import math

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from data.columns_of import read
from data.requests_for import wanted

from propto.data import open_source
from propto.errors import ProptoError


def column(cells, separator=","):
    return f"id{separator}x\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells.split("|"))


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        ("12.5%|3 %|-0.07%|0|NA", ",", [0.125, 0.03, -0.0007, 0, None]),
        ("12,5%|3\xa0%|(1,1%)", ";", [0.125, 0.03, -0.011]),
        ("$1,200.50|$80|9.5|-$3|$-4|($5.25)|$ (6)", ",", [1200.5, 80, 9.5, -3, -4, -5.25, -6]),
        ("(31.75)|(1,200)|4.50-|$2-|１２．５|yes", ",", [-31.75, -1200, -4.5, -2, 12.5, 1]),
        ("$1,200|$80", ",", [1200, 80]),
        ("1.200,50 €|80 €|2.000 €", ";", [1200.5, 80, 2000]),
        ("12,50 €|2.000 €", "\t", [12.5, 2000]),
        ("R$ 1.200,50|R$ 3", ",", [1200.5, 3]),
        ("12,50 kr.|1.000 kr.", ";", [12.5, 1000]),
        ("CHF 1'200.50|CHF 3", ";", [1200.5, 3]),
        ("1,234.5|17|2,000|1e3|inf", ",", [1234.5, 17, 2000, 1000, math.inf]),
        ("2,000,000|1,234", ";", [2e6, 1234]),
        ("1.234,5|17|2.000", ",", [1234.5, 17, 2000]),
        ("1.234|12,5|1,5e-3", ";", [1234, 12.5, 0.0015]),
        ("1 234,5|2\u202f000|1,234", ";", [1234.5, 2000, 1.234]),
        ("12,34,567.5|1,000", ",", [1234567.5, 1000]),
        ("1.234|2.345|NA", ",", [1.234, 2.345, None]),
        ("0,125|1,234", ",", [0.125, 1.234]),
    ],
)
def test_numbers(saved, cells, separator, values):
    assert read(saved(column(cells, separator))) == {"x": values}


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        ("950|1,234", ","),
        ("950|1.234", ";"),
        ("80 €|1.200 €", ","),
        ("3,5|1.234", ","),  # one slip of the mark among three decimals
        ("3.5|1,234", ";"),
        ("3,5|2.5", ";"),
        ("12%|12", ","),
        ("12%|$12", ","),
        ("$12|€12", ","),
        ("1|1,23.4", ","),
        ("1|12 34", ","),
        ("1|(3)", ","),
        ("1|65-", ","),
        ("1|10²", ","),
        ("1|-$-3", ","),
        ("1|$5k", ","),
        ("1|1.2.2021", ";"),
    ],
)
def test_doubtful_numbers_are_refused_at_their_line(saved, cells, separator):
    with pytest.raises(ProptoError, match="line 3"):
        read(saved(column(cells, separator)))


def test_an_unused_column_settles_only_the_mark_that_goes_with_the_separator(saved):
    assert read(saved('price,x\n9.5,"1,200"\n')) == {"x": [1200]}
    assert read(saved("price;x\n9,5;1,200\n")) == {"x": [1.2]}
    with pytest.raises(ProptoError):
        read(saved('choices,x\n"1,2","1,200"\n'))


@pytest.mark.parametrize("cells", [[1.234, "1.234,5"], [12.5, "1,234"]])
def test_a_workbooks_numbers_and_its_text_do_not_settle_each_other(saved, cells):
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x", *cells])
    with pytest.raises(ProptoError):
        read("a.xlsx")


def test_one_file_does_not_settle_another_of_another_kind(saved):
    saved(column("1.234"), "a.csv"), saved(column("1.234,5", ";"), "b.csv")
    with pytest.raises(ProptoError):
        read("*.csv")


def test_an_unlabelled_total_of_money_is_refused(saved):
    with pytest.raises(ProptoError, match="line 5"):
        read(saved(column("$1,200.50|$80|$9.50") + ',"$1,290.00"\n'))


PLOTS = "m[plot] ~ Normal(0, 1); x ~ Normal(m[plot] * dose, 1)"
COLUMNS = {"plot": ["North side", "East", "West"], "dose": [10, 20, None], "x": [4.1, 5.3, -5]}
TABLES = {
    "write.table": '"plot" "dose" "x"\n"1" "North side" 10 4.1\n"2" "East" 20 5.3\n"3" "West" NA -5\n',
    "no row names": '"plot" "dose" "x"\r\n"North side" 10 4.1\r\n"East" 20 5.3\r\n\r\n"West" NA -5\r\n',
    "decimal commas": '"plot" "dose" "x"\n"North side" 10 4,1\n"East" 20 5,3\n"West" NA -5\n',
    "escaped quotes": 'note plot dose x\n"5\\" a" "North side" 10 4.1\n"" East 20 5.3\n"""" West NA -5\n',
    "tabs and row names": "plot\tdose\tx\na\tNorth side\t10\t4.1\nb\tEast\t20\t5.3\nc\tWest\tNA\t-5\n",
    "commas and row names": '"plot","dose","x"\n"1","North side",10,4.1\n"2","East",20,5.3\n"3","West",NA,-5\n',
    "print": "> plots\n        plot dose    x\n1 North side   10  4.1\n2       East   20  5.3\n3       West   NA -5.0",
    "print without names": "       plot dose    x\n North side   10  4.1\n       East   20  5.3\n       West   NA -5.0",
    "print with spaced names": (
        "          dose       plot    x\nMazda RX4   10 North side  4.1\n"
        "Fiat 128    20       East  5.3\nValiant     NA       West -5.0\n"
    ),
    "to the left": (
        "plot        dose  Units sold  x\nNorth side  10    3           4.1\n"
        "East        20    4           5.3\nWest              5           -5\n"
    ),
    "mixed": "plot       dose     x\nNorth side   10   4.1\nEast         20   5.3\nWest             -5.0",
    "print to the left": "  plot       dose x\n1 North side 10   4.1\n2 East       20   5.3\n3 West       NA   -5.0",
    "pandas without an index": pd.DataFrame(COLUMNS).to_string(index=False),
    "pandas": pd.DataFrame(COLUMNS).to_string(),
}


@pytest.mark.parametrize("style", TABLES)
def test_tables(saved, style):
    found = read(saved(TABLES[style]), PLOTS)
    found["dose"] = pl.Series(found["dose"]).fill_nan(None).to_list()
    assert found == COLUMNS


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("y x\n1 2 3\n2 4 5\n", [3, 5]),
        ("x\n1 234\n2 345\n", [234, 345]),
        ("x\n1 234\n5 345\n", [1234, 5345]),
        ('"x"\n"a" 234\n"b" 345\n', [234, 345]),
        ("    x\n3 234\n7 345\n", [234, 345]),
        ("  x   y\n1 2\n   3      4\n", [1, 3]),
        ('"x" "y" "when"\n1 7 2021-01-03 09:30:00\n2 8 2021-01-04 10:00:00\n', [1, 2]),
        ("x day time\n1 2021-01-03 09:30\n2 2021-01-04 10:00\n", [1, 2]),
        ("x day time\n1 7 2021-01-03 09:30\n2 8 2021-01-04 10:00\n", [7, 8]),
        ("Results of the trial\ny x\n1 2\n", [2]),
        ("> plots\n  y x\n1 3 2\n", [2]),
        ("# x y\n1.5 2\n3 4\n", [1.5, 3]),
        ("   x y       plot\n10.5 4 North side\n20.5 5 South side\n", [10.5, 20.5]),
    ],
)
def test_row_names_are_told_from_cells(saved, text, values):
    assert read(saved(text)) == {"x": values}


@pytest.mark.parametrize("starts", [("  ", "1 ", "2 "), (" ", " ", " ")])
def test_labels_whose_spaces_line_up(saved, starts):
    lines = ["      plot x", "North side 1", "South side 2"]
    text = "".join(f"{start}{line}\n" for start, line in zip(starts, lines, strict=True))
    assert read(saved(text), PLOTS)["plot"] == ["North side", "South side"]


@pytest.mark.parametrize("text", ["x (kg), y z\n1 a, 2 b\n", "x (kg)\n1\n2\n"])
def test_a_word_of_a_longer_name_is_no_column(saved, text):
    assert open_source(saved(text), {}, wanted(["x"])).shapes == {}


def test_a_name_with_a_space_in_a_printed_table(saved):
    text = "  Units sold  x\n1          3 10\n2          4 20\n"
    assert read(saved(text), "x ~ Poisson(`Units sold`)") == {"x": [10, 20], "Units sold": [3, 4]}


@pytest.mark.parametrize(
    "text",
    [
        "y x\n1 2\n3\n",
        "plot x\nEast 1\nNorth side 2\n",
        "y    z    x\n1    2    3\n  1    2\n",
        "      y  x\n1 a b c  2\n      z\n1     3\n",  # R has wrapped a wide table
        '"x"\n"1" 2\n"Total" 2\n',
    ],
)
def test_rows_that_do_not_line_up_are_refused(saved, text):
    with pytest.raises(ProptoError, match="line 3"):
        read(saved(text))


def test_what_the_model_does_not_use_need_not_decode_or_differ(saved):
    assert read(saved("Année,note,note,x\n1,café,é,1\n2,£5,,3\n".encode("cp1252"))) == {"x": [1, 3]}
    assert read(saved("note  x\ncafé  1\n£ 5   3\n".encode("cp1252"))) == {"x": [1, 3]}


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("g,x\nRené,1\nRenè,0\n", "p[g] ~ Beta(1, 1); x ~ Bernoulli(p[g])"),
        ("g,x\nRené,1\n", "p ~ Beta(1, 1); x ~ Bernoulli(p) if g == 'René'"),
        ("x\n£5\n", "x ~ Normal(0, 1)"),
        ("x,größe\n1,2\n", "größe ~ Normal(0, 1); x ~ Normal(größe, 1)"),
    ],
)
def test_what_the_model_uses_must_decode(saved, text, model):
    with pytest.raises(ProptoError, match="encoding"):
        read(saved(text.encode("cp1252")), model)
