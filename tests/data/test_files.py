"""Files as people save them give the clean file's answer, or a message that names the cause."""

import datetime
import io
import sys

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from data.requests_for import BINOMIAL, assert_same, flag, k, labels_of, n, reduced, request, wanted, x

from propto.data import open_source, write_table
from propto.errors import ProptoError

CLEAN = "shop,n,k,x,flag\nNorth,10,3,1.5,1\nCafé,1200,7,-0.25,0\nNorth,9,9,2.125,1\n"
COLUMNS = {
    "shop": ["North", "Café", "North"],
    "n": [10, 1200, 9],
    "k": [3, 7, 9],
    "x": [1.5, -0.25, 2.125],
    "flag": [1, 0, 1],
}
BY_SHOP = request("k", "n", "x", "flag", keys=("shop",), rules=(BINOMIAL,), sums=(k, n, x, flag))
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands that another column settles": CLEAN.replace("1200", '"1,200"'),
    "thousands with decimals": CLEAN.replace("1200", '"1,200.0"'),
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "title": "Orders, by shop\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\nC", "\n\n  \nC") + ",,,,\n\n",
    "padding": CLEAN.replace(",", " , "),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "capitals": CLEAN.replace("shop,n,k,x,flag", "Shop,N,K,X,FLAG"),
    "counts with points": CLEAN.replace(",3,", ",3.0,"),
    "words for flags": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n"),
    "quotes": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "separate accent": CLEAN.replace("é", "e\u0301"),
    "trailing NUL": CLEAN.replace("North,10", "North\0,10"),
}
REFUSED = {
    CLEAN.replace(
        ",7,", ",1201,"
    ): r"^orders.csv, line 3: k = 1201, but Binomial\(n, p\) needs 0 <= k <= n, and n = 1200 there",
    "Title\n\n" + CLEAN.replace("Café", '"two\nlines"').replace("\nNorth,9,9", "\n\nNorth,9,12"): "line 8: k = 12",
    CLEAN.replace("1200", "1,200"): "line 3: the row has more cells than the header's 5",
    "shop;n;k;x;flag\nNorth;1.200;1;1;1\n": "line 2: n = '1.200', which could have",
    CLEAN.replace(",7,", ",seven,"): "line 3: k = 'seven', but the model needs a number",
    CLEAN.replace("North,9", "north,9"): "line 4: shop = 'north', which differs from 'North' only in letter case",
    CLEAN.replace("North,9", "North.,9"): "line 4: shop = 'North.', which differs from 'North'",
    CLEAN + "Total,1219,19,3.375,2\n": "line 5: the row is labelled as a total",
    CLEAN + "Average,406,6,1.125,1\n": "line 5: the last row, 'Average', looks like a total",
    CLEAN + ",1219,19,3.375,2\n": "line 5: the last row has no label and is the total",
    CLEAN + "\nSource: the till\n": "line 6: .* looks like a note",
    CLEAN.replace("flag", "k"): "columns 3 and 5 could each be k",
    CLEAN.replace("Café", '"Café'): "line 3: a quote is unpaired",
    CLEAN.replace("Café", '5" pipe').replace("North,9", '6" pipe,9'): "line 3: a quote is unpaired",
    "": "orders.csv is empty",
}


@pytest.mark.parametrize("variant", SAME)
def test_variants_give_the_clean_answer(saved, variant):
    assert_same(reduced(saved(SAME[variant]), BY_SHOP), reduced(COLUMNS, BY_SHOP))


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_refusals_name_the_line_and_the_cause(saved, text, message):
    with pytest.raises(ProptoError, match=message):
        reduced(saved(text), BY_SHOP)


def test_a_total_is_noticed_in_a_column_that_the_model_ignores(saved):
    with pytest.raises(ProptoError, match="line 5"):
        reduced(saved(CLEAN + "Total,1219,19,3.375,2\n"), request("k"))


def test_a_label_is_not_mistaken_for_the_header(saved):
    assert open_source(saved("id,outcome\na,y\nb,n\n"), {}, wanted(["y"])).shapes == {}


def test_a_parameter_does_not_claim_the_column_of_an_input(saved):
    assert set(open_source(saved("n,k\n3,1\n"), {}, wanted(["N", "k"], ["n"])).shapes) == {"n", "k"}


def test_missing_cells(saved):
    result = reduced(saved("g,x\na,1\na,NA\nb,\nNA,4\n,8\na,#N/A\n"), request("x", keys=("g",), sums=(x,)))
    assert (labels_of(result), result.statistics[0].sums[0].tolist()) == ([["a", "b"]], [1, 0])
    assert result.statistics[0].left_out == 5


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["007", "7", "10"], ["007", "10", "7"]),
        (["10", "9", "-1", "NA"], [-1, 9, 10]),
        (["10.0", "9.0"], [9, 10]),
        (["1.0", "1", "1.10", "1.1"], ["1", "1.0", "1.1", "1.10"]),
        (["1", "9" * 20], ["1", "9" * 20]),
        (["2024-02-01", "2024-01-31"], [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)]),
        (["TRUE", "false"], [False, True]),
        (["NA", "EU"], ["EU", "NA"]),
        (["None", "Drug"], ["Drug", "None"]),
    ],
)
def test_labels(saved, cells, labels):
    path = saved("g,x\n" + "".join(f"{cell},1\n" for cell in cells))
    assert labels_of(reduced(path, request("x", keys=("g",)))) == [labels]


