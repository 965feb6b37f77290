"""Exact values among censoring intervals. The right values integrate SciPy's distributions."""

import numpy as np
import pytest
from saved.examples import FOLDER
from scipy import integrate, stats

import propto as pp

INTERVALS, MIXED = {"x": [0, 1, 2], "u": [1, 3, np.inf]}, {"x": [3, 1, 6], "u": [3, 2, 6]}
ALL = {name: INTERVALS[name] + MIXED[name] for name in MIXED}
LAWS = {
    "Exponential(m)": lambda m: stats.expon(scale=1 / m),
    "Normal(m, 2)": lambda m: stats.norm(m, 2),
    "Poisson(m)": stats.poisson,
}


def integral(family, rows, times=lambda m: 1):
    def integrand(m):
        law, x, u = LAWS[family](m[:, None]), np.array(rows["x"]), np.array(rows["u"])
        exact = law.pmf(x) if family.startswith("Poisson") else law.pdf(x)
        return times(m) * m * np.exp(-m) * np.where(x == u, exact, law.sf(x) - law.sf(u)).prod(axis=1)

    return sum(integrate.fixed_quad(integrand, *ends, n=60)[0] for ends in [(0, 4), (4, 30)])


def mean(family, rows, of=lambda m: m):
    return pytest.approx(integral(family, rows, of) / integral(family, rows), rel=1e-6)


@pytest.mark.parametrize("family", LAWS)
def test_equal_ends_are_an_exact_value(family, tmp_path):
    pp.fit(f"m ~ Gamma(2, 1); x ~ Censored({family}, until=u)", MIXED).save(tmp_path / "a.propto")
    post = pp.load(tmp_path / "a.propto").update(INTERVALS)
    assert post["m"].mean() == mean(family, ALL)
    assert post.log_evidence == pytest.approx(np.log(integral(family, ALL)), rel=1e-6)
    assert post.predictive("x").sf(2) == mean(family, ALL, lambda m: LAWS[family](m).sf(2))


def test_a_file_from_before_there_were_exact_values_takes_them():
    post = pp.load(FOLDER / "intervals.propto")
    assert post["m"].mean() == mean("Exponential(m)", INTERVALS)
    assert post.update(MIXED)["m"].mean() == mean("Exponential(m)", ALL)


@pytest.mark.parametrize(("x", "u"), [(2, 1), (0, 0), (-1, -1)])
def test_impossible_ends_are_refused(x, u):
    with pytest.raises(pp.ProptoError):
        pp.fit("m ~ Gamma(2, 1); x ~ Censored(Weibull(m, 1), until=u)", x=[1, x], u=[2, u])
