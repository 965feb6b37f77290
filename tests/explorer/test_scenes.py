"""What the explorer shows, without a browser."""

import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from scipy import integrate, stats

from propto import ModelError, ProptoError, Summary
from propto.cli import main
from propto.explorer.examples import EXAMPLES
from propto.explorer.knobs import rewritten, strengths
from propto.explorer.lesson import Given, Position, Setup
from propto.explorer.loading import Copies
from propto.explorer.scenes import VIEWS, offered, settled
from propto.explorer.study import Study, can_simulate

COIN = EXAMPLES["A coin"]
NORMAL = "m ~ Normal(0, 1); x ~ Normal(m, 1)"


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def study(tmp_path):
    return lambda setup: Study(Setup(setup) if isinstance(setup, str) else setup, Copies(tmp_path))


def scene_of(study, view, **moved):
    assert view in offered(study)
    return VIEWS[view].scene(study, settled(study, Position(view=view, **moved)))


def cells(scene):
    return [re.findall("<td[^>]*>(.*?)</td>", row) for row in re.findall("<tr><td.*?</tr>", scene.html)]


def ran(recipe):
    """The names that its Python leaves, and what its command prints."""
    names = {}
    pyplot.switch_backend("agg")
    exec(recipe.python, names)
    pyplot.close("all")
    return names, recipe.command and CliRunner().invoke(main, shlex.split(recipe.command)[1:]).stdout


def curves(scene):
    return {mark.label: (mark.x[np.isfinite(mark.y)], mark.y[np.isfinite(mark.y)]) for mark in scene.chart.marks}


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_has_its_pictures(study, name):
    example = study(EXAMPLES[name])
    for view in ["Updating", "One step", "Trajectories"] if example.is_one_sample else ["One step"]:
        chart = scene_of(example, view).chart
        assert np.isfinite([chart.x.ends, chart.y.ends]).all()
        if chart.y.names:  # a forest plot of the groups
            assert [mark.label for mark in chart.legend] == ["own data alone", "posterior"]
        else:
            assert len(chart.legend) >= 3


def test_a_named_input_has_one_slider_and_each_number_its_own(study):
    assert [knob.label for knob in study(COIN).knobs] == ["alpha"]
    text = "m ~ Normal(-1.5, 2)  # not this 7\nx ~ Normal(m, 3)"
    knobs = study(text).knobs
    assert [(knob.label, knob.start) for knob in knobs] == [("m: mean", -1.5), ("m: sd", 2)]
    assert min(knobs[1].stops) > 0
    assert rewritten(text, knobs, {"m: mean": 4, "m: sd": 0.25}) == text.replace("-1.5, 2", "4, 0.25")


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ("Beta(2, 6)", [[1, 3], [10, 30], [100, 300]]),
        ("Gamma(2, scale=3)", [[1, 6], [10, 0.6], [100, 0.06]]),
        ("Normal(5, var=4)", [[40], [0.4], [0.04]]),
        ("Normal(5, var=4 * 3)", [[40], [0.4], [0.04]]),
        ("Beta(100, 100)", [[1, 1], [10, 10], [1000, 1000]]),
        ("Uniform(0, 1)", []),
    ],
)
def test_priors_of_several_strengths_share_a_centre(study, prior, expected):
    normal = study(f"m ~ {prior}; x ~ Normal(m, 1)")
    changes = strengths(normal.knobs, settled(normal, Position()).knobs, "m")
    assert [list(each.values()) for each in changes.values()] == expected


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in ("Five shops", "An unknown count")])
def test_weak_and_strong_priors_lie_apart_from_that_of_the_sliders(study, name):
    shown = curves(scene_of(study(EXAMPLES[name]), "Trajectories"))
    (own,) = (y for label, (_, y) in shown.items() if "sliders" in label)
    others = {label.partition(":")[0]: y for label, (_, y) in shown.items() if ":" in label}
    assert list(others) == ["weak", "strong", "very strong"]
    assert all(np.abs(y - own).max() > 0.01 for y in others.values())


