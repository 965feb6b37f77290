"""Each left-out row against mathematics, or against a fit that never saw it."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import propto as pp
from propto.validation.survival import survival_curve

TOLERANCES = {"closed form": 1e-8, "quadrature": 1e-4, "sampling": 0.05}
RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=17)
Y = 1 + 2 * X + RANDOM.normal(size=17)
FAR = Y + 40 * (np.arange(17) == 3)
GROUP = np.minimum(np.arange(17) // 4, 4)  # the last has one row
COUNTS = RANDOM.poisson(np.exp(GROUP / 2))
SPREAD = "m ~ Normal(0, 5); s ~ HalfNormal(3)"
NIG = "v ~ InverseGamma(2, 2); m ~ Normal(0, var=10 * v); y ~ Normal(m, var=v)"
WISHART = "S ~ InverseWishart(4, [[1, 0], [0, 1]]); m ~ MvNormal([0, 0], cov=S / 0.1); [x, y] ~ MvNormal(m, cov=S)"


def student_given(others):
    n, mean = len(others), others.mean()
    shape, rate = 2 + n / 2, 2 + (((others - mean) ** 2).sum() + 0.1 * n / (0.1 + n) * mean**2) / 2
    return stats.t(2 * shape, n * mean / (0.1 + n), np.sqrt(rate / shape * (1 + 1 / (0.1 + n))))


def test_normal_rows_with_a_far_outlier_are_students_t():
    loo = pp.fit(NIG, y=FAR).loo(y=FAR)
    laws = [student_given(np.delete(FAR, row)) for row in range(17)]
    elpd = np.array([law.logpdf(y) for law, y in zip(laws, FAR, strict=True)])
    assert loo.table["row"].to_list() == list(range(1, 18))
    assert loo.table["elpd"].to_numpy() == pytest.approx(elpd, abs=1e-8)
    assert loo.table["pit"].to_list() == pytest.approx([a.cdf(y) for a, y in zip(laws, FAR, strict=True)], abs=1e-7)
    assert (loo.elpd, loo.se) == pytest.approx((elpd.sum(), elpd.std(ddof=1) * 17**0.5), abs=1e-7)
    assert loo.error < 1e-8
    assert loo.routes["row taken out of its Normal mean"] >= 16


def test_a_regression_under_improper_priors_gives_studentised_residuals():
    table = (
        pp.fit("a ~ Flat(); b ~ Flat(); v ~ Jeffreys(); y ~ Normal(a + b * x, var=v)", x=X, y=FAR).loo(x=X, y=FAR).table
    )
    design = np.column_stack([np.ones(17), X])
    for row in range(17):
        others = np.delete(design, row, axis=0)
        slopes, (squares,), *_ = np.linalg.lstsq(others, np.delete(FAR, row))
        leverage = design[row] @ np.linalg.solve(others.T @ others, design[row])
        law = stats.t(14, design[row] @ slopes, np.sqrt(squares / 14 * (1 + leverage)))
        assert table["elpd"][row] == pytest.approx(law.logpdf(FAR[row]), abs=1e-8)


def test_the_largest_value_under_a_uniform_is_predicted_from_the_next():
    y = np.abs(Y)
    table = pp.fit("t ~ Pareto(shape=1, scale=0.1); y ~ Uniform(0, t)", y=y).loo(y=y).table
    ends = np.array([np.delete(y, row).max() for row in range(17)])
    assert table["elpd"].to_numpy() == pytest.approx(np.log(17 / 18 * ends**17 / np.maximum(y, ends) ** 18), abs=1e-8)
    assert table["pit"][int(y.argmax())] == pytest.approx(1 - (ends.min() / y.max()) ** 17 / 18, abs=1e-4)


def test_the_only_success_is_predicted_with_the_spike_that_it_rules_out():
    x = [0, 0, 0, 1, 0]
    table = pp.fit("p ~ Mixture([0.5, 0.5], [Point(0), Beta(1, 1)]); x ~ Bernoulli(p)", x=x).loo(x=x).table
    assert np.exp(table["elpd"].to_numpy()) == pytest.approx([2 / 3, 2 / 3, 2 / 3, 1 / 36, 2 / 3], rel=1e-8)


def test_counts_in_groups_are_beta_binomial_and_their_pit_lies_in_its_step():
    k = np.minimum(COUNTS, 9)
    table = pp.fit("p[g] ~ Beta(0.5, 0.5); k ~ Binomial(9, p[g])", k=k, g=GROUP).loo(k=k, g=GROUP).table
    law = stats.betabinom(9, 0.5 + np.bincount(GROUP, k)[GROUP] - k, 0.5 + np.bincount(GROUP, 9 - k)[GROUP] - (9 - k))
    assert table["elpd"].to_numpy() == pytest.approx(law.logpmf(k), abs=1e-8)
    assert ((law.cdf(k - 1) - 1e-8 < table["pit"].to_numpy()) & (table["pit"].to_numpy() < law.cdf(k) + 1e-8)).all()


def test_a_weight_is_that_many_rows_left_out_one_at_a_time():
    model, k, weights = "r ~ Gamma(2, 1); k ~ Poisson(r)", np.array([0, 1, 4, 9, 2]), np.array([5, 3, 0, 1, 0.4])
    loo = pp.fit(model, k=k, weights=weights).loo(k=k, weights=weights)
    removed = np.minimum(weights, 1)
    rate = 1 + weights.sum() - removed
    elpd = stats.nbinom.logpmf(k, 2 + weights @ k - removed * k, rate / (rate + 1))
    assert loo.table["row"].to_list() == [1, 2, 4, 5]
    assert loo.table["elpd"].to_numpy() == pytest.approx(elpd[weights > 0], abs=1e-8)
    assert loo.elpd == pytest.approx(weights @ elpd, abs=1e-7)
    table, rows = {"k": k[:4], "n": weights[:4]}, np.repeat(k[:4], [5, 3, 0, 1])
    weighted, repeated = pp.fit(model, table, weights="n").loo(table), pp.fit(model, k=rows).loo(k=rows)
    assert (weighted.elpd, weighted.se) == pytest.approx((repeated.elpd, repeated.se), abs=1e-7)


CASES = {
    "a regression": (f"{SPREAD}; b ~ Normal(0, 5); y ~ Normal(m + b * x, s)", {"x": X, "y": FAR}),
    "heavy tails": (f"{SPREAD}; y ~ StudentT(4, m, s)", {"y": FAR}),
    "a kink": ("m ~ Normal(0, 5); y ~ Laplace(m, 1)", {"y": FAR}),
    "angles": ("m ~ Normal(0, 1); c ~ Point(2); y ~ VonMises(m, c)", {"y": X}),
    "kinks in groups": (
        "u[g] ~ Truncated(Normal(1, 1), lower=0); y ~ Laplace(u[g] * x, 1)",
        {"g": GROUP, "x": X, "y": Y},
    ),
    "positive rows": (f"{SPREAD}; y ~ LogNormal(m, s)", {"y": np.exp(Y)}),
    "an expression": (f"{SPREAD}; log(y) ~ Normal(m, s)", {"y": np.exp(Y)}),
    "censored": (f"{SPREAD}; y ~ Censored(Normal(m, s), right=x > 0.5, left=x < -0.6)", {"x": X, "y": Y}),
    "pooled means": (f"{SPREAD}; u[g] ~ Normal(m, s); y ~ Normal(u[g], 1)", {"g": GROUP, "y": FAR}),
    "pooled counts": ("s ~ HalfNormal(2); u[g] ~ Normal(0, s); k ~ Poisson(exp(u[g]))", {"g": GROUP, "k": COUNTS}),
    "two for each group": (
        "v[g] ~ InverseGamma(2, 2); m[g] ~ Normal(0, var=10 * v[g]); y ~ Normal(m[g], var=v[g])",
        {"g": GROUP, "y": Y},
    ),
    "crossed": (
        "s ~ HalfNormal(3); a[g] ~ Normal(0, 1); b[h] ~ Normal(0, 2); y ~ Normal(a[g] + b[h], s)",
        {"g": GROUP, "h": np.arange(17) % 3, "y": Y},
    ),
    "two variables": (f"{SPREAD}; y ~ Normal(m, s); x ~ Normal(m, 1)", {"x": X, "y": Y}),
    "two with one effect": (
        "u[g] ~ Normal(0, 2); y ~ Normal(u[g], 2); k ~ Poisson(exp(u[g]))",
        {"g": GROUP, "y": Y, "k": COUNTS},
    ),
    "a condition": (
        f"{SPREAD}; y ~ Normal(m, s) if g < 2; x ~ Normal(0, s) if g >= 2",
        {"x": X, "y": Y, "g": GROUP},
    ),
    "an unknown total": ("N ~ Poisson(8); k ~ Binomial(N, 0.5)", {"k": COUNTS}),
    "labels": (
        "p ~ Dirichlet(1, labels=['a', 'b', 'c', 'd', 'e']); c ~ Categorical(p)",
        {"c": np.array([*"abcde"])[GROUP]},
    ),
    "vectors": (WISHART, {"x": X, "y": FAR}),
    "sampled": (
        "b ~ Normal(0, 2, size=4); k ~ Poisson(exp([1, x, x^2, g] @ b))",
        {"x": X, "g": GROUP, "k": COUNTS + 30 * (np.arange(17) == 3)},
    ),
}


def without(model, data, rows):
    return pp.fit(model, {name: values[~rows] for name, values in data.items()})


@pytest.mark.parametrize("case", CASES)
def test_a_row_agrees_with_a_fit_without_it(case):
    model, data = CASES[case]
    post = pp.fit(model, data)
    loo = post.loo(data)
    assert loo.error <= TOLERANCES[post.method]
    for row in (0, 3, 16):
        expected = post.log_evidence - without(model, data, np.arange(17) == row).log_evidence
        assert loo.table["elpd"][row] == pytest.approx(expected, abs=TOLERANCES[post.method])


@pytest.mark.parametrize("case", ["pooled means", "pooled counts", "two with one effect", "crossed", "sampled"])
def test_a_group_agrees_with_a_fit_without_it(case):
    model, data = CASES[case]
    post = pp.fit(model, data)
    table = post.loo(data, by="g").table
    assert table["g"].to_list() == [0, 1, 2, 3, 4]
    assert "pit" not in table.columns
    for group in (0, 4):
        expected = post.log_evidence - without(model, data, group == GROUP).log_evidence
        assert table["elpd"][group] == pytest.approx(expected, abs=TOLERANCES[post.method])


def test_a_row_that_holds_back_a_heavy_tail_is_not_read_off_the_grid():
    model = "a ~ Normal(0, 1); b ~ StudentT(7, 0, 0.7); u[g] ~ Normal(a, 0.342); y ~ Bernoulli(Phi(b * x + u[g]))"
    data = {"x": np.array([-1.145, -1.484, 0.424, 0.97]), "y": np.array([0, 1, 1, 0]), "g": np.arange(4)}
    a, b = np.meshgrid(np.linspace(-8, 8, 81), np.linspace(-30, 30, 601))
    chances = stats.norm.cdf((a[..., None] + b[..., None] * data["x"]) * (2 * data["y"] - 1) / np.hypot(1, 0.342))
    whole = (stats.norm.pdf(a) * stats.t.pdf(b, 7, 0, 0.7))[..., None]
    rest = [(whole * np.delete(chances, row, -1).prod(-1, keepdims=True)).sum() for row in range(4)]
    expected = np.log((whole * chances.prod(-1, keepdims=True)).sum() / np.array(rest))
    assert pp.fit(model, data).loo(data).table["elpd"].to_numpy() == pytest.approx(expected, abs=1e-4)


def test_a_random_walk_agrees_with_the_inverse_of_its_covariance():
    data = {"t": np.arange(17), "y": FAR}
    table = pp.fit("w[t] ~ RandomWalk(0.5); a ~ Normal(0, 3); y ~ Normal(a + w[t], 1)", data).loo(data).table
    precision = np.linalg.inv(9 + np.minimum.outer(data["t"], data["t"]) / 4 + np.eye(17))
    residuals = stats.norm(0, precision.diagonal() ** -0.5), precision @ FAR / precision.diagonal()
    assert table["elpd"].to_numpy() == pytest.approx(residuals[0].logpdf(residuals[1]), abs=1e-8)
    assert table["pit"].to_numpy() == pytest.approx(residuals[0].cdf(residuals[1]), abs=1e-8)


POOLED = "b ~ Normal(0, 2, size=3); s ~ HalfNormal(1); t ~ HalfNormal(1)"
MULTILEVEL = {
    "row taken out of its Normal mean": f"{POOLED}; r ~ Uniform(-1, 1); sigma ~ HalfNormal(2); "
    "[u[g], v[g]] ~ MvNormal([b[0], b[1]], sd=[s, t], corr=r); k ~ Normal(u[g] + v[g] * x, sigma)",
    "own effect integrated out": f"{POOLED}; u[g] ~ Normal(0, s); k ~ Poisson(exp([1, x, x^2] @ b + u[g]))",
    "reweighted draws": f"{POOLED}; w[g] ~ RandomWalk(s); k ~ Poisson(exp(b[0] + b[1] * x + w[g]))",
}


@pytest.mark.parametrize("route", MULTILEVEL)
def test_the_rows_of_a_multilevel_fit_agree_with_fits_without_them(route):
    random, group = np.random.default_rng(4), np.minimum(np.arange(61) // 3, 20)
    data = {"g": group, "x": random.normal(size=61), "k": random.poisson(np.exp(1 + random.normal(0, 0.7, 21)[group]))}
    post = pp.fit(MULTILEVEL[route], data)
    loo = post.loo(data)
    assert loo.error <= 0.05
    assert route in loo.routes
    for row in (loo.table["elpd"].arg_min(), 60):
        rest = pp.fit(MULTILEVEL[route], data, weights=np.arange(61) != row)
        assert loo.table["elpd"][row] == pytest.approx(post.log_evidence - rest.log_evidence, abs=0.05)


def test_a_group_that_is_left_out_keeps_its_covariate():
    model, data = (
        "b ~ Normal(0, 2); u[g] ~ Normal(b * z, 1); y ~ Normal(u[g], 1)",
        {"g": GROUP, "z": GROUP**2, "y": FAR},
    )
    covariance = 4 * np.outer(GROUP**2, GROUP**2) + (GROUP[:, None] == GROUP) + np.eye(17)
    whole = stats.multivariate_normal(cov=covariance).logpdf(FAR)
    rest = [
        stats.multivariate_normal(cov=covariance[g != GROUP][:, g != GROUP]).logpdf(FAR[g != GROUP]) for g in range(5)
    ]
    assert pp.fit(model, data).loo(data, by="g").table["elpd"].to_numpy() == pytest.approx(
        whole - np.array(rest), abs=1e-8
    )


@pytest.mark.parametrize(
    ("others", "sd"), [("0", 1000), ("b[0]", 1000), ("[1, x, x^2] @ b", 300), ("[1, x, x^2] @ b", 1e4)]
)
def test_a_flag_that_alone_bounds_a_vague_coefficient_is_a_toss_up(others, sd):
    data = {"x": X, "y": Y > 1, "own": np.arange(17) == Y.argmax()}
    model = f"b ~ Normal(0, 2, size=3); c ~ Normal(0, {sd}); y ~ Bernoulli(logit={others} + c * own)"
    assert pp.fit(model, data).loo(data).table["elpd"][int(Y.argmax())] == pytest.approx(np.log(0.5), abs=0.05)


def test_variables_of_different_lengths_have_rows_of_their_own():
    data = {"x": [0, 3], "y": [1, 1, 0]}
    table = pp.fit("r ~ Gamma(2, 1); x ~ Poisson(r); y ~ Poisson(r)", data).loo(data).table
    k = np.array([0, 3, 1, 1, 0])
    assert table.select("variable", "row").rows() == [("x", 1), ("x", 2), ("y", 1), ("y", 2), ("y", 3)]
    assert table["elpd"].to_numpy() == pytest.approx(stats.nbinom.logpmf(k, 7 - k, 5 / 6), abs=1e-8)


def test_many_conjugate_rows_need_no_refit():
    y = RANDOM.normal(1e3, 2, 50_000)
    loo = pp.fit(NIG, y=y).loo(y=y)
    assert loo.routes == {"row taken out of its Normal mean": 50_000}
    assert loo.table["elpd"][7] == pytest.approx(student_given(np.delete(y, 7)).logpdf(y[7]), abs=1e-8)


def test_the_rows_may_come_in_any_order_from_any_kind_of_table(tmp_path):
    import duckdb

    frame = pl.DataFrame({"y": [None, *FAR[1:]], "g": [f"g{each}" for each in GROUP]})
    frame.write_csv(path := tmp_path / "rows.csv")
    model = "u[g] ~ Normal(0, 5); y ~ Normal(u[g], sigma)"
    post = pp.fit(model, frame[:9], sigma=2).update(frame[9:])
    loo = post.loo(path)
    assert loo.table["row"].to_list() == list(range(2, 18))
    assert "rows.csv, line 5 " in repr(loo)
    for table in (frame.reverse(), frame.lazy(), frame.to_pandas(), duckdb.sql("select * from frame")):
        assert post.loo(table).elpd == pytest.approx(loo.elpd, abs=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        {"y": Y + 1},
        {"y": Y[1:], "x": X[1:], "g": GROUP[1:]},
        {"x": X[::-1]},
        {"g": GROUP[::-1]},
        {"g": GROUP + 1},
        {"sigma": 3},
        {"weights": 2},
        {"by": "school"},
    ],
)
def test_other_data_are_refused(change):
    data = {"x": X, "y": Y, "g": GROUP, "sigma": 2}
    post = pp.fit("b[g] ~ Normal(0, 5); y ~ Logistic(b[g] * x, sigma)", data)
    with pytest.raises(pp.DataError):
        post.loo(data, **change)


def test_a_summary_a_discounted_fit_and_no_data_are_refused():
    post = pp.fit(NIG, y=Y)
    calls = [
        post.loo,
        lambda: post.loo(y=pp.Summary(n=17, mean=1, sd=2)),
        lambda: post.update(y=Y, discount=0).loo(y=Y),
    ]
    for call in calls:
        with pytest.raises(pp.ProptoError):
            call()


def test_a_row_without_which_the_posterior_is_improper_is_refused():
    with pytest.raises(pp.ImproperError):
        pp.fit("u[g] ~ Flat(); y ~ Normal(u[g], 1)", y=Y, g=GROUP).loo(y=Y, g=GROUP)


def test_survival_curves_agree_with_scipy_and_with_a_sum_by_hand():
    times, censored = np.ceil(3 * np.abs(Y)), X > 0.3
    expected = stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf
    at, beyond = survival_curve(times, np.where(censored, np.inf, times))
    assert beyond == pytest.approx(expected.evaluate(at))
    # Exact at 1, 2 and 3, and one row at or below 2: the masses a, a, b maximise a * a * b * 2a.
    assert survival_curve(np.array([1, 2, 3, -np.inf]), np.array([1, 2, 3, 2.0]))[1] == pytest.approx([5 / 8, 1 / 4, 0])
