"""The option `accuracy`, on posteriors whose means are known."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import propto as pp
from propto.cli import main
from propto.errors import NotSettledError
from propto.routing import switched

FLAT = "y ~ Bernoulli(0.5 + sin(a + b + c + d) / 1e9)"  # ties the parameters together, and leaves their prior
SKEWED = f"a ~ Gamma(3, 2); b ~ Beta(2, 5); c ~ Normal(1, 2); d ~ Normal(a, 1); {FLAT}"


def test_importance_sampling_meets_it_and_keeps_it_in_files_and_updates(tmp_path):
    assert pp.fit(SKEWED, y=[1]).error > 0.002
    pp.fit(SKEWED, accuracy=0.002).save(tmp_path / "fit")
    post = pp.load(tmp_path / "fit").update(y=[0])
    assert abs(post["a"].mean() - 1.5) / np.sqrt(0.75) < post.error <= 0.002


def test_control_variates_meet_it():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=300), "z": rng.normal(size=300), "w": rng.normal(size=300), "y": rng.poisson(1, 300)}
    usual = pp.regress("y ~ x + z + w", data, family="poisson")
    post = pp.regress("y ~ x + z + w", data, family="poisson", accuracy=usual.error / 3)
    assert post.routes["b_x"] == "control variates"
    assert post.error <= usual.error / 3


def test_chains_meet_it_and_do_not_say_that_they_fall_short():
    with switched("importance sampling"):
        post = pp.fit(SKEWED, y=1, accuracy=0.05)
    assert post.routes["a"] == "NUTS"
    assert abs(post["a"].mean() - 1.5) / np.sqrt(0.75) < post.error <= 0.05
    assert "falls short" not in str(post)


def test_what_is_out_of_reach_is_refused():
    with pytest.raises(NotSettledError):
        pp.fit(SKEWED, y=1, accuracy=1e-9)


@pytest.mark.parametrize("accuracy", [0, -0.1, 1, True, "high", [0.1], np.nan])
def test_what_is_no_error_is_refused(accuracy):
    with pytest.raises(pp.ProptoError):
        pp.fit("p ~ Beta(1, 1); x ~ Bernoulli(p)", x=1, accuracy=accuracy)


def test_a_model_that_uses_the_name_keeps_it_as_data(tmp_path):
    model = "p ~ Beta(1, 1); accuracy ~ Bernoulli(p)"
    assert pp.fit(model, accuracy=[1, 1]).update(accuracy=[0])["p"].mean() == pytest.approx(3 / 5)
    assert pp.fit("p ~ Beta(accuracy, 1.5)", accuracy=0.5)["p"].mean() == pytest.approx(1 / 4)
    assert pp.regress("accuracy ~ 1", accuracy=[1.0, 2, 3])["b_Intercept"].mean() == pytest.approx(2)
    (tmp_path / "rows.csv").write_text("accuracy\n1\n1\n0\n")
    for data in ([str(tmp_path / "rows.csv")], ["--set", "accuracy=1,1,0"]):
        result = CliRunner().invoke(main, ["estimate", model, *data, "--of", "p", "--accuracy", "0.01", "--json"])
        assert json.loads(result.stdout)["p"]["estimate"] == pytest.approx(3 / 5)
