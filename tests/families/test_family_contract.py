"""Every spelling of every family, against scipy.stats."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from resolving import SCALAR, log_likelihood, resolved, value
from scipy import integrate, stats

from propto.algebra.build import symbol
from propto.families import FAMILIES
from propto.model.distributions.distribution import Draw, Standard


class HalfStudent(stats.rv_continuous):
    """SciPy has none, so its t is folded."""

    def _pdf(self, x, df):
        return 2 * stats.t.pdf(x, df)

    def _cdf(self, x, df):
        return stats.f.cdf(x**2, 1, df)

    def _sf(self, x, df):
        return 2 * stats.t.sf(x, df)

    def _munp(self, n, df):
        return integrate.quad(lambda x: x**n * self._pdf(x, df.item()), 0, np.inf, epsabs=0, epsrel=1e-12)[0]


class Skewed(type(stats.skewnorm)):
    """SciPy's own short tail is a quadrature with only eight digits."""

    def _sf(self, x, a):
        def tail(x, a):
            return integrate.quad(stats.skewnorm._pdf, x, np.inf, args=(a,), epsabs=0, epsrel=1e-12)[0]

        return np.vectorize(tail)(x, a)


HALF_T, SKEWED = HalfStudent(a=0), Skewed()
CASES = [
    ("Normal", {"mean": -1.7, "sd": 2.3}, stats.norm(-1.7, 2.3)),
    ("Normal", {"mean": -1.7, "var": 6.25}, stats.norm(-1.7, 2.5)),
    ("Normal", {"mean": -1.7, "precision": 16}, stats.norm(-1.7, 0.25)),
    ("LogNormal", {"meanlog": 0.4, "sdlog": 0.7}, stats.lognorm(0.7, scale=math.exp(0.4))),
    ("LogNormal", {"meanlog": 0.4, "varlog": 0.49}, stats.lognorm(0.7, scale=math.exp(0.4))),
    ("HalfNormal", {"sd": 2.3}, stats.halfnorm(scale=2.3)),
    ("HalfCauchy", {"scale": 2.3}, stats.halfcauchy(scale=2.3)),
    ("StudentT", {"df": 4.5, "loc": -1.7, "scale": 2.3}, stats.t(4.5, -1.7, 2.3)),
    ("HalfStudentT", {"df": 4.5, "scale": 2.3}, HALF_T(4.5, scale=2.3)),
    ("SkewNormal", {"loc": -1.7, "scale": 2.3, "alpha": 3}, stats.skewnorm(3, -1.7, 2.3)),
    ("SkewNormal", {"loc": -1.7, "scale": 2.3, "alpha": -0.4}, SKEWED(-0.4, -1.7, 2.3)),
    ("LogLogistic", {"shape": 4.5, "scale": 3}, stats.burr12(4.5, 1, scale=3)),
    *[
        ("Triangular", {"lower": -1.75, "mode": 4 * c - 1.75, "upper": 2.25}, stats.triang(c, -1.75, 4))
        for c in (0, 0.25, 1)
    ],
    *[("GEV", {"loc": -1.5, "scale": 2, "shape": c}, stats.genextreme(-c, -1.5, 2)) for c in (-0.25, 0, 0.25)],
    *[("GeneralizedPareto", {"scale": 2, "shape": c}, stats.genpareto(c, scale=2)) for c in (-0.25, 0, 1e-12, 0.25)],
    ("Cauchy", {"loc": -1.7, "scale": 2.3}, stats.cauchy(-1.7, 2.3)),
    ("Laplace", {"loc": -1.7, "scale": 2.3}, stats.laplace(-1.7, 2.3)),
    ("Logistic", {"loc": -1.7, "scale": 2.3}, stats.logistic(-1.7, 2.3)),
    ("Gumbel", {"loc": -1.7, "scale": 2.3}, stats.gumbel_r(-1.7, 2.3)),
    ("Uniform", {"lower": -1.75, "upper": 2.25}, stats.uniform(-1.75, 4)),
    ("LogUniform", {"lower": 0.3, "upper": 17}, stats.loguniform(0.3, 17)),
    ("Beta", {"alpha": 2.5, "beta": 7.2}, stats.beta(2.5, 7.2)),
    ("Beta", {"mean": 0.3, "concentration": 12}, stats.beta(3.6, 8.4)),
    ("BetaPrime", {"alpha": 2.5, "beta": 7.2, "scale": 3}, stats.betaprime(2.5, 7.2, scale=3)),
    ("Gamma", {"shape": 2.5, "rate": 4}, stats.gamma(2.5, scale=0.25)),
    ("Gamma", {"shape": 2.5, "scale": 4}, stats.gamma(2.5, scale=4)),
    ("Gamma", {"shape": 2.5, "mean": 10}, stats.gamma(2.5, scale=4)),
    ("InverseGamma", {"shape": 4.5, "scale": 3}, stats.invgamma(4.5, scale=3)),
    ("ChiSquared", {"df": 4.5}, stats.chi2(4.5)),
    ("Exponential", {"rate": 4}, stats.expon(scale=0.25)),
    ("Exponential", {"scale": 4}, stats.expon(scale=4)),
    ("Weibull", {"shape": 1.7, "scale": 3}, stats.weibull_min(1.7, scale=3)),
    ("Rayleigh", {"scale": 2.3}, stats.rayleigh(scale=2.3)),
    ("Pareto", {"shape": 4.5, "scale": 3}, stats.pareto(4.5, scale=3)),
    ("Lomax", {"shape": 4.5, "scale": 3}, stats.lomax(4.5, scale=3)),
    ("InverseGaussian", {"mean": 1.5, "shape": 4}, stats.invgauss(1.5 / 4, scale=4)),
    ("VonMises", {"loc": 0.6, "kappa": 2.3}, stats.vonmises_line(2.3, 0.6)),
    ("Bernoulli", {"p": 0.3}, stats.bernoulli(0.3)),
    ("Bernoulli", {"logit": math.log(3 / 7)}, stats.bernoulli(0.3)),
    ("Binomial", {"n": 47, "p": 0.3}, stats.binom(47, 0.3)),
    ("Binomial", {"n": 47, "logit": math.log(3 / 7)}, stats.binom(47, 0.3)),
    ("Poisson", {"rate": 6.3}, stats.poisson(6.3)),
    ("Geometric", {"p": 0.3}, stats.geom(0.3)),
    ("NegativeBinomial", {"r": 2.5, "p": 0.2}, stats.nbinom(2.5, 0.2)),
    ("NegativeBinomial", {"dispersion": 2.5, "p": 0.2}, stats.nbinom(2.5, 0.2)),
    ("NegativeBinomial", {"mean": 10, "dispersion": 2.5}, stats.nbinom(2.5, 0.2)),
    ("NegativeBinomial", {"mean": 10, "r": 2.5}, stats.nbinom(2.5, 0.2)),
    ("BetaBinomial", {"n": 13, "alpha": 2.5, "beta": 4.2}, stats.betabinom(13, 2.5, 4.2)),
    ("Hypergeometric", {"population": 30, "successes": 22, "draws": 12}, stats.hypergeom(30, 22, 12)),
    ("DiscreteUniform", {"lower": -3, "upper": 8}, stats.randint(-3, 9)),
]
EVERY_SHAPE = {"GEV": (-math.inf, math.inf), "GeneralizedPareto": (0, math.inf)}  # the support, if the shape is unknown