def test_updating_follows_one_path(study):
    coin = study(COIN)
    position = settled(coin, Position())
    heads = np.cumsum(coin.problem(position).columns["x"])
    shown = curves(scene_of(coin, "Updating", frame=33))
    assert "after 100 rows" not in shown
    for n in (5, 20, 33):
        x, y = shown[f"after {n} rows"]
        assert y == pytest.approx(stats.beta(3 + heads[n - 1], 3 + n - heads[n - 1]).pdf(x))


def test_trajectories_are_the_formula_of_the_bayes_estimator(study):
    coin = study(COIN)
    heads = np.cumsum(coin.problem(settled(coin, Position())).columns["x"])
    shown = curves(scene_of(coin, "Trajectories"))
    alphas = {"weak: alpha = 1": 1, "strong: alpha = 10": 10, "very strong: alpha = 100": 100, "sample estimate": 0}
    for label, alpha in alphas.items():
        n, estimate = shown[label]
        assert estimate == pytest.approx((alpha + heads[n - 1]) / (2 * alpha + n), abs=1e-6)
    assert {"true theta = 0.7", "prior's centre = 0.5"} <= shown.keys()


def test_an_improper_prior_starts_where_there_is_a_posterior(study):
    vague = study("m ~ Flat(); s ~ Density(1 / s, lower=0); x ~ Normal(m, s)")
    n, _ = next(iter(curves(scene_of(vague, "Trajectories")).values()))
    assert n[0] == 2


@pytest.mark.parametrize("view", ["Updating", "One step"])
@pytest.mark.parametrize("name", ["x", "`it's`", "weights", "lambda"])
def test_the_recipes_reproduce_the_fit(study, tmp_path, monkeypatch, view, name):
    monkeypatch.chdir(tmp_path)
    pasted = study(Setup(f"m ~ Normal(seed, 1); {name} ~ Normal(m, 1)", {"seed": 2}, pasted="1, 2.5 4"))
    names, printed = ran(scene_of(pasted, view).recipe)
    assert names["post"]["m"].mean() == pytest.approx(9.5 / 4)
    assert "2.375" in printed


def test_pasted_text_is_never_a_path(study, tmp_path):
    (tmp_path / "secret.csv").write_text("x\n1\n")
    with pytest.raises(ProptoError, match="do not supply x"):
        study(Setup(NORMAL, pasted=str(tmp_path / "secret.csv")))


def test_a_bad_cell_is_reported_with_its_line(study):
    with pytest.raises(ProptoError, match="line 3"):
        study(Setup(COIN.text, COIN.starts, pasted="x\n1\n7"))


def test_an_upload_stays_in_its_folder(study, tmp_path):
    copies = Copies(tmp_path)
    upload = copies.keep("../..\\up/d*.csv", b"x\n1")
    assert upload.name == "d_.csv" and copies.find(upload).parent == tmp_path
    with pytest.raises(ProptoError, match="ends in"):
        study(Setup(NORMAL, upload=copies.keep("notes.py", b"")))


@pytest.mark.parametrize(
    ("setup", "more", "simulates"),
    [
        (EXAMPLES["Five shops"], [], False),
        (Setup(NORMAL, pasted="x"), [], True),
        (Setup(NORMAL, given=Given(None, {"x": 2}, True)), [], True),
        (Setup("m ~ Normal(0, 1); log(x) ~ Normal(m, 1)", pasted="1 2 3"), ["Updating"], False),
        (Setup("m ~ Flat(); x ~ Normal(m, 1)", pasted="1 2 3"), ["Updating", "Trajectories"], True),
        (
            Setup("r ~ Gamma(1, 1); t ~ Censored(Exponential(r), right=c)", pasted="t,c\n1,0\n2,1"),
            ["Updating", "Trajectories"],
            False,
        ),
    ],
)
def test_only_what_works_is_offered(study, tmp_path, setup, more, simulates):
    given = study(setup)
    assert set(offered(given)) == {"One step", "Derivation", *more}
    assert all(scene_of(given, view).html for view in offered(given))
    assert can_simulate(setup, Copies(tmp_path)) == simulates


