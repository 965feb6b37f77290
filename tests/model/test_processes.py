"""RandomWalk, AR1 and Smooth, against dense algebra with their exact covariances."""

import datetime
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

import propto as pp
from propto.api.rows.curves import curve_charts
from propto.inference.processes import smooth
from propto.inference.processes.basis import covariance
from propto.routing import switched

NOISE, START = 0.5, 3.0


def walk(sd, origin=0.0):
    def between(t, u):
        t, u = t[:, None] - origin, u - origin
        return sd**2 * np.minimum(np.abs(t), np.abs(u)) * (t * u > 0)

    return between


def autoregression(rho, sd):
    return lambda t, u: sd**2 * rho ** np.abs(np.rint(t[:, None] - u))


def spline(sd, lower, upper):
    """From the definition: a Riemann sum of white noise, integrated twice, less its least-squares line."""
    s = (np.arange(1500) + 0.5) / 1500
    line = np.linalg.lstsq(np.vander(s, 2), np.maximum(s[:, None] - s, 0), rcond=None)[0]

    def loadings(x):
        t = (x - lower) / (upper - lower)
        return (np.maximum(t[:, None] - s, 0) - np.vander(t, 2) @ line) * sd * np.sqrt(420 / len(s))

    return lambda t, u: loadings(t) @ loadings(u).T


def conditioned(between, t, y, new, same=1.0, same_new=1.0):
    """The mean and covariance of a + f at new points, and the evidence. `same` says which pairs share a copy."""
    t, new = np.asarray(t, dtype=float), np.asarray(new, dtype=float)
    whole, cross = START**2 + between(t, t) * same + NOISE**2 * np.eye(len(t)), START**2 + between(new, t) * same_new
    spread = START**2 + between(new, new) - cross @ np.linalg.solve(whole, cross.T)
    evidence = -(y @ np.linalg.solve(whole, y) + np.linalg.slogdet(2 * np.pi * whole)[1]) / 2
    return cross @ np.linalg.solve(whole, y), spread, evidence


def model(prior, keys="t"):
    return f"a ~ Normal(0, {START}); f[{keys}] ~ {prior}; y ~ Normal(a + f[{keys}], {NOISE})"


def assert_rows(frame, mean, spread, within):
    sd = np.sqrt(np.diag(spread))
    expected = np.column_stack([mean, sd, mean - 1.959964 * sd, mean + 1.959964 * sd])
    assert np.abs((frame.select("mean", "sd", "lower", "upper").to_numpy() - expected) / sd[:, None]).max() < within


T = np.array([9, 0, 1, 1, 3, 4, 8, 9, 15, 16, 17, 20])
Y = np.random.default_rng(1).normal(np.sin(T / 3) + 1, NOISE)
NEW = np.array([-3, 0, 2, 5, 7, 9, 20, 21, 25])
PRIORS = {
    "RandomWalk(0.4)": walk(0.4),
    "AR1(0.8, 1.2)": autoregression(0.8, 1.2),
    "AR1(-0.7, 1.2)": autoregression(-0.7, 1.2),
    "Smooth(2)": spline(2, 0, 20),
}


@pytest.mark.parametrize("prior", PRIORS)
def test_at_between_and_beyond_the_labels(prior):
    post, (mean, spread, evidence) = pp.fit(model(prior), t=T, y=Y), conditioned(PRIORS[prior], T, Y, NEW)
    assert post.log_evidence == pytest.approx(evidence, abs=0.01)
    assert_rows(post.predict("a + f[t]", t=NEW), mean, spread, 0.02)
    assert_rows(post.predict("y", t=NEW), mean, spread + NOISE**2, 0.02)
    for i, j in [(3, 4), (7, 8), (0, 2), (5, 8)]:  # two in one gap, and two in the future, are tied to each other
        found, sd = post[f"f[{NEW[i]}] - f[{NEW[j]}]"], np.sqrt(spread[i, i] + spread[j, j] - 2 * spread[i, j])
        assert (found.mean(), found.std()) == pytest.approx((mean[i] - mean[j], sd), abs=0.01 * sd)
    total = post.predictive("y", {"t": NEW[-3:]})
    assert total.var() == pytest.approx(spread[-3:, -3:].sum() + 3 * NOISE**2, rel=0.02)


