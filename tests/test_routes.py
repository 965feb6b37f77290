"""Every route is taken by some model, and every shortcut agrees with the general way, within the stated errors."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import propto as pp
from propto import parallel
from propto.inference import routes as engines
from propto.marginals import routes as marginals
from propto.routing import Shortcut, switched

SHORTCUTS = [*map(str, Shortcut), *(route.name for route in (*engines.ROUTES, *marginals.ROUTES) if route.is_shortcut)]

LOCATION = "m ~ Normal(0, 3); s ~ LogNormal(0, 0.5)"
COUNTS = "k ~ Binomial(n, logit=u[g])"
POOLED = f"{LOCATION}; u[g] ~ Normal(m, s); {COUNTS}"
NORMAL_GROUPS = f"{LOCATION}; u[g] ~ Normal(m, s); k ~ Normal(u[g], 1)"
ONE_SHARED = f"m ~ Normal(0, 2); u[g] ~ Normal(m, 1); {COUNTS}"
RATES = "p[g] ~ Beta(2, 8); k ~ Binomial(n, p[g])"
ROBUST = f"{LOCATION}; x ~ StudentT(4, m, s)"
ARMS = "a ~ Beta(20, 80); b ~ Beta(25, 75); c ~ Gamma(30, 2); d ~ Gamma(35, 2)"
LOGISTIC = "b ~ Normal(0, 2, size=4); y ~ Bernoulli(logit=X @ b)"
CONJUGATE = "v ~ InverseGamma(3, 2); m ~ Normal(0, var=10 * v); x ~ Normal(m, var=v)"
LEAVES = "m ~ Normal(0, 1); a ~ Logistic(m, 1); b ~ Logistic(m, 1); x ~ Poisson(exp(a)); y ~ Poisson(exp(b))"
TALLIES = {"x": [1, 2, 2], "y": [3, 4, 2]}
CROSSED = "a[g] ~ Normal(0, 1); b[h] ~ Normal(0, 1); y ~ Normal(a[g] + b[h], 1)"
TWO_FACTORS = CROSSED.replace("Normal(0, 1)", "Normal(0, 2)")
CURVE = "a ~ Normal(0, 3); s ~ LogNormal(0, 0.5); f[g] ~ Smooth(s)"
WAVY = {"g": range(8), "y": [1, 3, 4, 6, 5, 3, 1, 1]}
POOLED_CROSSED = "s ~ LogNormal(0, 0.5); " + CROSSED.replace("a[g] ~ Normal(0, 1)", "a[g] ~ Normal(0, s)")
SLOPED = f"{LOCATION}; b ~ Normal(0, 2); t ~ Gamma(2, 2); u[g] ~ Normal(m, s); y ~ Normal(u[g] + b * x, t)"
RATED = (
    f"{LOCATION}; v ~ Gamma(2, 2); w ~ HalfNormal(1); t ~ Gamma(2, 2); a[g] ~ Normal(0, s); b[h] ~ Normal(0, v); "
    "c[k] ~ Normal(0, w); y ~ Normal(m + a[g] + b[h] + c[k], t)"
)
THREE = "a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ Normal(0, 1); y ~ Poisson(exp(a + b * x + c * z))"
CELLS = {"g": [0, 0, 1, 1], "h": [0, 1, 0, 1], "y": [0.3, -1.0, 1.2, 0.1]}


def trials(groups, fewest=20, most=60):
    rng = np.random.default_rng(groups)
    n = rng.integers(fewest, most + 1, groups)
    return {"g": np.arange(groups), "n": n, "k": rng.binomial(n, 1 / (1 + np.exp(rng.normal(0.5, 1, groups))))}


def measured(groups):
    return {"g": np.arange(groups), "k": np.random.default_rng(groups).normal(0, 2, groups)}


def sloped(groups):
    rng = np.random.default_rng(groups)
    g, x = np.arange(2 * groups) // 2, rng.normal(size=2 * groups)
    return {"g": g, "x": x, "y": rng.normal(size=groups)[g] + rng.normal(x)}


def rated():
    """Two large groupings that are crossed, and a small one that holds the second."""
    rng = np.random.default_rng(0)
    g, h = np.arange(12_000) // 12, rng.integers(350, size=12_000)
    mean = rng.normal(0, 0.5, 1000)[g] + rng.normal(0, 0.7, 350)[h] + rng.normal(0, 0.2, 9)[h % 9]
    return {"g": g, "h": h, "k": h % 9, "y": rng.normal(mean)}


def flags(trials=1):
    rng = np.random.default_rng(0)
    g, h = np.divmod(np.arange(240), 6)
    return {"g": g, "h": h, "y": rng.binomial(trials, 1 / (1 + np.exp(rng.normal(size=40)[g] + rng.normal(size=6)[h])))}


def crossed_effects(law):
    return f"{LOCATION}; a[g] ~ Normal(0, s); b[h] ~ Normal(0, 1); y ~ " + law.format("m + a[g] + b[h]")


def rows(count):
    return {"x": np.random.default_rng(count).standard_t(4, count)}


def outcomes(count):
    rng = np.random.default_rng(count)
    X = rng.normal(size=(count, 4))
    return {"X": X, "y": 1.0 * (rng.random(count) < 1 / (1 + np.exp(-X @ [1, -0.5, 0, 0.3])))}


# For each shortcut: whether it is taken, the model, its data, and the expressions to ask about.
CASES = {
    "control variates": [
        (True, LOGISTIC, outcomes(300), ["b[0]", "b[1] - b[2]"]),
        (False, LOGISTIC, outcomes(15), ["b[0]"]),
    ],
    "multilevel": [
        (True, POOLED_CROSSED, CELLS, ["s", "a", "a[0] - b[1]"]),
        (True, SLOPED, sloped(401), ["m", "s", "u[3]"]),
        (False, SLOPED, sloped(400), ["m"]),
    ],
    "mixture of Normals": [
        (True, POOLED_CROSSED, CELLS, ["a[0] - b[1]", "s * b[0] + 1"]),
        (False, POOLED_CROSSED, CELLS, ["a[0] * b[1]"]),
    ],
    "regressed scales": [(True, SLOPED, sloped(2500), ["m", "s", "t", "u[3]"]), (False, SLOPED, sloped(401), ["m"])],
    "sparing search": [
        (True, SLOPED, sloped(30_000), ["m", "s", "t", "u[3]"]),
        (True, RATED, rated(), ["m", "s", "v", "w", "t", "b[3]", "c[1]"]),
        (False, SLOPED, sloped(2500), ["m"]),
    ],
    "leaves in single precision": [
        (True, crossed_effects("Bernoulli(logit={})"), flags(), ["s", "m", "a"]),
        (True, crossed_effects("NegativeBinomial(mean=exp({}), r=1e9)"), flags(), ["s", "m"]),
        (False, crossed_effects("Bernoulli(Phi({}))"), flags(), ["m"]),
        (False, crossed_effects("Binomial(10000000, logit={})"), flags(10**7), ["s", "m", "a[3] + b[1]"]),
    ],
    "folded logarithms": [
        (True, LOGISTIC, outcomes(300), ["b[0]"]),
        (True, ROBUST, rows(41), ["m", "s"]),
        (True, "m ~ Normal(0, 3); x ~ Cauchy(m, 1)", rows(5001), ["m"]),
        (True, "m ~ Normal(0, 3); x ~ Mixture([0.3, 0.7], [Normal(m, 1), Normal(0, 3)])", rows(5001), ["m"]),
        (True, f"{LOCATION}; x ~ Mixture([0.3, 0.7], [Normal(m, s), Normal(0, 3)])", rows(27), ["m", "s"]),
        (False, ROBUST, rows(7), ["m"]),
        (False, ROBUST, {"x": np.round(rows(200)["x"])}, ["m"]),
    ],
    "groups as coefficients": [
        (True, CROSSED, CELLS, ["a", "a[0] - b[1]"]),
        (False, NORMAL_GROUPS, measured(6), ["m"]),
    ],
    "identical groups": [
        (True, ONE_SHARED, trials(16, 3, 3), ["m", "u"]),
        (True, f"u[g] ~ Normal(0, 1); {COUNTS}", trials(40, 3, 4), ["u", "u[3] - u[7]", "exp(u)"]),
        (False, ONE_SHARED, trials(15, 3, 3), ["m"]),
        (False, ONE_SHARED, trials(16), ["m"]),
    ],
    "Gaussian block": [
        (True, "a ~ Normal(0, 2); b ~ Normal(1, 3); y ~ Normal(a + b * x, 1)", TALLIES, ["a", "b", "a + 2 * b"]),
        (False, "a ~ HalfNormal(2); b ~ HalfNormal(3); y ~ Normal(a + b * x, 1)", TALLIES, ["a"]),
    ],
    "a smooth in its basis": [
        (True, f"{CURVE}; y ~ Normal(a + f[g], 1)", WAVY, ["f", "a + f"]),
        (False, f"{CURVE}; y ~ Normal(a + f[g], 1)", WAVY, ["f[2]"]),
    ],
    "spectral convergence": [
        (True, ROBUST, rows(20), ["m", "s", "m / s"]),
        (False, ROBUST, rows(20), ["abs(m)"]),
    ],
    "leaves one by one": [
        (True, f"{LEAVES}; c ~ Logistic(m, 1); z ~ Poisson(exp(c))", TALLIES | {"z": [1, 0, 2]}, ["m", "a", "c"]),
        (False, LEAVES, TALLIES, ["m"]),
    ],
    "log-concave bracketing": [
        (True, "m ~ Normal(0, 3); x ~ Logistic(m, 1)", rows(20), ["m"]),
        (True, f"u[g] ~ Normal(0, 10); {COUNTS}", trials(12, 1, 3), ["u"]),
        (False, "m ~ Normal(0, 3); x ~ Cauchy(m, 1)", rows(20), ["m"]),
    ],
    "moments within steep tails": [
        (True, "m ~ Normal(0, 3); x ~ Cauchy(m, 1)", rows(20), ["m"]),
        (True, "m ~ Cauchy(0, 3); x ~ Cauchy(m, 1)", rows(8), ["m"]),
        (True, "s ~ HalfCauchy(1); x ~ Cauchy(s - 1, 1)", rows(40), ["s"]),
        (True, "m[g] ~ Normal(0, 3); x ~ Cauchy(m[g], 1)", rows(12) | {"g": np.arange(12) % 3}, ["m"]),
        (False, "m ~ Cauchy(0, 3); x ~ Cauchy(m, 1)", rows(3), ["m"]),
    ],
    "inner trapezoid rule": [
        (True, POOLED, trials(6), ["m", "s"]),
        (True, f"m ~ Normal(0, 2); u[g] ~ Normal(m, 8); {COUNTS}", trials(6, 1, 2), ["m"]),
        (False, NORMAL_GROUPS, measured(6), ["m"]),
    ],
    "short sums": [
        (
            True,
            "m ~ Gamma(8, 1); N[g] ~ Poisson(m); x ~ Binomial(N[g], 0.4)",
            {"x": [1, 2, 2], "g": [0, 0, 1]},
            ["m", "N"],
        ),
        (True, "m ~ Gamma(600, 1); N[g] ~ Poisson(m); x ~ Binomial(N[g], 0.01)", {"x": [1, 2], "g": [0, 0]}, ["N"]),
        (False, "N ~ Poisson(8); x ~ Binomial(N, 0.4)", {"x": [1, 2]}, ["N"]),
    ],
    "thinned rows": [(True, ROBUST, rows(1500), ["m", "s"]), (False, ROBUST, rows(100), ["m"])],
    "polynomial surrogate": [
        (True, ROBUST, rows(1000), ["m", "s", "m / s"]),
        (True, POOLED, trials(600), ["m", "s"]),
        (False, ROBUST, rows(290), ["m"]),
        (True, "m ~ Normal(0, 3); x ~ Cauchy(m, 1)", rows(501), ["m"]),
        (False, "m ~ Normal(0, 3); x ~ Cauchy(m, 1)", rows(500), ["m"]),
    ],
    "interpolated grid": [(True, POOLED, trials(3, 3, 6), ["u"]), (False, ROBUST, rows(10), ["m / s"])],
    "linear formula": [
        (True, "a ~ Normal(0, 2); b ~ Normal(1, 3); y ~ Normal(a + b * x, 1)", TALLIES, ["a", "1 - a + 2 * b"]),
        (True, "p ~ Dirichlet([2, 3, 4])", {}, ["p[1]", "1 - 2 * p[0]"]),
        (False, "a ~ Normal(0, 2); b ~ Normal(1, 3); y ~ Normal(a + b * x, 1)", TALLIES, ["exp(a / 3)"]),
    ],
    "Student's t": [(True, CONJUGATE, rows(5), ["m", "2 - 3 * m"]), (False, CONJUGATE, rows(5), ["m + v"])],
    "Cornish-Fisher": [
        (True, LOGISTIC, outcomes(300), ["b[0]", "b[0] + b[3]", "exp(b[1])", "1 - expit(b[2])"]),
        (False, LOGISTIC, outcomes(300), ["b[0] * b[1]"]),
    ],
    "shared panels": [(True, ONE_SHARED, trials(150), ["u"]), (False, ONE_SHARED, trials(60), ["u"])],
    "formulas for a few groups": [
        (True, RATES, trials(64), ["p[1] - p[0]", "p / p[5]"]),
        (False, RATES, trials(63), ["p[1] - p[0]"]),
    ],
    "merged independent parts": [(True, ARMS, {}, ["b * d - a * c"]), (False, ARMS, {}, ["b * d - a"])],
    "moments of independent parts": [
        (True, ARMS, {}, ["a * c", "b * d - a", "1 - c / d"]),
        (False, ARMS, {}, ["a / (a + b)"]),
    ],
    "node compression": [(True, NORMAL_GROUPS, measured(101), ["u"]), (False, NORMAL_GROUPS, measured(100), ["u"])],
    "tabulated density": [(True, ARMS, {}, ["b / a"]), (False, ARMS, {}, ["log(a)"])],
    "listed discrete values": [
        (True, "N ~ Poisson(8); M ~ Poisson(3); x ~ Binomial(N, 0.3)", {"x": [1, 2]}, ["N / 5", "N * M"]),
        (False, "N ~ Poisson(8); r ~ Gamma(3, 1); x ~ Binomial(N, 0.3)", {"x": [1, 2]}, ["N * r"]),
    ],
}


def answers(shortcut, text, data, expressions):
    """Numbers, each with its stated error."""
    post = pp.Model(text).fit(**data)
    found = [
        (post.log_evidence, {"NUTS": 0.05}.get(max(post.routes.values()), 0.005) if post.method == "sampling" else 1e-5)
    ]
    for each in map(post.__getitem__, expressions):
        sd, error = each.std(), each.interval_error()
        found += [(each.mean(), each.error * sd), *((x, error * sd) for x in (sd, each.median(), *each.interval()))]
        if shortcut == "tabulated density":  # it serves only searches, which state no error
            found += [(x, 1e-5 * sd) for x in (each.mode(), *each.hdi())]
    return found


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_a_shortcut_agrees_with_the_general_way(shortcut):
    assert {case[0] for case in CASES[shortcut]} == {True, False}
    for applies, *job in CASES[shortcut]:
        with switched() as taken:
            quick = answers(shortcut, *job)
        assert (shortcut in taken) == applies, job[0]
        with switched(shortcut) as taken:
            general = answers(shortcut, *job)
        assert shortcut not in taken
        for (a, error), (b, other) in zip(quick, general, strict=True):
            assert np.all(np.abs(a - b) <= error + other + 1e-10 * (1 + np.abs(b))), job[0]


ENGINES = {
    "multilevel": (POOLED_CROSSED, CELLS),
    "groups as coefficients": (TWO_FACTORS, CELLS),
    "grid": (ROBUST, rows(20)),
    "nested quadrature": ("N ~ Poisson(8); t ~ Normal(0, 1); x ~ Binomial(N, logit=t)", {"x": [1, 2]}),
    "control variates": (LOGISTIC, outcomes(300)),
    "importance sampling": (LOGISTIC, outcomes(15)),
    "triple nested quadrature": (THREE, {"y": [3], "x": [0.5], "z": [0.3]}),
    "NUTS": (CROSSED, CELLS),
}
MARGINALS = {
    "mixture of Normals": (POOLED_CROSSED, CELLS, "a"),
    "a smooth in its basis": (f"{CURVE}; y ~ Normal(a + f[g], 1)", WAVY, "f"),
    "group by group": (TWO_FACTORS, CELLS, "a"),
    "joint draws": (CROSSED, CELLS, "a"),
    "picked groups apart": (RATES, trials(3), "p - p[0]"),
    "fitted law": (ARMS, {}, "a"),
    "linear formula": ("p ~ Dirichlet([2, 3, 4])", {}, "p[1]"),
    "Student's t": (CONJUGATE, rows(5), "m"),
    "Cornish-Fisher": (LOGISTIC, outcomes(300), "b[0]"),
    "weighted sample": (LOGISTIC, outcomes(15), "b[0]"),
    "coordinates near bounds": ("a ~ Gamma(0.01, 1); b ~ Gamma(0.01, 1)", {}, "a < b"),
    "conditional probabilities": (ARMS, {}, "a < b"),
    "enumeration": ("N ~ Poisson(8)", {}, "N / 5"),
    "shared panels": (ONE_SHARED, trials(150), "u"),
    "piecewise Rao-Blackwellisation": (ARMS, {}, "max(a, b)"),
    "tail sums for floors": (ARMS, {}, "floor(c + d)"),
    "Rao-Blackwellisation": (ARMS, {}, "b / a"),
}


@cache
def crossed():
    pytest.importorskip("nutpie")
    with switched("groups as coefficients"):
        return pp.fit(CROSSED, CELLS)


def fitted(text, data):
    with switched(*(("grid", "control variates", "importance sampling") if text == THREE else ())):
        return crossed() if text == CROSSED else pp.fit(text, **data)


@pytest.mark.parametrize("place", range(len(engines.ROUTES)))
def test_each_engine_is_taken_and_the_earlier_ones_say_why_not(place):
    names = [route.name for route in engines.ROUTES]
    routes = fitted(*ENGINES[names[place]]).routes
    assert set(routes.values()) == {names[place]}
    for route in routes.values():
        assert list(route.declined) == names[:place]
        assert all(route.declined.values())


@pytest.mark.parametrize("name", [route.name for route in marginals.ROUTES])
def test_each_route_to_a_marginal_is_taken(name):
    text, data, expression = MARGINALS[name]
    assert fitted(text, data)[expression].route == name


def test_the_routes_of_planned_steps_and_of_copies():
    post = pp.fit("m ~ Cauchy(0, 1); u[g] ~ Normal(m, 2); k ~ Normal(u[g], 1)", measured(3))
    assert post.routes == {"m": "adaptive quadrature", "u": "closed form"}
    assert post.predictive("k", g=0).route is None
    route = pickle.loads(pickle.dumps(post["u"].route))
    assert (route, route.declined) == (post["u"].route, post["u"].route.declined)


def test_nested_quadrature_agrees_with_the_grid():
    with switched("grid"):
        nested = pp.fit(ROBUST, rows(20))
    grid = pp.fit(ROBUST, rows(20))
    assert (nested.routes["m"], grid.routes["m"]) == ("nested quadrature", "grid")
    assert nested["s"].mean() == pytest.approx(grid["s"].mean(), abs=1e-6 * grid["s"].std())


def test_three_nested_integrals_agree_with_one_over_the_predictor():
    post, sd = fitted(*ENGINES["triple nested quadrature"]), np.sqrt(1 + 0.5**2 + 0.3**2)
    t, step = np.linspace(-12, 6, 1801, retstep=True)
    mass = np.exp(3 * t - np.exp(t) - (t / sd) ** 2 / 2) / (6 * sd * np.sqrt(2 * np.pi)) * step
    assert post.log_evidence == pytest.approx(np.log(mass.sum()), abs=1e-8)


def test_the_switch_reaches_a_fits_workers_and_no_other_thread():
    with ThreadPoolExecutor(1) as others:
        others.submit(int).result()
        with switched(Shortcut.SURROGATE):
            assert not any(parallel.each_block(lambda _: np.ones(10**5).sum() and Shortcut.SURROGATE.take(), range(64)))
            assert others.submit(Shortcut.SURROGATE.take).result()
    assert Shortcut.SURROGATE.take()
