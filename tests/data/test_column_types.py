"""A column means the same on every back end. The right answers are counted in Python's exact numbers and dates."""

import datetime
import random
import time
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import propto as pp

RATES = "p[g] ~ Beta(1, 1); x ~ Bernoulli(p[g])"
ZONES = ["America/New_York", "Asia/Kolkata", "Pacific/Auckland", "UTC"]
ORIGIN = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
DAY = datetime.timedelta(days=1)


def neighbours(low, high, scale=None):
    def drawn(generator):
        first = generator.randrange(low, high)
        numbers = [first, first + 1, first + 2, generator.randrange(100)]
        return numbers if scale is None else [Decimal(f"{number}e-{scale}") for number in numbers]

    return drawn


def hundredths(generator):
    return [Decimal(number) / 100 for number in (35, *generator.sample(range(36, 5000), 3))]


def days(generator):
    return [datetime.date(1970, 1, 1) + DAY * each for each in generator.sample(range(-20_000, 30_000), 4)]


def times(generator):
    """The last is an hour that New York's clocks skipped."""
    first = ORIGIN + datetime.timedelta(microseconds=generator.randrange(-(10**15), 2 * 10**15))
    skipped = datetime.datetime(2024, 3, 10, 2, 30, tzinfo=datetime.UTC)
    return [first, first + datetime.timedelta(microseconds=1), first + datetime.timedelta(hours=5), skipped]


def midnights(generator):
    return [datetime.datetime.combine(day, datetime.time(), datetime.UTC) for day in days(generator)]


TYPES = {
    "int8": (pa.int8(), neighbours(-120, -10)),
    "int64": (pa.int64(), neighbours(10**17, 9 * 10**18)),
    "uint64": (pa.uint64(), neighbours(2**63, 2**64 - 3)),
    "float32": (pa.float32(), hundredths),
    "float64": (pa.float64(), hundredths),
    "money": (pa.decimal128(10, 2), hundredths),
    "padded decimal": (pa.decimal128(38, 18), hundredths),
    "decimal id": (pa.decimal128(38, 0), neighbours(10**17, 10**18, 0)),
    "128-bit id": (pa.decimal128(38, 0), neighbours(10**30, 10**37, 0)),
    "long fraction": (pa.decimal128(30, 20), neighbours(10**19, 10**21, 20)),
    "date": (pa.date32(), days),
    "time": (pa.timestamp("us"), times),
    "nanoseconds": (pa.timestamp("ns"), times),
    "zoned time": (pa.timestamp("us", "Asia/Kolkata"), times),
    "zoned midnight": (pa.timestamp("ms", "America/New_York"), midnights),
    "ISO date": (pa.string(), days),
    "ISO time": (pa.string(), times),
}
IN_SPARK = ["128-bit id", "date", "time", "zoned time"]


def array_of(values, dtype):
    convert = float if pa.types.is_floating(dtype) else str if dtype == pa.string() else lambda value: value
    return pa.array([None if value is None else convert(value) for value in values], dtype)


@pytest.fixture
def in_zone(monkeypatch):
    def move(zone):
        monkeypatch.setenv("TZ", zone)
        getattr(time, "tzset", lambda: None)()

    yield move
    monkeypatch.undo()
    getattr(time, "tzset", lambda: None)()


def tables_of(arrow, zone):
    session = duckdb.connect()
    session.execute(f"set timezone = '{zone}'")
    frame = pl.from_arrow(arrow)
    yield from (arrow, frame, frame.lazy(), arrow.to_pandas(types_mapper=pd.ArrowDtype), session.from_arrow(arrow))
    if arrow["g"].type != pa.float32():  # Python's floats have 64 bits
        yield arrow.to_pydict()


def sample(kind, seed):
    generator = random.Random(f"{kind} {seed}")
    dtype, drawn = TYPES[kind]
    distinct = drawn(generator)
    keys = [*distinct, *generator.choices(distinct, k=20), None]
    rows = [(key, generator.randrange(2)) for key in keys]
    return distinct, rows, pa.table({"g": array_of(keys, dtype), "x": [x for _, x in rows]}), generator


def mean_of(outcomes):
    return (1 + sum(outcomes)) / (2 + len(outcomes))


def spelt(value, generator):
    is_time = isinstance(value, datetime.datetime)
    return (
        value.astimezone(ZoneInfo(generator.choice(ZONES))).isoformat()
        if is_time
        else format(value, "f" if isinstance(value, Decimal) else "")
    )