@pytest.mark.parametrize("prior", ["RandomWalk(0.4)", "AR1(0.8, 1.2)", "Smooth(2)"])
def test_copies_are_independent_and_a_new_one_follows_the_prior(prior):
    store = np.array(list("ababbaabbaab"))  # only b has the smallest label
    post = pp.fit(model(prior, "store, t"), t=T, y=Y, store=store)
    for label in ("a", "b", "elsewhere"):
        mean, spread, evidence = conditioned(PRIORS[prior], T, Y, NEW, store[:, None] == store, store == label)
        assert_rows(rows := post.predict("a + f[store, t]", t=NEW, store=label), mean, spread, 0.02)
    assert rows["new"].all()
    assert post.log_evidence == pytest.approx(evidence, abs=0.01)
    with pytest.raises(pp.ModelError):
        post["f['elsewhere', 3]"]


@pytest.mark.parametrize("prior", PRIORS)
def test_draws_of_named_forecasts_are_joint(prior):
    post = pp.fit(model(prior) + "; soon = a + f[24]; later = a + f[25]; last = a + f[20]", t=T, y=Y)
    draws, spread = post.draws(20_000, seed=1), conditioned(PRIORS[prior], T, Y, [24, 25, 20])[1]
    assert np.cov([draws[name] for name in ("soon", "later", "last")]) == pytest.approx(spread, abs=0.05 * spread.max())
    assert draws["last"] == pytest.approx(draws["a"] + draws["f"][:, -1], abs=1e-4)


def test_the_usual_picture_runs_along_the_key():
    post = pp.fit(model("AR1(0.8, 1.2)"), t=T, y=Y)
    line = post["a + f"].plot().lines[0]
    assert line.get_xdata() == pytest.approx(np.unique(T))
    assert line.get_ydata() == pytest.approx(conditioned(autoregression(0.8, 1.2), T, Y, np.unique(T))[0], abs=1e-4)


def test_a_walk_starts_at_exactly_zero():
    post = pp.fit(model("RandomWalk(0.4)"), t=T, y=Y)
    assert (post["f[0]"].mean(), post["f[0]"].std()) == (0, 0)
    assert (post["f"].mean()[0], post["f"].std()[0]) == (0, 0)
    assert not post.draws(10)["f"][:, 0].any()


@pytest.mark.parametrize("prior", ["RandomWalk(0.4)", "Smooth(2)"])
def test_other_columns_can_index_a_process(prior):
    bought, sold = T[:-1], T[1:] + 2
    text = f"f[t] ~ {prior}; y ~ Normal(f[sold] - f[bought], {NOISE})"
    post, labels = pp.fit(text, bought=bought, sold=sold, y=Y[1:]), np.union1d(bought, sold).astype(float)
    design = (sold[:, None] == labels) * 1.0 - (bought[:, None] == labels)
    before = (walk(0.4) if "Walk" in prior else spline(2, 0, 22))(labels, labels)
    whole = design @ before @ design.T + NOISE**2 * np.eye(len(design))
    assert post["f"].mean() == pytest.approx(before @ design.T @ np.linalg.solve(whole, Y[1:]), abs=0.01)


@pytest.mark.parametrize("prior", ["RandomWalk(0.4)", "AR1(0.8, 1.2)", "Smooth(2)"])
@pytest.mark.parametrize("form", ["dates", "text", "file"])
def test_dates_count_in_days(prior, form, tmp_path):
    def days(numbers):
        dates = [datetime.date(2024, 2, 20) + datetime.timedelta(int(n)) for n in numbers]
        return [*map(str, dates)] if form == "text" else dates

    (table := pl.DataFrame({"t": days(T), "y": Y})).write_csv(tmp_path / "rows.csv")
    post = pp.fit(model(prior), tmp_path / "rows.csv" if form == "file" else table)
    mean, spread, _ = conditioned(PRIORS[prior], T, Y, [5, 25])
    assert_rows(post.predict("a + f[t]", t=days([5, 25])), mean, spread, 0.02)
    assert post["a + f['2024-03-16']"].mean() == pytest.approx(mean[1], abs=0.02)
    with pytest.raises(pp.ProptoError):
        post["f[5]"]
    assert post.update(t=["2024-03-11"], y=[0.5])["f"].mean().shape == (len(set(T)),)
    (chart,), *_ = curve_charts(post, "a + f[t]", "t", table, t=("2024-02-20", "2024-03-16"))
    line, _, dots = chart.marks
    assert line.y[-1] == pytest.approx(mean[1], abs=0.02)
    assert dots.x - line.x[0] == pytest.approx(T)


