"""Models with one or two parameters, in many families and at scales from 1e-9 to 1e9."""

import numpy as np
from calibration.case import Case, number, pick
from calibration.groups import conjugate_groups
from scipy import special, stats


class _Gumbel(type(stats.gumbel_r)):
    def _logsf(self, x):
        """SciPy's underflows, which cuts off the tail of a truncated model's location."""
        return np.where(x < 700, np.log(self._sf(np.minimum(x, 700))), -x)


gumbel = _Gumbel(name="gumbel")


class Truncated:
    """The few methods of a frozen distribution that are needed here, above a lower bound."""

    def __init__(self, base, lower):
        self.base, self.lower, self.mass = base, lower, base.sf(lower)

    def logpdf(self, x):
        return self.base.logpdf(x) - np.log(self.mass)

    def isf(self, q):
        return self.base.isf(q * self.mass)

    def ppf(self, q):
        return np.maximum(self.isf(1 - q), self.lower)

    def cdf(self, x):
        return np.maximum(1 - self.sf(x), 0)

    def sf(self, x):
        return np.minimum(self.base.sf(x) / self.mass, 1)


def prior(rng, role, unit):
    """Text and a frozen distribution, for a parameter whose natural size is `unit`."""
    a, b, s = number(rng, 0.7, 6), number(rng, 0.7, 6), unit * number(rng, 0.3, 5)
    m = unit * round(rng.normal(0, 2), 2)
    options = {
        "real": [
            (f"Normal({m}, {s})", stats.norm(m, s)),
            (f"Cauchy({m}, {s})", stats.cauchy(m, s)),
            (f"StudentT({a + 1}, {m}, {s})", stats.t(a + 1, m, s)),
            (f"Laplace({m}, {s})", stats.laplace(m, s)),
            (f"Logistic({m}, {s})", stats.logistic(m, s)),
            (f"Gumbel({m}, {s})", gumbel(m, s)),
            (f"Uniform({m}, {m + 3 * s})", stats.uniform(m, m + 3 * s - m)),
            (f"Truncated(Normal({m}, {s}), lower={m - s / 2})", Truncated(stats.norm(m, s), m - s / 2)),
        ],
        "positive": [
            (f"Gamma({a}, scale={s})", stats.gamma(a, scale=s)),
            (f"InverseGamma({a + 1}, {s})", stats.invgamma(a + 1, scale=s)),
            (f"LogNormal({np.log(s)}, {a / 4})", stats.lognorm(a / 4, scale=s)),
            (f"HalfNormal({s})", stats.halfnorm(0, s)),
            (f"HalfCauchy({s})", stats.halfcauchy(0, s)),
            (f"Exponential(scale={s})", stats.expon(0, s)),
            (f"Weibull({a}, {s})", stats.weibull_min(a, scale=s)),
            (f"LogUniform({s / 30}, {s * 30})", stats.loguniform(s / 30, s * 30)),
            (f"Pareto({a + 1}, {s})", stats.pareto(a + 1, scale=s)),
            (f"Lomax({a + 1}, {s})", stats.lomax(a + 1, scale=s)),
            (f"Uniform(0, {s})", stats.uniform(0, s)),
        ],
        "shape": [
            (f"Gamma({a + 4}, {(a + 4) / b})", stats.gamma(a + 4, scale=b / (a + 4))),
            (f"LogNormal({np.log(b)}, 0.4)", stats.lognorm(0.4, scale=b)),
            (f"Uniform({b / 2}, {b * 2})", stats.uniform(b / 2, b * 2 - b / 2)),
        ],
        "chance": [
            (f"Beta({a}, {b})", stats.beta(a, b)),
            ("Uniform(0, 1)", stats.uniform()),
            ("Uniform(0.1, 0.7)", stats.uniform(0.1, 0.6)),
            ("LogUniform(0.001, 1)", stats.loguniform(0.001, 1)),
        ],
    }
    return pick(rng, options[role])