def test_simulated_rows_are_censored_as_the_model_says(study):
    cut = study("r ~ Gamma(1, 1); t ~ Censored(Exponential(r), right=t >= 0.5)")
    assert cut.problem(settled(cut, Position())).columns["t"].max() == 0.5


@pytest.mark.parametrize(
    ("setup", "meant"),
    [
        (Setup("mu ~ Normal(0, 1); sigma ~ HalfNormal(1); x ~ Normal(mu, sigam)"), "sigma"),
        (Setup("mu ~ Normal(0, 1); sigma ~ HalfNormal(1); x ~ Normal(mu, sgma)"), "sigma"),
        (Setup("mu ~ Normal(0, sigma); sigma ~ HalfNormal(1); x ~ Normal(mu, sigam)"), "sigma"),
        (Setup("mu ~ Normal(0, 1); x ~ Normal(mu, sigam)", {"sigma": 2}), "sigma"),
        (Setup("theta ~ Beta(alpha, aplha); x ~ Bernoulli(theta)"), "alpha"),
        (Setup("theta ~ Beta(1, 1); x ~ Bernoulli(Theta)"), "theta"),
    ],
)
def test_a_misspelt_name_gets_no_slider(study, setup, meant):
    with pytest.raises(ModelError, match=f"mean {meant}"):
        study(setup)


def test_names_that_are_only_alike_get_sliders(study):
    alike = study(Setup("mu ~ Normal(mu0, sigma0); x ~ Normal(mu, sigma_x + sx)", {"sigma": 2}))
    assert [knob.label for knob in alike.knobs] == ["mu0", "sigma0", "sigma_x", "sx"]


def test_a_column_takes_the_place_of_an_example_s_slider(study):
    normal = study(Setup("m ~ Normal(0, 1); x ~ Normal(m, sigma)", {"sigma": 2}, pasted="x,sigma\n3,1\n5,0.5"))
    assert "sigma" not in [knob.label for knob in normal.knobs]
    assert float(cells(scene_of(normal, "One step"))[0][1]) == pytest.approx(23 / 6, abs=1e-3)


def test_an_example_s_slider_is_not_data_for_a_variable_of_its_name(study):
    assert study(Setup("p ~ Beta(1, 1); x ~ Bernoulli(p)", {"p": 0.3})).names == ["p"]


def test_a_named_number_of_a_prior_has_a_slider_beside_data(study):
    coin = study(Setup("a = 2; p ~ Beta(a, a); x ~ Bernoulli(p)", pasted="1 1 0"))
    assert "Beta(alpha=7, beta=6)" in scene_of(coin, "One step", knobs={coin.knobs[0].label: 5}).html


@pytest.mark.parametrize(("best", "sign"), [("max", 1), ("min", -1)])
@pytest.mark.parametrize("count", [3, 200])
def test_the_top_groups_are_named_with_their_chances(study, count, best, sign):
    y = np.random.default_rng(1).normal(0, 2, count)
    label = "A shop with a long name and the number {} in the north of the town"
    pasted = "g,y\n" + "\n".join(f"{label.format(place)},{value}" for place, value in enumerate(y))
    scene = scene_of(study(Setup("m[g] ~ Normal(0, 1); y ~ Normal(m[g], 1)", pasted=pasted)), "One step", best=best)
    top, x, law = np.argsort(-sign * y)[:10], np.linspace(-9, 9, 1001)[:, None], stats.norm(sign * y / 2, 0.5**0.5)
    chances = integrate.simpson(
        np.exp(law.logpdf(x) - law.logcdf(x) + law.logcdf(x).sum(1)[:, None]), x=x[:, 0], axis=0
    )
    assert [row[0] for row in cells(scene)] == [label.format(place) for place in top]
    assert [float(row[1][:-1]) for row in cells(scene)] == pytest.approx(100 * chances[top], abs=0.051)
    assert len(set(scene.chart.y.names)) == len(top)