def test_decimals_in_a_file_are_numbers(tmp_path):
    pl.DataFrame({"t": T * 0.75, "y": Y}).write_csv(tmp_path / "rows.csv")
    post = pp.fit(model("RandomWalk(0.4)"), tmp_path / "rows.csv")
    mean = conditioned(walk(0.4), T * 0.75, Y, np.unique(T) * 0.75)[0]
    assert post["a + f"].mean() == pytest.approx(mean, abs=0.01)


@pytest.mark.parametrize("prior", PRIORS)
def test_an_update_with_later_and_nested_labels_after_saving(prior, tmp_path):
    first = (T <= 16) & (T != 4)
    pp.fit(model(prior), t=T[first], y=Y[first]).save(tmp_path / "first.propto")
    pp.load(tmp_path / "first.propto").update(t=T[~first], y=Y[~first]).save(tmp_path / "both.propto")
    between = spline(2, 0, 16) if "Smooth" in prior else PRIORS[prior]  # which keeps the range of its first fit
    rows = pp.load(tmp_path / "both.propto").predict("a + f[t]", t=NEW)
    assert_rows(rows, *conditioned(between, T, Y, NEW)[:2], 0.02)


def test_the_covariance_of_a_smooth_is_that_of_its_definition():
    t = np.linspace(-0.5, 1.5, 41)
    assert covariance(t[:, None], t) == pytest.approx(spline(1, 0, 1)(t, t), abs=1e-4)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    assert weights @ covariance((nodes + 1) / 2, (nodes + 1) / 2) / 2 == pytest.approx(1)


@pytest.mark.parametrize(("cycles", "sd", "skew"), [(1, 1, 1), (4, 8, 1), (1, 30, 6)])
def test_the_stated_error_covers_what_the_basis_leaves_out(cycles, sd, skew):
    generator = np.random.default_rng(cycles)
    u = np.sort(np.r_[0, generator.uniform(size=500), 1])
    t, y = u**skew, generator.normal(3 * np.sin(2 * np.pi * cycles * u), NOISE)
    post = pp.fit(model(f"Smooth({sd})"), t=t, y=y)
    mean, spread, _ = conditioned(lambda t, u: sd**2 * covariance(t[:, None], u), t, y, t[::5])
    assert post.error < 0.006
    assert_rows(post.predict("a + f[t]", t=t[::5]), mean, spread, post.error + 1e-3)


def test_a_quick_cycle_does_not_pass_for_noise():
    generator = np.random.default_rng(0)
    t = generator.uniform(size=400)
    text = "s ~ HalfNormal(1000); sigma ~ HalfNormal(5); f[t] ~ Smooth(s); y ~ Normal(f[t], sigma)"
    post = pp.fit(text, t=t, y=generator.normal(3 * np.sin(2 * np.pi * 40 * t), NOISE))
    assert post["sigma"].mean() == pytest.approx(NOISE, abs=0.1)  # as noise, the cycle would make it 2.2


@pytest.mark.parametrize(
    ("prior", "between"),
    [("RandomWalk(s)", walk), ("AR1(0.6, s)", partial(autoregression, 0.6)), ("Smooth(s)", lambda s: spline(s, 0, 20))],
)
def test_an_unknown_sd_against_quadrature(prior, between):
    post, new = pp.fit("s ~ LogNormal(0, 0.5); " + model(prior), t=T, y=Y), [6, 9, 23]
    scores, weights = np.polynomial.hermite_e.hermegauss(30)
    unit = between(1.0)
    matrices = {(len(t), len(u)): unit(np.array(t), np.array(u)) for t, u in [(T, T), (new, T), (new, new)]}
    parts = [conditioned(lambda t, u, z=z: np.exp(z) * matrices[len(t), len(u)], T, Y, new) for z in scores]
    means, spreads, evidences = map(np.array, zip(*parts, strict=True))
    weights = weights * np.exp(evidences) / np.sqrt(2 * np.pi)
    assert post.log_evidence == pytest.approx(np.log(weights.sum()), abs=0.01)
    weights /= weights.sum()
    mean, variances = weights @ means, np.einsum("nii->ni", spreads)
    sd = np.sqrt(weights @ (variances + (means - mean) ** 2))
    with switched() as taken:
        linked = post.predict("Phi((a + f[t]) / 4)", t=new)
    assert ("rows by mixtures" in taken) == ("Smooth" in prior)
    assert linked["mean"].to_numpy() == pytest.approx(weights @ ndtr(means / np.sqrt(16 + variances)), rel=2e-3)
    rows = post.predict("a + f[t]", t=new)
    assert np.abs(rows.select("mean", "sd").to_numpy().T - [mean, sd]).max() < 0.01 * sd.min()