def check_meaning(table, distinct, rows, generator):
    """Gives the groups' labels."""
    rows = [(key, x) for key, x in rows if key is not None]
    post = pp.fit(RATES, table)
    assert len(post["p"].labels) == len(set(distinct))
    for value in distinct:
        expected = mean_of([x for key, x in rows if key == value])
        assert post[f"p['{spelt(value, generator)}']"].mean() == pytest.approx(expected, abs=1e-14)
    chosen = distinct[1]
    label = spelt(chosen, generator)
    conditions = {f"g == '{label}'": lambda key: key == chosen}
    if isinstance(chosen, datetime.date):
        conditions[f"g < '{label}'"] = lambda key: key < chosen
        conditions[f"24 * (g - '{spelt(distinct[0], generator)}') == 5"] = lambda key: key - distinct[0] == DAY / 24 * 5
    elif len(label) < 8:
        conditions[f"g <= {label}"] = lambda key: key <= chosen
        conditions[f"g == {distinct[0]}"] = lambda key: key == distinct[0]
    elif chosen == int(chosen):
        conditions[f"g == {label}"] = lambda key: key == chosen
    for condition, holds in conditions.items():
        model = f"p ~ Beta(1, 1); x ~ Bernoulli(p) if {condition}"
        assert pp.fit(model, table)["p"].mean() == pytest.approx(mean_of([x for key, x in rows if holds(key)])), model
    return post["p"].labels


@pytest.mark.parametrize("kind", TYPES)
def test_every_back_end_gives_a_type_the_same_meaning(kind, in_zone, seed=0):
    distinct, rows, arrow, generator = sample(kind, seed)
    in_zone(zone := generator.choice(ZONES[:3]))
    labels = [check_meaning(table, distinct, rows, generator) for table in tables_of(arrow, zone)]
    assert all(each == labels[0] for each in labels)
    whole = pp.fit(RATES, arrow)["p"]
    for table in tables_of(arrow.slice(3), zone):
        parts = pp.fit(RATES, arrow.slice(0, 3)).update(table)["p"]
        assert (parts.labels, parts.mean().tolist()) == (whole.labels, whole.mean().tolist())


@pytest.mark.spark
@pytest.mark.parametrize("kind", IN_SPARK)
def test_spark_does_too(kind, spark, in_zone):
    distinct, rows, arrow, generator = sample(kind, 1)
    in_zone("Pacific/Auckland")
    schema = "g timestamp_ntz, x long" if kind == "time" else None
    table = spark.createDataFrame(arrow, schema).coalesce(1)
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        assert check_meaning(table, distinct, rows, generator) == pp.fit(RATES, arrow)["p"].labels
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_integers_of_128_bits_stay_apart():
    ids = [10**30 + 1, 10**30 + 2, 10**30 + 2]
    frame = pl.DataFrame({"g": pl.Series(ids, dtype=pl.Int128), "x": [1, 0, 0]})
    values = ", ".join(f"('{key}', {x})" for key, x in frame.rows())
    relation = duckdb.sql(f"select g::hugeint as g, x from (values {values}) t(g, x)")
    for table in frame, frame.lazy(), relation, {"g": ids, "x": [1, 0, 0]}:
        post = pp.fit(RATES, table)
        assert post["p"].mean() == pytest.approx([2 / 3, 1 / 4])
        assert post[f"p[{ids[0]}]"].mean() == post.predictive("x", g=ids[0]).mean() == pytest.approx(2 / 3)


@pytest.mark.parametrize("long", [10**17, 2**63, 10**30])
def test_long_ids_stay_apart_beside_other_numbers(long):
    post = pp.fit(RATES, g=[long + 1, long + 2, np.nan, 1], x=[1, 0, 0, 1]).update(g=[-1, 1], x=[1, 1])
    post = post.update(g=[long + 2], x=[0])
    assert post[f"p[{long + 1}]"].mean() == pytest.approx(2 / 3)
    assert sorted(post["p"].mean()) == pytest.approx([1 / 4, 2 / 3, 2 / 3, 3 / 4])
    with pytest.raises(pp.ProptoError):
        post.update(g=[float(long)], x=[1])


