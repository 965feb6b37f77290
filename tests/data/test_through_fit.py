"""Whole fits from every kind of table, against formulas and direct integrals."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy import integrate, stats

import propto as pp

RNG = np.random.default_rng(11)
ROWS = 40
ARM = np.array(["b", "a", "c", "a"] * 10)
N = RNG.integers(1, 30, ROWS)
K = RNG.binomial(N, 0.3)
Z, NOISE = RNG.integers(-20, 20, (2, ROWS)) / 8
TIME, ALIVE, WEIGHT = RNG.exponential(2, ROWS), RNG.random(ROWS) < 0.3, RNG.random(ROWS) * 3
COLUMNS = {"arm": ARM, "n": N, "k": K, "z": Z, "y": 1e9 + 2 * Z + NOISE, "t": TIME, "alive": ALIVE, "w": WEIGHT}
COLUMNS = {name: column.tolist() for name, column in COLUMNS.items()}


def by_arm(values):
    return np.array([values[arm == ARM].sum() for arm in "abc"])


def regression():
    design = np.column_stack([np.ones(ROWS), Z])
    return np.linalg.solve(design.T @ design + np.eye(2) / 100, design.T @ (2 * Z + NOISE))[1]


def cauchy_centre():
    grid = np.linspace(-12, 12, 4001)
    density = stats.norm(0, 2).pdf(grid) * stats.cauchy.pdf((2 * Z + NOISE)[:, None], grid).prod(axis=0)
    return integrate.trapezoid(grid * density) / integrate.trapezoid(density)


# the model, its options, the mean of q
CASES = {
    "groups": ("q[arm] ~ Beta(1, 2); k ~ Binomial(n, q[arm])", {}, (1 + by_arm(K)) / (3 + by_arm(N))),
    "regression": ("a ~ Normal(1e9, 10); q ~ Normal(0, 10); y ~ Normal(a + q * z, 1)", {}, regression()),
    "spread": (
        "m ~ Flat(); q ~ Gamma(2, 1); y ~ Normal(m, precision=q)",
        {},
        (2 + (ROWS - 1) / 2) / (1 + ROWS * np.var(2 * Z + NOISE) / 2),
    ),
    "censoring": (
        "q ~ Gamma(2, 1); t ~ Censored(Exponential(q), right=alive)",
        {},
        (2 + sum(~ALIVE)) / (1 + sum(TIME)),
    ),
    "if": ("q ~ Gamma(2, 1); k ~ Poisson(q * n) if arm == 'a'", {}, (2 + by_arm(K)[0]) / (1 + by_arm(N)[0])),
    "weights": (
        "q[arm] ~ Gamma(2, 1); t ~ Exponential(q[arm])",
        {"weights": "w"},
        (2 + by_arm(WEIGHT)) / (1 + by_arm(WEIGHT * TIME)),
    ),
    "no sufficient statistics": ("q ~ Normal(0, 2); y ~ Cauchy(1e9 + q, 1)", {}, cauchy_centre()),
}


def assert_all_right(data):
    for name, (model, options, mean) in CASES.items():
        assert pp.fit(model, data, **options)["q"].mean() == pytest.approx(mean, rel=1e-7), name


def test_tables(table):
    assert_all_right(table(COLUMNS))


@pytest.mark.parametrize("pattern", ["all.csv", "part*.csv", "all.parquet", "part*.parquet"])
def test_files(saved, pattern):
    frame = pl.DataFrame(COLUMNS)
    for name, rows in {"all": frame, "part1": frame[:7], "part2": frame[7:]}.items():
        rows.write_csv(f"{name}.csv"), rows.write_parquet(f"{name}.parquet")
    assert_all_right(pattern)


def test_a_table_updates_a_fit_of_a_scalar(table):
    post = pp.fit(CASES["groups"][0], arm="d", k=1, n=2).update(table(COLUMNS))
    assert post["q"].mean() == pytest.approx([*CASES["groups"][2], 2 / 5])
    post = pp.fit("q ~ Gamma(2, 1); k ~ Poisson(q * days)", k=[1], days=[2]).update(table(COLUMNS), days=3)
    assert post["q"].mean() == pytest.approx((3 + K.sum()) / (3 + 3 * ROWS))


@pytest.mark.parametrize(("bad", "message"), [(31, "k = 31, but"), (2.5, "k = 2.5, but"), (np.inf, "k = inf, but")])
def test_bad_values_are_refused_alike(table, bad, message):
    with pytest.raises(pp.ProptoError, match=message):
        pp.fit(CASES["groups"][0], table({"arm": ["a", "b"], "n": [5, 5], "k": [1.0, float(bad)]}))


@pytest.mark.parametrize(
    ("model", "x"),
    [
        ("q ~ Normal(0, 10); x ~ Normal(q, 2)", Z),
        ("m ~ Normal(0, 10); q ~ HalfNormal(3); x ~ Normal(m, q)", Z),
        ("q ~ Gamma(2, 1); x ~ Poisson(q)", K),
        ("q ~ Gamma(2, 1); x ~ Exponential(q)", TIME),
        ("q ~ Beta(2, 1); x ~ Bernoulli(q)", ALIVE * 1),
    ],
)
def test_a_summary_equals_its_rows(model, x):
    summary, rows = pp.fit(model, x=pp.Summary(n=len(x), mean=x.mean(), sd=x.std(ddof=1))), pp.fit(model, x=x)
    assert summary["q"].interval() == pytest.approx(rows["q"].interval(), rel=1e-9)
    assert "Poisson" in model or summary.log_evidence == pytest.approx(rows.log_evidence, rel=1e-9)


@pytest.mark.parametrize("family", ["Poisson", "Bernoulli"])
def test_counts_have_a_whole_total(family):
    with pytest.raises(pp.ProptoError, match=r"total of 0\.99"):
        pp.fit(f"q ~ Beta(1, 1); x ~ {family}(q)", x=pp.Summary(n=3, mean=0.33))


@pytest.mark.parametrize(("cell", "error"), [("C5", "#DIV/0!"), ("B5", "#REF!"), ("C5", "#N/A"), ("D5", "#VALUE!")])
def test_error_cells(tmp_path, cell, error):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([["g", "x", "unused"], ["a", 1, 1], ["a", 0, 1], ["a", 0, 1]]):
            sheet.write_row(place + 2, 1, row)
        sheet.write_formula(cell, "=1/0", value=error)
    model = "q[g] ~ Beta(1, 1); x ~ Bernoulli(q[g])"
    if error in ("#N/A", "#VALUE!"):
        assert pp.fit(model, tmp_path / "book.xlsx")["q"].mean() == pytest.approx([2 / 4 if cell == "C5" else 2 / 5])
    else:
        with pytest.raises(pp.ProptoError, match=f"row 5: . = '{error}'"):
            pp.fit(model, tmp_path / "book.xlsx")
