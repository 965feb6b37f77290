"""The forest plot of a meta-analysis, against direct computation."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, special, stats

import propto as pp
from propto.api.pictures import charts_of
from propto.cli import main
from propto.views.figures.chart import REFERENCE

Y, SE = np.array([0.4, -0.3, -0.9, -1.6]), np.array([0.3, 0.2, 0.25, 0.5])  # in the order of the picture
DATA = {"study": list("abcd"), "y": Y, "se": SE}
TOP = "mu ~ Flat(); tau = 0.5; "
CENTRED = TOP + "theta[study] ~ Normal(mu, tau); y ~ Normal(theta[study], se)"
NON_CENTRED = TOP + "z[study] ~ Normal(0, 1); theta = mu + tau * z[study]; y ~ Normal(theta, se)"
Z = stats.norm.ppf(0.975)


def forest(post, **options):
    ((chart,),) = charts_of(post, kind="forest", **options)
    return chart


def intervals(chart, label):
    (mark,) = [each for each in chart.marks if each.label == label]
    return mark.x.reshape(-1, 3)[:, :2]


def nulls(chart):
    return [each.x[0] for each in chart.marks if each.style == REFERENCE]


@pytest.mark.parametrize(
    ("model", "options", "scale"),
    [
        (CENTRED, {}, lambda x: x),
        (CENTRED, {"scale": "exp"}, np.exp),
        (CENTRED, {"of": "100 * (1 - exp(theta))"}, lambda x: (100 * (1 - np.exp(x)))[::-1, ::-1]),
        (NON_CENTRED, {"of": "exp(theta)"}, np.exp),
        (NON_CENTRED, {"scale": "exp"}, np.exp),
    ],
)
def test_every_row_of_a_normal_meta_analysis(model, options, scale):
    chart = forest(pp.fit(model, DATA), **options)
    weight, pull, sides = 1 / (SE**2 + 0.25), SE**2 / (SE**2 + 0.25), np.array([[-Z, Z]])
    mean, var = np.average(Y, weights=weight), 1 / weight.sum()
    shrunk, sd = Y + pull * (mean - Y), np.sqrt(pull * 0.25 + pull**2 * var)
    assert intervals(chart, "own data alone") == pytest.approx(scale(Y[:, None] + SE[:, None] * sides), rel=1e-6)
    assert intervals(chart, "posterior") == pytest.approx(scale(shrunk[:, None] + sd[:, None] * sides), rel=1e-5)
    assert intervals(chart, "prediction interval") == pytest.approx(scale(mean + (var + 0.25) ** 0.5 * sides), rel=1e-5)
    (diamond,) = [each for each in chart.marks if each.kind == "area"]
    assert diamond.x[[0, 2]] == pytest.approx(scale(mean + var**0.5 * sides)[0], rel=1e-5)
    assert nulls(chart) == [scale(np.zeros((1, 1))).item()]
    assert chart.x.log == (scale is np.exp)
    assert chart.y.names[:2] == ("new study", "pooled")


def test_a_trials_baseline_is_profiled_out_and_a_zero_count_leaves_an_end_open():
    model = """base[trial] ~ Normal(-1, 2); theta[trial] ~ Normal(0, 1)
    k ~ Binomial(40, logit=base[trial] + theta[trial] * treated)"""
    post = pp.fit(model, trial=[1, 1, 2, 2, 3, 3], treated=[0, 1] * 3, k=[0, 9, 12, 7, 10, 0])
    chart = forest(post, of="theta")

    def end(control, treated, low, high):
        def deviance(theta):
            def at(base):
                return -stats.binom.logpmf([control, treated], 40, special.expit([base, base + theta])).sum()

            best = stats.binom.logpmf([control, treated], 40, [control / 40, treated / 40]).sum()
            return 2 * (best + optimize.minimize_scalar(at, bounds=(-15, 5)).fun) - Z**2

        return optimize.brentq(deviance, low, high, xtol=1e-7)

    drawn = intervals(chart, "own data alone")
    expected = [end(0, 9, 0, 6), end(12, 7, -4, -0.7), end(12, 7, -0.7, 3), end(10, 0, -6, 0)]
    assert drawn.ravel()[[0, 2, 3, 5]] == pytest.approx(expected, abs=1e-5)
    last, _, first = next(iter(chart.columns.values()))
    assert (first[-4:], last[:11]) == ("inf]", "none [-inf,")
    assert chart.y.names == ("3", "2", "1")  # a fixed prior pools nothing


def test_the_null_line_and_the_pooled_estimate_can_be_chosen():
    post = pp.fit(CENTRED, DATA)
    far = forest(post, null=9)
    assert nulls(far) == [9]
    assert far.x.upper > 9
    assert nulls(forest(post, null=False)) == []
    (diamond,) = [each for each in forest(post, scale="exp", pooled="mu + 1").marks if each.kind == "area"]
    assert diamond.x[1] == pytest.approx(np.exp(np.average(Y, weights=1 / (SE**2 + 0.25)) + 1))


def test_a_deviation_says_what_it_is_measured_from():
    chart = forest(pp.fit(NON_CENTRED, DATA), of="z")
    centres = (Y - np.average(Y, weights=1 / (SE**2 + 0.25))) / 0.5
    assert intervals(chart, "own data, given mu").mean(axis=1) == pytest.approx(centres)


def test_a_meta_regression_has_own_intervals_but_no_one_pooled_estimate():
    model = NON_CENTRED.replace("theta =", "b ~ Normal(0, 1); theta[study] = b * dose +")
    chart = forest(pp.fit(model, DATA, dose=[1, 2, 3, 4]), of="theta")
    assert intervals(chart, "own data alone") == pytest.approx(Y[:, None] + SE[:, None] * [-Z, Z], rel=1e-6)
    assert chart.y.names == tuple("dcba")


def test_one_row_with_an_sd_of_its_own_sets_no_interval():
    model = "m[g] ~ Normal(0, 9); v[g] ~ InverseGamma(3, 2); y ~ Normal(m[g], var=v[g])"
    (one, two), _ = forest(pp.fit(model, g=[1, 2, 2], y=[0.3, 3, 5]), of="m").columns.values()
    half = np.expm1(Z**2 / 2) ** 0.5  # the profile likelihood is 1 / (1 + (m - 4)^2)
    assert (one, two) == ("none [-inf, inf]", f"4.00 [{4 - half:.2f}, {4 + half:.2f}]")


def test_a_function_that_turns_has_no_own_intervals():
    chart = forest(pp.fit(CENTRED, DATA), of="theta^2")
    assert [each.label for each in chart.legend] == ["posterior", "prediction interval"]


def test_coefficients_are_drawn_as_ratios():
    post = pp.fit(
        "a ~ Flat(); b ~ Flat(); s ~ Jeffreys(); y ~ Normal(a + b * x, s)", x=[1, 2, 3, 4, 5], y=[1, 3, 2, 5, 4]
    )
    chart = forest(post, scale="exp")
    assert (chart.y.names, chart.x.log, nulls(chart)) == (("exp(b)", "exp(a)"), True, [1])


@pytest.mark.parametrize(
    "options",
    [
        {"null": "one"},
        {"null": np.nan},
        {"null": 0, "scale": "exp"},
        {"scale": np.exp},
        {"scale": "nothing"},
        {"pooled": "theta"},
        {"pooled": 3},
        {"null": 0, "kind": "pairs"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(pp.ProptoError):
        charts_of(pp.fit(CENTRED, DATA), **options)


def test_from_the_command_line(tmp_path):
    fit = ["fit", CENTRED, "--set", "study=1,2,3", "--set", "y=0.4,-0.3,-0.9", "--set", "se=0.3", "--scale", "exp"]
    assert CliRunner().invoke(main, fit).exit_code != 0
    assert CliRunner().invoke(main, [*fit, "--kind", "forest", "--plot", str(tmp_path / "a.svg")]).exit_code == 0
    assert "1.49 [0.83, 2.69]" in (tmp_path / "a.svg").read_text("utf-8")  # exp(0.4 ± 1.96 × 0.3)