def test_a_long_decimal_is_found_however_it_is_spelt():
    post = pp.fit(RATES, g=[Decimal("6.72423554701304851740"), Decimal("0.00001")], x=[1, 0])
    assert post["p['6.72423554701304851740']"].mean() == pytest.approx(2 / 3)
    assert post.predictive("x", g=Decimal("0.00001")).mean() == pytest.approx(1 / 3)


def test_a_key_that_changes_its_width_keeps_its_groups():
    narrow, wide = ({"g": np.array([0.1, 0.5], dtype), "x": [1, 0]} for dtype in (np.float32, float))
    for first, second in (narrow, wide), (wide, narrow):
        assert pp.fit(RATES, first).update(second)["p"].mean() == pytest.approx([3 / 4, 1 / 4])
    assert len(pp.fit(RATES, wide).update(g=[0.100000002, 0.50000001], x=[1, 1])["p"].labels) == 4


def test_categories_and_uuids_mean_what_their_values_do():
    model, doses = "p ~ Beta(1, 1); x ~ Bernoulli(p) if g == {}", np.float32([0.1, 0.2, np.nan])
    for column in pd.Series(doses, dtype="category"), pa.chunked_array([pa.array(doses).dictionary_encode()]):
        assert pp.fit(model.format(0.1), g=column, x=[1, 0, 0])["p"].mean() == pytest.approx(2 / 3)
    label = "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"
    relation = duckdb.sql(f"select {label}::uuid as g, 1 as x")
    assert pp.fit(model.format(label), relation)["p"].mean() == pytest.approx(2 / 3)


def test_pandas_intervals_and_periods_are_labels():
    frame = pd.DataFrame({"g": pd.cut([1, 5, 7, 99], [0, 2, 9]), "x": [1, 0, 0, 1]})
    for table in frame, frame.dropna(), frame.astype({"g": object}):
        post = pp.fit(RATES, table)
        assert (post["p"].labels, post["p"].mean().tolist()) == (["(0, 2]", "(2, 9]"], [2 / 3, 1 / 4])
    assert post.predictive("x", g=pd.Interval(2, 9)).mean() == pytest.approx(1 / 4)
    frame["g"] = pd.PeriodIndex(["2024-02", "2024-01", "2024-01", None], freq="M")
    post = pp.fit(RATES, frame).update(g=[pd.Period("2024-02")], x=[1])
    assert (post["p"].labels, post["p"].mean().tolist()) == (["2024-01", "2024-02"], [1 / 4, 3 / 4])


def test_a_repeated_column_name_matters_only_if_it_is_used():
    arrow = pa.table([[1, 2], [3, 4], [1, 1]], names=["a", "a", "x"])
    frame = pd.DataFrame([[1, 3, 1], [2, 4, 1]], columns=arrow.column_names)
    for table in arrow, frame, duckdb.sql("select 1 as a, 2 as a, 1 as x from range(2)"):
        assert pp.fit("p ~ Beta(1, 1); x ~ Bernoulli(p)", table)["p"].mean() == 3 / 4
        with pytest.raises(pp.ProptoError):
            pp.fit("r ~ Gamma(1, 1); a ~ Poisson(r)", table)


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"shop": [None, None], "sold": [1, 0]}, {"shop"}),
        ({"shop": ["a", "b"], "sold": [np.nan, np.nan]}, {"sold"}),
        ({"shop": ["a", None], "sold": [None, 1]}, {"shop", "sold"}),
    ],
)
def test_rows_of_which_none_is_usable_are_refused(table, back_end, columns, named):
    model = "p[shop] ~ Beta(1, 1); sold ~ Bernoulli(p[shop])"
    data = table({"shop": pl.Series(columns["shop"], dtype=pl.String), "sold": columns["sold"]})
    for attempt in lambda: pp.fit(model, data), lambda: pp.fit(model, shop=["a"], sold=[1]).update(data):
        with pytest.raises(pp.ProptoError) as refusal:
            attempt()
        assert {name for name in columns if name in str(refusal.value)} == named


def test_no_rows_or_a_variable_with_none_are_no_fault():
    assert pp.fit("p ~ Beta(1, 3); x ~ Bernoulli(p)", x=[])["p"].mean() == 1 / 4
    assert pp.fit("p ~ Beta(1, 1); x ~ Bernoulli(p); y ~ Bernoulli(p)", x=[1, 1], y=[None, None])["p"].mean() == 3 / 4