def test_the_error_of_a_forecast_through_a_link_is_that_of_its_sample():
    text = "s ~ HalfNormal(0.1); a ~ Normal(2, 1); f[t] ~ RandomWalk(s); y ~ Poisson(exp(a + f[t]))"
    post = pp.fit(text, t=np.arange(30), y=np.random.default_rng(0).poisson(10, 30))
    forecast = post["exp(a + f[40])"]
    assert forecast.mean() == pytest.approx(post["exp(a + f[29] + 11 * s^2 / 2)"].mean(), rel=0.01)
    assert forecast.error < 0.1


@pytest.mark.parametrize("prior", ["RandomWalk(0.1)", "AR1(0.8, 0.3)", "Smooth(0.2)"])
def test_many_rows_of_counts_agree_with_single_questions(prior):
    text = f"a ~ Normal(2, 1); f[t] ~ {prior}; y ~ Poisson(exp(a + f[t]))"
    post = pp.fit(text, t=2 * np.arange(20), y=np.random.default_rng(0).poisson(10, 20))
    rows = post.predict("a + f[t]", t=np.arange(50))
    for t in (4, 5, 49):
        one = post[f"a + f[{t}]"]
        assert (rows["mean"][t], rows["sd"][t]) == pytest.approx((one.mean(), one.std()), abs=0.08 * one.std())


def test_a_new_copy_has_an_sd_of_its_own():
    text = "s[store] ~ LogNormal(0, 0.3); f[store, t] ~ RandomWalk(s[store]); y ~ Normal(f[store, t], 0.5)"
    post = pp.fit(text, t=[0, 1, 2, 0, 1, 2], store=list("aaabbb"), y=[0, 1, 0, 0, -1, -2])
    row = post.predict("f[store, t]", store="elsewhere", t=4)
    assert row["sd"][0] == pytest.approx(2 * np.exp(0.3**2), rel=0.01)


def test_a_smooth_that_no_basis_can_follow_is_refused(monkeypatch):
    monkeypatch.setattr(smooth, "MOST_SIZE", 80)
    t = np.arange(300)
    with pytest.raises(pp.NotSettledError):
        pp.fit(model("Smooth(1e6)"), t=t, y=np.random.default_rng(0).normal(0, 30, len(t)))


@pytest.mark.parametrize(
    ("prior", "t"),
    [
        *[(prior, ["low", "mid", "high"]) for prior in PRIORS],
        ("RandomWalk(1)", [1, 2, np.inf]),
        ("RandomWalk(1)", ["2024-01-01", "2024-01-02", "soon"]),
        ("RandomWalk(1)", [0.3, 0.1 + 0.2, 1]),
        ("AR1(0.5, 1)", [1, 2, 3.5]),
        ("AR1(0.5, 1)", ["2024-01-01 00:00", "2024-01-01 12:00", "2024-01-02 00:00"]),
        ("Smooth(1)", [2, 2, 2]),
    ],
)
def test_unsuitable_labels_are_refused(prior, t):
    with pytest.raises(pp.DataError):
        pp.fit(model(prior), t=t, y=[1, 2, 3])


@pytest.mark.parametrize(
    "text",
    [
        "f ~ RandomWalk(1); y ~ Normal(f, 1)",
        "f ~ RandomWalk(1, size=3); y ~ Normal(f[0], 1)",
        "s ~ HalfNormal(1); y ~ RandomWalk(s)",
        model("RandomWalk(-1)"),
        model("RandomWalk(0, 1)"),
        model("RandomWalk(t)"),
        model("AR1(1, 1)"),
        model("AR1(0.5)"),
        model("Truncated(Smooth(1), lower=0)"),
        "rho ~ Normal(0, 1); " + model("AR1(rho, 1)"),
        "s ~ Normal(0, 1); " + model("Smooth(s)"),
        "s[t] ~ HalfNormal(1); " + model("RandomWalk(s[t])"),
    ],
)
def test_unsuitable_statements_are_refused(text):
    with pytest.raises(pp.ModelError):
        pp.fit(text, {"t": [1, 2, 3], "y": [1, 2, 3]})


def test_an_ar1_has_no_value_between_its_steps():
    with pytest.raises(pp.ProptoError):
        pp.fit(model("AR1(0.8, 1)"), t=T, y=Y).predict("y", t=[2.5])
