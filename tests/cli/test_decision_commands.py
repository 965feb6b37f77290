import json
import math

import pytest
from click.testing import CliRunner
from scipy import stats

from propto.cli import main

COIN = ["p ~ Beta(2, 2); x ~ Bernoulli(p)", "--set", "x=1,1,0,1"]
SHOPS = ["r[g] ~ Gamma(2, 1); k ~ Poisson(r[g] * t)", "--set", "g=a,b", "--set", "k=4,0", "--set", "t=1,2"]


def run(*arguments):
    """The JSON, once the plain text has been seen to print too."""
    results = [CliRunner().invoke(main, [*arguments, *more], catch_exceptions=False) for more in ([], ["--json"])]
    assert [each.exit_code for each in results] == [0, 0], results[0].output
    return json.loads(results[1].output)


def test_predict(tmp_path):
    found = run("predict", *COIN, "--of", "x", "--rows", "20", "--above", "15")
    assert found["x"]["mean"] == pytest.approx(12.5)
    assert found["x > 15"]["probability"] == pytest.approx(stats.betabinom(20, 5, 3).sf(15))
    assert [row["mean"] for row in run("predict", *SHOPS, "--of", "k", "--at", "t=3")["k"]] == pytest.approx([9, 2])
    (tmp_path / "next.csv").write_text("g,t\na,1\nb,3\nc,1\n")
    assert run("predict", *SHOPS, "--of", "k", "--over", str(tmp_path / "next.csv"))["k"]["mean"] == pytest.approx(7)


def test_estimate():
    assert run("estimate", *COIN, "--of", "p")["p"] == pytest.approx({"estimate": 5 / 8, "expected_loss": 15 / 576})
    rows = run("estimate", *SHOPS, "--of", "r", "--loss", "(estimate - r)^2 / r")["r"]
    assert [row["estimate"] for row in rows] == pytest.approx([5 / 2, 1 / 3])


def test_check():
    found = run("check", *COIN, "--of", "sum(x)")
    assert found["p_value"] == pytest.approx(stats.betabinom(4, 5, 3).sf(2), abs=4 * found["error"])


def test_elicit():
    assert run("elicit", "Beta", "--mean", "0.2", "--rows", "10")["prior"] == "Beta(alpha=2, beta=8)"
    found = run("elicit", "Cauchy", "--quantile", "0.25", "-3", "--set", "loc=1")
    assert found["arguments"] == pytest.approx({"loc": 1, "scale": 4})


def test_sensitivity():
    swept = run("sensitivity", "p ~ Beta(a, a); x ~ Bernoulli(p)", *COIN[1:], "--set", "a=1,10")
    assert [row["mean"] for row in swept["table"]] == pytest.approx([4 / 6, 13 / 24])
    swept = run(
        "sensitivity", "p ~ prior; x ~ Bernoulli(p)", *COIN[1:], "--prior", "Beta(1, 1)", "--prior", "Beta(1, 5)"
    )
    assert [row["mean"] for row in swept["table"]] == pytest.approx([4 / 6, 4 / 10])


def test_bayes_factor():
    models = "p ~ Beta(a, a); k ~ Binomial(n, p)", "p ~ Point(0.5); k ~ Binomial(n, p)"
    found = run("bayes-factor", *models, "--set", "k=16", "--set", "n=20", "--set", "a=1")
    assert found["bayes_factor"] == pytest.approx(2**20 / 21 / math.comb(20, 16))
    found = run("bayes-factor", *models, "--set", "k=2000", "--set", "n=2000", "--set", "a=1")
    assert found["bayes_factor"] == "5.738e+598"
