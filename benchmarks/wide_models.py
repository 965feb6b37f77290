"""Varied models, small and large, each with data and with questions to ask of its posterior."""

from typing import NamedTuple

import numpy as np
import samples


class Case(NamedTuple):
    text: str
    data: dict
    parameter: str
    expression: str  # of several parameters, where there are several
    predicted: str = "x"
    inputs: dict | None = None  # of the predicted row


def cases():
    rng = np.random.default_rng(0)

    def normal(rows):
        return {"x": rng.normal(1, 2, rows)}

    def positive(rows):
        return {"x": rng.gamma(2, 1.5, rows)}

    def counts(rows):
        return {"x": rng.negative_binomial(3, 0.4, rows)}

    def line(rows):
        t = rng.normal(size=rows)
        return {"t": t, "x": 1 + 0.5 * t + rng.normal(size=rows)}

    def grouped(groups, rows):
        g = np.repeat(np.arange(groups), rows)
        return {"g": g, "x": rng.normal(rng.normal(size=groups)[g])}

    location = "m ~ Normal(0, 10); s ~ HalfNormal(5)"
    regression = "a ~ Normal(0, 5); b ~ Normal(0, 5)"
    trials, ten = "k ~ Binomial(n, p[g])", {"n": 10, "g": 0}
    schools = f"{location}; u[g] ~ Normal(m, s); x ~ Normal(u[g], 1)"
    # fmt: off
    return {
        "coin": Case("p ~ Beta(1, 3); x ~ Bernoulli(p)", samples.coin(rng, 20), "p", "p / (1 - p)"),
        "Poisson, 1e6 rows": Case("r ~ Gamma(2, 1); x ~ Poisson(r)", counts(10**6), "r", "exp(-r)"),
        "uniform's end": Case("t ~ Pareto(2, 1); x ~ Uniform(0, t)", positive(12), "t", "t / 2"),
        "Jeffreys": Case("r ~ Jeffreys(); x ~ Exponential(r)", positive(30), "r", "1 / r"),
        "spike and slab": Case("m ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 2)]); x ~ Normal(m, 2)",
                               normal(10), "m", "abs(m)"),
        "unknown trials": Case("N ~ Poisson(40); x ~ Binomial(N, 0.2)", counts(8), "N", "N / 5"),
        "own density": Case("t ~ Density(1 / (1 + t^4), lower=0); x ~ Rayleigh(t)", positive(40), "t", "t^2"),
        "Laplace": Case("m ~ Normal(0, 5); x ~ Laplace(m, 1)", normal(200), "m", "exp(m)"),
        "logistic location, 1e5 rows": Case("m ~ Flat(); x ~ Logistic(m, 1)", normal(10**5), "m", "m^2"),
        "angle": Case("m ~ Uniform(-pi, pi); x ~ VonMises(m, 2)", {"x": rng.vonmises(1, 2, 50)}, "m", "cos(m)"),
        "normal, conjugate": Case("v ~ InverseGamma(2, 2); m ~ Normal(0, var=10 * v); x ~ Normal(m, var=v)",
                                  normal(25), "m", "m / sqrt(v)"),
        "normal, 1e6 rows": Case(f"{location}; x ~ Normal(m, s)", normal(10**6), "s", "m + 2 * s"),
        "Student t": Case(f"{location}; x ~ StudentT(4, m, s)", normal(300), "m", "m / s"),
        "Gumbel": Case(f"{location}; x ~ Gumbel(m, s)", positive(60), "s", "m + 4.6 * s"),
        "negative binomial": Case("m ~ LogNormal(1, 1); r ~ Gamma(2, 0.5); x ~ NegativeBinomial(mean=m, dispersion=r)",
                                  counts(5000), "r", "m + m^2 / r"),
        "zero-inflated": Case("w ~ Beta(1, 1); r ~ Gamma(2, 1); x ~ Mixture([w, 1 - w], [Point(0), Poisson(r)])",
                              counts(400), "w", "(1 - w) * r"),
        "two arms": Case("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)",
                         {"x": rng.binomial(1, 0.1, 2000), "y": rng.binomial(1, 0.12, 2000)}, "a", "b / a - 1"),
        "categories": Case("p ~ Dirichlet([1, 1, 1, 1]); x ~ Categorical(p)", {"x": rng.integers(4, size=500)},
                           "p[0]", "p[0] - p[1]"),
        "straight line": Case(f"{regression}; s ~ HalfNormal(2); x ~ Normal(a + b * t, s)", line(200),
                              "b", "a + 2 * b", inputs={"t": 1}),
        "Poisson regression": Case(f"{regression}; x ~ Poisson(exp(a + b * t))", line(500) | counts(500),
                                   "b", "exp(a + b)", inputs={"t": 1}),
        "robust line": Case(f"{regression}; s ~ HalfNormal(2); x ~ StudentT(4, a + b * t, s)", line(100),
                            "b", "b / s", inputs={"t": 1}),
        "1e5 Beta groups": Case(f"p[g] ~ Beta(2, 8); {trials}", samples.conversions(rng, 10**5),
                                "p", "p[1] - p[0]", "k", ten),
        "300 logit-normal groups": Case("u[g] ~ Normal(-1, 1); k ~ Binomial(n, logit=u[g])",
                                        samples.conversions(rng, 300), "u", "u[1] - u[0]", "k", ten),
        "8 normal groups": Case(schools, grouped(8, 3), "u", "u[1] - u[0]", inputs={"g": 0}),
        "2000 Gamma-Poisson groups": Case("a ~ Gamma(2, 0.5); b ~ Gamma(2, 0.5); r[g] ~ Gamma(a, b); "
                                          "y ~ Poisson(r[g] * exposure)", samples.claims(rng, 2000),
                                          "r", "a / b", "y", {"g": 0, "exposure": 2}),
    }
    # fmt: on
