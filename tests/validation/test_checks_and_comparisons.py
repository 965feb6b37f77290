"""Residuals, the pictures of a check, comparisons of models, and what ArviZ and the command line get."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import optimize, special, stats

import propto as pp
from propto.api.checking.pictures import check_charts
from propto.cli import main

LINE = "a ~ Normal(0, 5); b ~ Normal(0, 5); s ~ HalfNormal(2); y ~ Normal(a + b * x, s)"
CURVE = "c ~ Normal(0, 5); " + LINE.replace("b * x", "b * x + c * x^2")
COUNTS = "a ~ Normal(0, 2); b ~ Normal(0, 2); y ~ Poisson(exp(a + b * x))"
SLOPES = "a ~ Normal(0, 2); b ~ Normal(0, 2)"


def simulated(kind, count=400):
    random = np.random.default_rng(3)
    x, group = random.uniform(-2, 2, count), np.arange(count) // 2
    time = random.exponential(np.exp(x / 2))
    return {
        "line": (LINE, {"x": x, "y": random.normal(1 + x)}),
        "bent": (LINE, {"x": x, "y": random.normal(1 + 2 * x + x**2 / 2)}),
        "counts": (COUNTS, {"x": x, "y": random.poisson(np.exp(1 + x / 2))}),
        "spread counts": (COUNTS, {"x": x, "y": random.poisson(np.exp(1 + x / 2) * random.gamma(2, 0.5, count))}),
        "flags": (f"{SLOPES}; y ~ Bernoulli(logit=a + b * x)", {"x": x, "y": random.random(count) < special.expit(x)}),
        "censored": (
            f"{SLOPES}; y ~ Censored(Exponential(exp(a + b * x)), right=late)",
            {"x": x, "y": np.minimum(time, 1.5), "late": time > 1.5},
        ),
        "rounded": (
            f"{SLOPES}; y ~ Censored(Exponential(exp(a + b * x)), until=y + 1)",
            {"x": x, "y": np.floor(time)},
        ),
        "pairs": (
            "t ~ HalfNormal(3); u[g] ~ Normal(0, t); y ~ Normal(u[g], 1)",
            {"g": group, "y": random.normal(2 * random.normal(size=count)[group])},
        ),
    }[kind]


def charts(kind):
    model, data = simulated(kind)
    return check_charts(pp.fit(model, data), data)[0]


def mark(chart, label):
    return next(each for each in chart.marks if each.label == label)


def share_outside(chart, values):
    upper, lower = np.split(mark(chart, "95% by chance").y, 2)
    return np.mean((values > upper) | (values < lower[::-1]))


@pytest.mark.parametrize("kind", ["line", "counts", "flags", "censored", "rounded", "pairs"])
def test_residuals_are_uniform_on_data_from_the_model(kind):
    model, data = simulated(kind)
    pit = pp.fit(model, data).loo(data).table["pit"].to_numpy()
    assert stats.kstest(pit, "uniform").pvalue > 0.01
    assert special.ndtri(pit).std() == pytest.approx(1, abs=0.1)
    _, trend, scores = charts(kind)
    assert share_outside(trend, mark(trend, "local mean").y) < 0.25
    assert share_outside(scores, mark(scores, "").y) < 0.25


def test_overdispersion_shows_in_the_counts_and_the_normal_scores():
    counts, _, scores = charts("spread counts")
    assert mark(counts, "data").y[0] > 1.2 * mark(counts, "95% of replicates").y[0]
    assert share_outside(scores, mark(scores, "").y) > 0.6


def test_a_missed_curve_shows_in_the_local_mean():
    trend = charts("bent")[1]
    mean = mark(trend, "local mean").y
    assert share_outside(trend, mean) > 0.6
    assert min(mean[0], mean[-1]) > 0.4 and mean[len(mean) // 2] < -0.3


def test_flags_get_a_calibration_curve_and_censored_rows_a_survival_curve():
    line = mark(charts("flags")[0], "data")
    assert line.y == pytest.approx(line.x, abs=0.1)
    data = simulated("censored")[1]
    assert mark(charts("censored")[0], "Kaplan-Meier").y[-1] == pytest.approx(data["late"].mean())


def test_the_pictures_are_drawn_and_join_a_report(tmp_path):
    model, data = simulated("line", 30)
    post = pp.fit(model, data)
    assert len(post.plot(Figure(), kind="check", data=data).axes) == 3
    assert len(post.loo(data).plot(Figure()).axes) == 2
    post.report(tmp_path / "plain.html")
    post.report(tmp_path / "checked.html", data=data)
    plain, checked = ((tmp_path / name).read_text("utf-8").count("<svg") for name in ("plain.html", "checked.html"))
    assert checked == plain + 1
    with pytest.raises(pp.DataError):
        post.report(tmp_path / "other.html", data=data | {"y": -data["y"]})


def test_models_are_ranked_and_stacked():
    data = simulated("bent", 40)[1]
    fits = {"line": pp.fit(LINE, data), "curve": pp.fit(CURVE, data)}
    line, curve = (each.loo(data).table["elpd"].to_numpy() for each in fits.values())
    frame = pp.compare(fits, data)
    share = optimize.minimize_scalar(
        lambda w: -np.log(w * np.exp(curve) + (1 - w) * np.exp(line)).sum(), bounds=(0, 1)
    ).x
    assert isinstance(frame, pl.DataFrame)
    assert frame.columns == ["name", "elpd", "difference", "se", "weight"]
    assert frame["name"].to_list() == ["curve", "line"]
    assert frame.row(0)[1:] == pytest.approx((curve.sum(), 0, 0, share), abs=1e-4)
    expected = line.sum(), (line - curve).sum(), (line - curve).std(ddof=1) * 40**0.5, 1 - share
    assert frame.row(1)[1:] == pytest.approx(expected, abs=1e-4)
    assert frame.notes[0] in repr(frame)


@pytest.mark.parametrize(
    "other",
    [
        "m ~ Normal(0, 5); log(y) ~ Normal(m, 1)",
        "r ~ Gamma(1, 1); y ~ Poisson(r)",
        "m ~ Normal(0, 5); y ~ Normal(m * x, 1)",
    ],
)
def test_fits_of_other_rows_or_on_other_scales_are_not_compared(other):
    data = {"y": [1, 2, 2, 5], "x": [1, None, 2, 3]}
    with pytest.raises(pp.ProptoError):
        pp.compare({"one": pp.fit("m ~ Normal(0, 5); y ~ Normal(m, 1)", data), "two": pp.fit(other, data)}, data)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_gets_the_rows_and_finds_the_same_total():
    import arviz

    model, data = simulated("counts", 60)
    post = pp.fit(model, data)
    trace = post.to_arviz(data=data)
    rates = np.exp(trace.posterior["a"].values[..., None] + trace.posterior["b"].values[..., None] * data["x"])
    assert trace.log_likelihood["y"].values == pytest.approx(stats.poisson.logpmf(data["y"], rates))
    assert trace.observed_data["y"].values.tolist() == data["y"].tolist()
    assert trace.posterior_predictive["y"].values.mean(axis=(0, 1)) == pytest.approx(rates.mean(axis=(0, 1)), rel=0.1)
    assert arviz.loo(trace, pointwise=True).loo_i.values.sum() == pytest.approx(post.loo(data).elpd, abs=0.2)


def test_arviz_gets_the_likelihood_of_vector_rows():
    rows = np.random.default_rng(0).normal(size=(6, 2))
    post = pp.fit(
        "S ~ InverseWishart(4, [[1, 0], [0, 1]]); m ~ MvNormal([0, 0], cov=S); x ~ MvNormal(m, cov=S)", x=rows
    )
    trace = post.to_arviz(8, x=rows)
    law = stats.multivariate_normal(trace.posterior["m"].values[1, 1], trace.posterior["S"].values[1, 1])
    assert trace.log_likelihood["x"].values[1, 1] == pytest.approx(law.logpdf(rows))


def test_the_command_scores_one_model_and_compares_several(tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments)])
        assert result.exit_code == 0, result.output
        return result.output

    flags = "p ~ Beta(1, 1); x ~ Bernoulli(p)"
    assert json.loads(run("loo", flags, "--set", "x=1,1,0", "--json"))["elpd"] == pytest.approx(np.log(1 / 16))
    by_group = json.loads(run("loo", flags, "--set", "x=1,1,0", "--set", "g=a,a,b", "--by", "g", "--json"))
    assert [each["elpd"] for each in by_group["table"]] == pytest.approx(np.log([1 / 6, 1 / 4]))
    pl.DataFrame(simulated("bent", 40)[1]).write_csv(path := tmp_path / "rows.csv")
    assert [each["name"] for each in json.loads(run("loo", LINE, CURVE, path, "--json"))] == ["model 2", "model 1"]
    run("loo", LINE, path, "--output", tmp_path / "each.csv")
    assert pl.read_csv(tmp_path / "each.csv").height == 40
    run("fit", LINE, path, "--plot", tmp_path / "check.svg", "--kind", "check")
    assert CliRunner().invoke(main, ["loo", LINE, str(path), "--output", str(path)]).exit_code == 1
