"""What the explorer shows, without a browser."""

import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from scipy import stats

from propto import ProptoError
from propto.cli import main
from propto.explorer.examples import EXAMPLES, Setup
from propto.explorer.knobs import rewritten, strengths
from propto.explorer.loading import stored_upload
from propto.explorer.scenes import VIEWS
from propto.explorer.study import Study

COIN = EXAMPLES["A coin"]
NORMAL = "m ~ Normal(0, 1); x ~ Normal(m, 1)"


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def study(tmp_path):
    return lambda setup: Study(Setup(setup) if isinstance(setup, str) else setup, tmp_path)


def curves(scene):
    return {mark.label: (mark.x[np.isfinite(mark.y)], mark.y[np.isfinite(mark.y)]) for mark in scene.chart.marks}


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_has_its_pictures(study, name):
    example = study(EXAMPLES[name])
    for view in ["Updating", "One step", "Trajectories"] if example.is_one_sample else ["One step"]:
        chart = VIEWS[view].scene(example, example.start()).chart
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
        ("Normal(5, var=4)", [[4], [0.4], [0.04]]),
        ("Uniform(0, 1)", []),
    ],
)
def test_priors_of_several_strengths_share_a_centre(study, prior, expected):
    normal = study(f"m ~ {prior}; x ~ Normal(m, 1)")
    assert [list(each.values()) for each in strengths(normal.knobs, normal.start().knobs, "m")] == expected


def test_updating_follows_one_path(study):
    coin = study(COIN)
    position = coin.start()
    heads = np.cumsum(coin.problem(position).columns["x"])
    position.frame = 33
    shown = curves(VIEWS["Updating"].scene(coin, position))
    assert "after 100 rows" not in shown
    for n in (5, 20, 33):
        x, y = shown[f"after {n} rows"]
        assert y == pytest.approx(stats.beta(3 + heads[n - 1], 3 + n - heads[n - 1]).pdf(x))


def test_trajectories_are_the_formula_of_the_bayes_estimator(study):
    coin = study(COIN)
    heads = np.cumsum(coin.problem(coin.start()).columns["x"])
    shown = curves(VIEWS["Trajectories"].scene(coin, coin.start()))
    for label, alpha in {"alpha = 1": 1, "alpha = 10": 10, "alpha = 100": 100, "sample estimate": 0}.items():
        n, estimate = shown[label]
        assert estimate == pytest.approx((alpha + heads[n - 1]) / (2 * alpha + n), abs=1e-6)
    assert {"true theta = 0.7", "prior's centre = 0.5"} <= shown.keys()


def test_an_improper_prior_starts_where_there_is_a_posterior(study):
    vague = study("m ~ Flat(); s ~ Density(1 / s, lower=0); x ~ Normal(m, s)")
    n, _ = next(iter(curves(VIEWS["Trajectories"].scene(vague, vague.start())).values()))
    assert n[0] == 2


@pytest.mark.parametrize("view", ["Updating", "One step"])
@pytest.mark.parametrize("name", ["x", "`it's`", "weights", "lambda"])
def test_the_recipes_reproduce_the_fit(study, tmp_path, monkeypatch, view, name):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    pasted = study(Setup(f"m ~ Normal(seed, 1); {name} ~ Normal(m, 1)", {"seed": 2}, pasted="1, 2.5 4"))
    python, command = VIEWS[view].scene(pasted, pasted.start()).recipe
    names = {}
    exec(python, names)
    pyplot.close("all")
    assert names["post"]["m"].mean() == pytest.approx(9.5 / 4)
    assert "2.375" in CliRunner().invoke(main, shlex.split(command)[1:]).stdout


def test_pasted_text_is_never_a_path(study, tmp_path):
    (tmp_path / "secret.csv").write_text("x\n1\n")
    with pytest.raises(ProptoError, match="do not supply x"):
        study(Setup(NORMAL, pasted=str(tmp_path / "secret.csv")))


def test_a_bad_cell_is_reported_with_its_line(study):
    with pytest.raises(ProptoError, match="line 3"):
        study(Setup(COIN.text, pasted="x\n1\n7"))


def test_an_upload_stays_in_its_folder(tmp_path):
    assert stored_upload(tmp_path, "../..\\up/d*.csv", b"x\n1") == str(tmp_path / "d_.csv")
    with pytest.raises(ProptoError, match="ends in"):
        stored_upload(tmp_path, "notes.py", b"")


@pytest.mark.parametrize("view", ["Updating", "Trajectories"])
@pytest.mark.parametrize("setup", [EXAMPLES["Five shops"], Setup(NORMAL, pasted="x"), Setup(NORMAL, {"x": 2})])
def test_views_that_follow_rows_say_when_they_cannot(study, view, setup):
    unfit = study(setup)
    with pytest.raises(ProptoError, match="row by row"):
        VIEWS[view].scene(unfit, unfit.start())


@pytest.mark.parametrize(("view", "words"), [("Risk", f"{9 / (6 * 7 * 16):.6g}"), ("Derivation", "Bayes estimator")])
def test_the_recipes_of_the_views_without_data(study, capsys, view, words):
    pyplot.switch_backend("agg")
    coin = study(COIN)
    scene = VIEWS[view].scene(coin, coin.start())
    exec(scene.recipe.python, {})
    pyplot.close("all")
    assert words in scene.html and words in capsys.readouterr().out
    assert words in CliRunner().invoke(main, shlex.split(scene.recipe.command)[1:]).stdout


def test_risks_with_no_closed_form_are_left_to_the_recipe(study):
    cauchy = study(EXAMPLES["No closed form"])
    scene = VIEWS["Risk"].scene(cauchy, cauchy.start())
    assert scene.chart is None and scene.recipe.command.startswith("propto risk")
