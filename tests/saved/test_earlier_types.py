"""Files that release 0.1.0 wrote, with keys of several types, take in more of the same rows."""

import datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from saved.examples import FOLDER

import propto as pp

MODEL = "p[day, price, dose, shop] ~ Beta(1, 1); x ~ Bernoulli(p[day, price, dose, shop]) if day != '2024-01-03'"
DAYS = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
ROWS = pa.table(
    {
        "day": DAYS,
        "price": pa.array(map(Decimal, ["0.35", "1.10", "2"]), pa.decimal128(10, 2)),
        "dose": pa.array([0.1, 0.5, 0.7], pa.float32()),
        "shop": ["é", "b", "b"],
        "x": [1, 0, 1],
    }
)
RATES = "p[g] ~ Beta(1, 1); x ~ Bernoulli(p[g])"
IDS = pa.table({"g": pa.array([Decimal(10**17 + n) for n in (1, 2)], pa.decimal128(38, 0)), "x": [1, 0]})


@pytest.mark.parametrize("table", [ROWS, pl.from_arrow(ROWS), pl.from_arrow(ROWS).lazy()])
def test_labels_and_answers_carry_on(table):
    """The file is of `MODEL` and `ROWS`. Its first price is not the float that is nearest to 0.35."""
    saved = pp.load(FOLDER / "keys.propto")
    assert saved["p"].mean() == pytest.approx([2 / 3, 1 / 3, 1 / 2])
    assert saved["p['2024-01-01', 0.35, 0.1, 'é']"].mean() == pytest.approx(2 / 3)
    assert pp.bayes_factor(saved, pp.fit(MODEL, table)) == pytest.approx(1)
    later = saved.update(table)
    assert later["p"].labels == saved["p"].labels
    assert later["p"].mean() == pytest.approx([3 / 4, 1 / 4, 1 / 2])


def test_ids_that_were_merged_open_but_take_no_more():
    """The file is of `RATES` and `IDS`."""
    saved = pp.load(FOLDER / "merged_ids.propto")
    assert saved["p"].labels == [1e17]
    with pytest.raises(pp.ProptoError):
        saved.update(IDS)