@pytest.mark.parametrize(
    ("view", "moved", "rows"), [("Updating", {}, 3000), ("One step", {"counts": {"rows": 2000}}, 2000)]
)
def test_the_recipes_name_a_long_file_and_its_encoding(study, tmp_path, monkeypatch, view, moved, rows):
    monkeypatch.chdir(tmp_path)
    z = np.arange(3000) / 1000
    (tmp_path / "-long.csv").write_text("é,z\n" + "".join(f"{3 * each},{each}\n" for each in z), "cp1252")
    text = "b ~ Normal(0, 1); é ~ Normal(b * (z - mean(z)), 1)"
    scene = scene_of(study(Setup(text, given=Given("-long.csv", {}, True), encoding="cp1252")), view, **moved)
    names, printed = ran(scene.recipe)
    mean = 3 * rows * z[:rows].var() / (1 + rows * z[:rows].var())
    assert names["post"]["b"].mean() == pytest.approx(mean) and len(scene.recipe.python) < 500
    assert float(cells(scene)[-1][1]) == pytest.approx(mean, abs=1e-4)
    assert cells(scene)[-1][1] in printed if rows == 3000 else not printed


@pytest.mark.parametrize(
    ("setup", "mean"),
    [
        (Setup("m ~ Gamma(1, 1); k ~ Poisson(m * (b - a))", pasted="k,a,b\n3,27/01/2024,31/01/2024\n1,,"), 0.8),
        (Setup("m ~ Gamma(1, 1); t ~ Censored(Exponential(m), until=u)", pasted="t,u\n1,1\n2,inf"), 0.5),
        (Setup(NORMAL, given=Given(None, {"x": Summary(n=3, mean=1, sd=2)}, True)), 0.75),
    ],
)
def test_the_recipes_spell_dates_infinity_and_summaries(study, tmp_path, monkeypatch, setup, mean):
    monkeypatch.chdir(tmp_path)
    names, printed = ran(scene_of(study(setup), "One step").recipe)
    assert names["post"]["m"].mean() == pytest.approx(mean) and f"{mean:.3f}" in printed


def test_an_estimator_may_start_with_a_minus(study):
    names, printed = ran(scene_of(study(NORMAL), "Risk", estimators="-1 + mean(x)").recipe)
    assert names["r"].bayes_risk["-1 + mean(x)"] == pytest.approx(1.1) and " 1.1" in printed


def test_rows_that_cannot_be_fitted_at_once_are_fitted_one_by_one(study):
    text = "k ~ LogNormal(0, 1); s ~ LogNormal(7, 1); t ~ Censored(Weibull(k, s), right=c)"
    lives = study(Setup(text, pasted="t,c\n" + "50,1\n" * 5))
    sizes, law, _ = lives.problem(settled(lives, Position())).followed("k", np.arange(1, 6))
    k, s = np.exp(np.linspace(-8, 8, 801))[:, None], np.exp(np.linspace(-1, 15, 801))
    weights = np.exp(-(np.log(k) ** 2) / 2 - (np.log(s) - 7) ** 2 / 2 - 5 * (50 / s) ** k)
    assert sizes[-1] == 5 and law.mean()[-1] == pytest.approx((k * weights).sum() / weights.sum(), rel=1e-3)


@pytest.mark.parametrize(("view", "words"), [("Risk", f"{9 / (6 * 7 * 16):.6g}"), ("Derivation", "Bayes estimator")])
def test_the_recipes_of_the_views_without_data(study, capsys, view, words):
    pyplot.switch_backend("agg")
    coin = study(COIN)
    scene = scene_of(coin, view)
    exec(scene.recipe.python, {})
    pyplot.close("all")
    assert words in scene.html and words in capsys.readouterr().out
    assert words in CliRunner().invoke(main, shlex.split(scene.recipe.command)[1:]).stdout


def test_risks_with_no_closed_form_are_left_to_the_recipe(study):
    cauchy = study(EXAMPLES["No closed form"])
    scene = scene_of(cauchy, "Risk")
    assert scene.chart is None and scene.recipe.command.startswith("propto risk")
