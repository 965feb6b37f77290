import json

import pytest
from click.testing import CliRunner
from scipy import stats

import propto as pp
from propto.cli import main

TRIAL = "p ~ Beta(1, 1); k ~ Binomial(n, p)"


def answer(*arguments):
    for options in ([], ["--json"]):
        result = CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_risk(tmp_path):
    model, picture = "t ~ Gamma(a, 2); x ~ Exponential(t)", tmp_path / "risk.svg"
    found = answer("risk", model, "bayes", "1 / mean(x)", "--rows", "2", "--set", "a=3", "--plot", str(picture))
    assert found["estimators"]["bayes"]["bayes_risk"] == pytest.approx(3 * 4 / (2**2 * 6))
    assert (found["best"], found["estimators"]["1 / mean(x)"]["bayes_risk"]) == ("bayes", "inf")
    assert picture.exists()


def test_consistency():
    found = answer("consistency", "p ~ Beta(a, a); x ~ Bernoulli(p)")
    assert (found["consistent"], found["basis"], found["limit"], found["table"]) == (True, "proof", "p", None)


def test_power():
    found = answer("power", TRIAL, "p > 0.2", "--looks", "n=20,40", "--truth", "p=Beta(8, 12)")
    assert found["success"][0] == pytest.approx(stats.betabinom.sf(6, 20, 8, 12))


def test_power_from_a_saved_posterior(tmp_path):
    pp.fit(TRIAL, k=7, n=20).save(tmp_path / "interim.propto")
    found = answer("power", str(tmp_path / "interim.propto"), "p > 0.2", "--set", "n=20")
    assert found["power"] == pytest.approx(stats.betabinom.sf(5, 20, 8, 14))


def test_sample_size():
    found = answer("sample-size", "m ~ Flat(); x ~ Normal(m, 1)", "m > 0", "--truth", "m=0.5")
    assert found["size"] == 25  # ((1.645 + 0.842) / 0.5)^2 is 24.7