def test_the_encoding_is_named_and_never_guessed(saved):
    for encoding in ("cp1252", "utf-16"):
        path = saved(CLEAN.encode(encoding))
        assert_same(reduced(path, BY_SHOP, encoding=encoding), reduced(COLUMNS, BY_SHOP))
        with pytest.raises(ProptoError, match="encoding"):
            reduced(path, BY_SHOP)
    with pytest.raises(ProptoError, match="no text encoding called 'klingon'"):
        reduced(path, BY_SHOP, encoding="klingon")


def test_a_bad_byte_far_into_a_file(saved):
    with pytest.raises(ProptoError, match=r"line 150002.*encoding"):
        reduced(saved(b"g,x\n" + b"abcdefgh,1\n" * 150_000 + b"Caf\xe9,1\n"), request("x", keys=("g",)))


def test_standard_input(saved, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.replace(",7,", ",-7,").encode())))
    with pytest.raises(ProptoError, match=r"^standard input, line 3: k = -7"):
        reduced("-", BY_SHOP)


@pytest.mark.parametrize(("suffix", "place"), [("csv", "line 2"), ("parquet", "row 1")])
def test_globs(saved, suffix, place):
    frame = pl.DataFrame(COLUMNS)
    write = getattr(pl.DataFrame, f"write_{suffix}")
    write(frame[:1], f"a [1].{suffix}")
    write(frame[1:, ::-1], f"b.{suffix}")
    assert_same(reduced(f"*.{suffix}", BY_SHOP), reduced(COLUMNS, BY_SHOP))
    assert reduced(f"a [1].{suffix}", BY_SHOP).statistics[0].weight == 1
    write(frame.with_columns(k=11), f"c.{suffix}")
    with pytest.raises(ProptoError, match=f"^c.{suffix}, {place}: k = 11"):
        reduced(f"*.{suffix}", BY_SHOP)
    write(frame.drop("n"), f"c.{suffix}")
    with pytest.raises(ProptoError, match=f"c.{suffix} has the column n"):
        reduced(f"*.{suffix}", BY_SHOP)


def test_a_keyword_column_beside_a_file(saved):
    result = reduced(saved("k\n1\n2\n"), request("k", "x", sums=(k * x,)), x=[10, 100], weights=[1, 2])
    assert result.statistics[0].sums[0] == 410


@pytest.mark.parametrize("path", ["absent.csv", "absent*.csv", ".", "orders.parquet", "orders.xlsx"])
def test_unreadable_files(saved, path):
    saved(CLEAN, "orders.parquet"), saved(CLEAN, "orders.xlsx")
    with pytest.raises(ProptoError):
        reduced(path, BY_SHOP)


def workbook(*sheets):
    with xlsxwriter.Workbook("orders.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for place, row in enumerate(rows):
                sheet.write_row(place, 1, row)
    return "orders.xlsx"


def test_workbooks(saved):
    day = datetime.date(2024, 1, 31)
    rows = [[], ["Orders"], [], ["Shop", "Day", "X", "Flag"], ["007", day, 1 / 3, True], [], [7, day, 1e-12, "no"]]
    asked = request("x", "flag", keys=("shop", "day"), sums=(x, flag))
    result = reduced(workbook([["Read me"]], [], rows), asked)
    assert labels_of(result) == [["007", "7"], [day, day]]
    np.testing.assert_allclose(result.statistics[0].sums, [[1 / 3, 1e-12], [1, 0]], rtol=1e-15)
    with pytest.raises(ProptoError, match="sheet Sheet1, row 8: x = 'soon'"):
        reduced(workbook([*rows, [1, day, "soon", 1]]), asked)
    with pytest.raises(ProptoError, match="several sheets"):
        reduced(workbook(rows, rows), asked)


def test_a_missing_extra_names_its_command(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(ProptoError, match=r'-m pip install "fastexcel>=[\d.]+" "pyarrow'):
        reduced(workbook([["k"], [1]]), request("k"))


def test_written_labels_are_never_formulas(tmp_path):
    frame = pl.DataFrame({"=shop": ["=1+1", "+a", "-b", "@c", " =d", "e-f"], "mean": [-1.5] * 6})
    write_table(frame, tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv").to_dict(as_series=False) == {
        "'=shop": ["'=1+1", "'+a", "'-b", "'@c", "' =d", "e-f"],
        "mean": [-1.5] * 6,
    }
    write_table(frame, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(frame)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(frame, file, **options):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(pl.DataFrame, "write_csv", full_disk)
    with pytest.raises(ProptoError, match="No space left"):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / "out.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]