# Each family: its text, the role and the power of the data's unit for each argument, and SciPy's version.
CONTINUOUS = [
    ("Normal({}, {})", [("real", 1), ("positive", 1)], stats.norm),
    ("Cauchy({}, {})", [("real", 1), ("positive", 1)], stats.cauchy),
    ("Laplace({}, {})", [("real", 1), ("positive", 1)], stats.laplace),
    ("Logistic({}, {})", [("real", 1), ("positive", 1)], stats.logistic),
    ("Gumbel({}, {})", [("real", 1), ("positive", 1)], gumbel),
    ("StudentT({}, {}, {})", [("shape", 0), ("real", 1), ("positive", 1)], stats.t),
    ("Exponential({})", [("positive", -1)], lambda r: stats.expon(0, 1 / r)),
    ("Gamma({}, {})", [("shape", 0), ("positive", -1)], lambda a, r: stats.gamma(a, scale=1 / r)),
    ("InverseGamma({}, {})", [("shape", 0), ("positive", 1)], lambda a, s: stats.invgamma(a, scale=s)),
    ("Weibull({}, {})", [("shape", 0), ("positive", 1)], lambda k, s: stats.weibull_min(k, scale=s)),
    ("LogNormal(log({}), {} / 3)", [("positive", 1), ("shape", 0)], lambda m, s: stats.lognorm(s / 3, scale=m)),
    ("Rayleigh({})", [("positive", 1)], lambda s: stats.rayleigh(0, s)),
    ("HalfNormal({})", [("positive", 1)], lambda s: stats.halfnorm(0, s)),
    ("Lomax({}, {})", [("shape", 0), ("positive", 1)], lambda a, s: stats.lomax(a, scale=s)),
    ("Pareto({}, {})", [("shape", 0), ("positive", 1)], lambda a, s: stats.pareto(a, scale=s)),
    ("Uniform(0, {})", [("positive", 1)], lambda s: stats.uniform(0, s)),
    ("Beta({}, {})", [("shape", 0), ("shape", 0)], stats.beta),
]
DISCRETE = [
    ("Bernoulli({})", [("chance", 0)], stats.bernoulli),
    ("Binomial(25, {})", [("chance", 0)], lambda p: stats.binom(25, p)),
    ("Poisson({})", [("positive", 0)], stats.poisson),
    ("Geometric({})", [("chance", 0)], stats.geom),
    ("NegativeBinomial({}, {})", [("shape", 0), ("chance", 0)], stats.nbinom),
    ("BetaBinomial(12, {}, {})", [("shape", 0), ("shape", 0)], lambda a, b: stats.betabinom(12, a, b)),
]
ROUGH = ("Laplace", "Pareto", "Uniform")


def argument(rng, name, role, unit, z):
    """A parameter's prior, and the text and the function that make an argument of it."""
    light = (f"Normal(0.3, {(s := number(rng, 0.3, 1.5))})", stats.norm(0.3, s))
    links = {
        "real": [(prior(rng, "real", 1), f"{unit} * {name} * z", lambda t: unit * t * z)],
        "positive": [
            (light, f"{unit} * exp({name})", lambda t: unit * np.exp(t)),
            (prior(rng, "positive", unit), f"{name} * z", lambda t: t * z),
            (prior(rng, "positive", unit**2), f"sqrt({name})", np.sqrt),
            (prior(rng, "positive", 1 / unit), f"(1 / {name})", lambda t: 1 / t),
        ],
        "shape": [(light, f"(1 + {name}^2)", lambda t: 1 + t**2)],
        "chance": [
            (light, f"expit({name} * z)", lambda t: special.expit(t * z)),
            (light, f"Phi({name})", special.ndtr),
            (prior(rng, "chance", 1), f"(0.1 + 0.7 * {name})", lambda t: 0.1 + 0.7 * t),
        ],
    }
    return pick(rng, links[role]) if rng.random() < 0.35 else (prior(rng, role, unit), name, lambda t: t)


