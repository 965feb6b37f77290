import pytest
from click.testing import CliRunner
from scipy import stats

import propto as pp
from propto.cli import main

COIN = "p ~ prior; x ~ Bernoulli(p)"


@pytest.mark.parametrize("prior", [stats.beta(2, 3), pp.elicit("Beta", mean=0.4, rows=5)])
def test_every_call_takes_one(prior):
    assert pp.derive(COIN, prior=prior).evaluate(x=[1, 0, 1]) == pytest.approx(4 / 8)
    assert pp.risk(COIN, rows=5, prior=prior).bayes_risk["bayes"] == pytest.approx(6 / (5 * 6 * 10))
    rival = pp.risk("p ~ Beta(2, 3); x ~ Bernoulli(p)", {"rival": COIN}, rows=5, prior=prior)
    assert rival.bayes_risk["rival"] == pytest.approx(6 / (5 * 6 * 10))
    assert pp.consistency("p ~ Beta(1, 1); x ~ Bernoulli(p)", COIN, prior=prior).consistent
    wins = [k for k in range(11) if stats.beta.sf(0.2, 2 + k, 13 - k) > 0.95]
    found = pp.power(COIN, "p > 0.2", truth={"p": prior}, rows=10, prior=prior)
    assert found == pytest.approx(stats.betabinom.pmf(wins, 10, 2, 3).sum())


def test_the_bayes_factor_command_takes_one():
    arguments = [COIN, "p ~ Point(0.5); x ~ Bernoulli(p)", "--set", "x=1,1", "--set", "prior=Beta(1, 1)"]
    assert "Bayes factor 1.333" in CliRunner().invoke(main, ["bayes-factor", *arguments]).output