class Case:
    """A family with its arguments as symbols, or written out as numbers, which the algebra folds."""

    def __init__(self, name, arguments, reference, literal):
        text = ", ".join(f"{keyword}={number if literal else keyword}" for keyword, number in arguments.items())
        scalars = {} if literal else dict.fromkeys(arguments, SCALAR)
        self.law = resolved(f"x ~ {name}({text})", observed="", **scalars).distributions["x"]
        self.reference, self.arguments = reference, {k: np.float64(v) for k, v in arguments.items()}
        lower, upper = reference.support()
        self.inside = reference.ppf([1e-4, 0.03, 0.3, 0.6, 0.97, 1 - 1e-4])
        self.outside = np.array([end for end in (lower - 1, lower - 40, upper + 1, upper + 40) if math.isfinite(end)])

    def at(self, e, points=0.0):
        return value(e, {**self.arguments, "x": points, "point": points})

    def log_density(self, points):
        return (self.reference.logpmf if self.integer else self.reference.logpdf)(points)

    @property
    def integer(self):
        return isinstance(self.reference.dist, stats.rv_discrete)


@pytest.fixture(
    params=[(*case, literal) for case in CASES for literal in (False, True)],
    ids=lambda p: f"{p[0]}-{'-'.join(p[1])}-{p[3]}",
)
def case(request):
    return Case(*request.param)


def test_every_spelling_is_covered():
    declared = {(name, frozenset(each.keywords)) for name, family in FAMILIES.items() for each in family.spellings}
    assert declared == {(name, frozenset(arguments)) for name, arguments, _ in CASES}


def test_support_and_density(case):
    family, shape = case.law.family.name, case.law.arguments[-1]
    ends = EVERY_SHAPE.get(family) if shape.free else None
    assert_allclose([case.at(case.law.lower), case.at(case.law.upper)], ends or case.reference.support(), rtol=1e-15)
    points = np.concatenate([case.inside, case.inside + 0.25, case.outside])
    assert_allclose(case.at(case.law.log_density, points), case.log_density(points), rtol=1e-11, atol=1e-12)


def test_cdf_and_sf(case):
    points, point = np.concatenate([case.inside, case.inside + 0.25, case.outside]), symbol("point")
    counted = np.floor(points) if case.integer else points
    assert_allclose(np.exp(case.at(case.law.log_cdf(point), points)), case.reference.cdf(counted), rtol=1e-9)
    assert_allclose(np.exp(case.at(case.law.log_sf(point), points)), case.reference.sf(counted), rtol=1e-9)
    before = case.reference.cdf(np.ceil(points) - 1 if case.integer else points)
    assert_allclose(np.exp(case.at(case.law.log_cdf(point, before=True), points)), before, rtol=1e-9)