def small(rng):
    if rng.random() < 0.08:
        return conjugate_groups(rng)
    discrete = rng.random() < 0.3
    form, roles, family = pick(rng, DISCRETE if discrete else CONTINUOUS)
    unit = 10.0 ** int(rng.integers(-9, 10)) if rng.random() < 0.6 else 1.0
    z = rng.uniform(0.5, 2, pick(rng, [1, 2, 3, 5, 10, 30, 100])).round(2)
    free = rng.choice(len(roles), min(len(roles), pick(rng, [1, 1, 2])), replace=False)
    grouped = rng.random() < 0.15
    lines, texts, functions, priors = [], [], [], {}
    for place, (role, power) in enumerate(roles):
        if place in free:
            name = "ab"[len(priors)]
            written = f"{name}[g]" if grouped else name
            (text, priors[name]), use, link = argument(rng, written, role, unit**power, z)
            lines.append(f"{written} ~ {text}")
            texts.append(use)
            functions.append(lambda values, name=name, link=link: link(np.asarray(values[name])[..., None]))
        else:
            value = float(prior(rng, role, unit**power)[1].ppf(rng.uniform(0.3, 0.7)))
            texts.append(repr(value))
            functions.append(lambda values, value=value: value)
    truth = {name: float(each.ppf(rng.uniform())) for name, each in priors.items()}

    def law(values):
        return family(*[function(values) for function in functions])

    typical = {name: each.ppf(0.5) for name, each in priors.items()}
    text, data, log_rows = observed(rng, form.format(*texts), law, truth, typical, len(z), discrete)
    data |= {"z": z} if "* z" in text else {}
    kinks = np.unique([data["x"], data["x"] / z] if form.startswith(ROUGH) else [])
    kinks = np.unique([kinks, *[kinks**power for link, power in {"(1 / ": -1.0, "sqrt(": 2.0}.items() if link in text]])
    case = Case(
        "; ".join([*lines, text]),
        data,
        priors,
        lambda values: log_rows(values).sum(axis=-1),
        truth,
        kinks=kinks,
        cost=len(z),
    )
    if grouped:  # a second group, with half the rows, must not disturb the first
        half = len(z) // 2 + 1
        case.data = {name: np.append(column, column[:half]) for name, column in data.items()}
        case.data["g"] = ["first"] * len(z) + ["second"] * half
        case.log_other_group = lambda values: (
            log_rows(values)[..., :half].sum(axis=-1) + sum(each.logpdf(values[name]) for name, each in priors.items())
        )
    return case


def observed(rng, text, law, truth, typical, rows, discrete):
    """The statement, data and rows' log densities. A point of censoring or truncation depends on the prior alone."""
    true_law, u, kind = law(truth), rng.uniform(size=rows), pick(rng, ["plain"] * 4 + ["right", "left", "truncated"])
    x = true_law.ppf(u)
    limit = float(np.median(law(typical).ppf(0.2 if kind == "truncated" else 0.5)))

    def height(values, x):
        return law(values).logpmf(x) if discrete else law(values).logpdf(x)

    if kind == "truncated" and not discrete and not text.startswith(ROUGH) and np.min(true_law.sf(limit)) > 1e-9:
        x = true_law.isf(u * true_law.sf(limit))
        return f"x ~ Truncated({text}, lower={limit})", {"x": x}, lambda v: height(v, x) - law(v).logsf(limit)
    if kind in ("right", "left") and not discrete:
        flag = x > limit if kind == "right" else x < limit
        x = np.where(flag, limit, x)

        def censored(values):
            tail = law(values).logsf(x) if kind == "right" else law(values).logcdf(x)
            return np.where(flag, tail, height(values, x))

        return f"x ~ Censored({text}, {kind}=flag)", {"x": x, "flag": flag}, censored
    return f"x ~ {text}", {"x": x}, lambda values: height(values, x)