def test_far_tails(case):
    """Wherever the support has no end, less than 1e-15 of the mass lies further out than the point."""
    point, (lower, upper) = symbol("point"), case.reference.support()
    left, right = case.inside[[0, -1]]
    while math.isinf(lower) and case.reference.cdf(left) > 1e-15:
        left -= (case.inside[2] - left) / 5
    while math.isinf(upper) and case.reference.sf(right) > 1e-15:
        right += (right - case.inside[2]) / 5
    assert_allclose(np.exp(case.at(case.law.log_cdf(point), left)), case.reference.cdf(left), rtol=1e-9)
    assert_allclose(np.exp(case.at(case.law.log_sf(point), right)), case.reference.sf(right), rtol=1e-9)


def test_moments(case):
    for formula, expected in ((case.law.mean, case.reference.mean()), (case.law.variance, case.reference.var())):
        if formula is not None:
            found = case.at(formula)
            assert found == pytest.approx(expected, rel=1e-9) if math.isfinite(expected) else not math.isfinite(found)


@pytest.mark.parametrize("case", [(*each, False) for each in CASES if FAMILIES[each[0]].sums], ids=lambda p: p[0])
def test_the_sum_of_two_members_has_their_convolution(case):
    case = Case(*case)
    closure = case.law.family.sums
    adding, shared = closure.split(*case.law.arguments)
    total = Standard(FAMILIES[closure.family], symbol("x"), closure.join(*[2 * e for e in adding], *shared))
    for x in case.inside[2] + case.inside[2:4]:
        if case.integer:
            counts = np.arange(x + 1)
            expected = case.reference.pmf(counts) @ case.reference.pmf(x - counts)
        else:  # the two halves of the integral are mirror images
            pdf, lower = case.reference.pdf, case.reference.support()[0]
            expected = 2 * integrate.quad(lambda t, x=x, pdf=pdf: pdf(t) * pdf(x - t), lower, x / 2)[0]
        assert np.exp(case.at(total.log_density, x - 2 * closure.shift)) == pytest.approx(expected, rel=1e-7)


def test_sampler(case):
    drawn = case.law.sample(Draw(np.random.default_rng(1), case.arguments, (50, 400), value))
    expected = case.reference.cdf(case.inside[1:-1])
    found = (drawn[..., None] <= case.inside[1:-1]).mean(axis=(0, 1))
    assert np.all(np.abs(found - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / drawn.size))


@pytest.mark.parametrize(
    ("text", "huge", "x", "limit"),
    [
        ("StudentT(t, 1, 2)", 1e100, 3.5, stats.norm(1, 2).logpdf(3.5)),
        ("NegativeBinomial(mean=4, dispersion=t)", 1e100, 7, stats.poisson(4).logpmf(7)),
        ("NegativeBinomial(mean=t + 4, dispersion=1)", 1e100, 7, -math.log(1e100)),
        ("BetaBinomial(40, 0.3 * t, 0.7 * t)", 1e15, 12, stats.binom(40, 0.3).logpmf(12)),
        ("Binomial(t, 4 / t)", 1e15, 7, stats.poisson(4).logpmf(7)),
        ("Hypergeometric(10 * t, 3 * t, 20)", 1e15, 7, stats.binom(20, 0.3).logpmf(7)),
        ("Beta(3, t)", 1e100, 2e-100, stats.gamma(3).logpdf(2) + math.log(1e100)),
        ("Weibull(4, t)", 1e-100, 2e-100, stats.weibull_min(4).logpdf(2) + math.log(1e100)),
        ("Bernoulli(logit=t)", -1e100, 1, -1e100),
        ("Normal(t, 1)", 1e15, 1e15 + 2, stats.norm.logpdf(2)),
        ("Truncated(Normal(0, t), lower=-1, upper=3)", 1e100, 2, -math.log(4)),
    ],
)
def test_densities_keep_their_digits(text, huge, x, limit):
    assert log_likelihood(resolved(f"x ~ {text}", t=SCALAR), t=huge, x=x) == pytest.approx(limit, rel=1e-11)


@pytest.mark.parametrize(
    ("text", "x", "sf"),
    [
        ("Normal(0, 1)", 45, lambda: mpmath.ncdf(-45)),
        ("Gumbel(0, 1)", 900, lambda: -mpmath.expm1(-mpmath.exp(-900))),
        ("Gamma(2.5, 1)", 2000, lambda: mpmath.gammainc(2.5, 2000, regularized=True)),
        ("Poisson(0.5)", 400, lambda: mpmath.gammainc(401, 0, 0.5, regularized=True)),
        ("Beta(0.01, 2)", 1e-30, lambda: 1 - mpmath.betainc(0.01, 2, 0, 1e-30, regularized=True)),
        ("StudentT(1e14, 0, 1)", 3, lambda: mpmath.ncdf(-3)),
        ("Cauchy(0, 1)", 1e200, lambda: 1 / (mpmath.pi * 1e200)),
    ],
)
def test_tails_keep_their_digits(text, x, sf):
    found = log_likelihood(resolved(f"x ~ Censored({text}, right=1)"), x=x)
    assert found == pytest.approx(float(mpmath.log(sf())), rel=1e-11)
