"""Ordinal, categorical, extreme-value, skewed, shifted and zero-inflated outcomes, whole, censored or truncated."""

import math

import numpy as np
from calibration.case import Draft, column, number, pick
from scipy import special, stats


def _location(draft, chance=0.8):
    return draft.known_or_not("m", chance, "Normal(mu=0, sigma=1)", stats.norm())


def _scale(draft, chance=0.6):
    options = [
        ("Gamma(shape=6, mean=1.5)", stats.gamma(6, scale=0.25)),
        ("LogLogistic(6, 1.5)", stats.fisk(6, scale=1.5)),
        ("Triangular(0.5, 1, 3)", stats.triang(0.2, 0.5, 2.5)),
        ("Shifted(GeneralizedPareto(1, -0.25), 0.5)", stats.genpareto(-0.25, 0.5)),
    ]
    return draft.known_or_not("s", chance, *pick(draft.rng, options))


def _shape(draft, chance=0.7):
    options = [("Normal(0, 0.15)", stats.norm(0, 0.15)), ("Uniform(-0.4, 0.5)", stats.uniform(-0.4, 0.9))]
    return draft.known_or_not("k", chance, *pick(draft.rng, options))


def _skew(draft):
    options = [("SkewNormal(0, 2, 3)", stats.skewnorm(3, 0, 2)), ("GEV(0, 1.5, -0.1)", stats.genextreme(0.1, 0, 1.5))]
    return draft.known_or_not("k", 0.6, *pick(draft.rng, options))


def _power(draft):
    return draft.known_or_not("k", 0.6, "Shifted(Gamma(4, 2), 2)", stats.gamma(4, 2, 0.5))


class _Folded:
    """The size of a value from a law that is symmetric about 0."""

    def __init__(self, law):
        self.logpdf = lambda x: math.log(2) + law.logpdf(x)
        self.logsf = lambda x: math.log(2) + law.logsf(x)
        self.logcdf = lambda x: np.log1p(-2 * law.sf(x))
        self.ppf = lambda level: law.ppf((1 + level) / 2)


# The text, what gives each argument, and SciPy's law of those arguments.
_CONTINUOUS = [
    ("GEV({}, {}, {})", (_location, _scale, _shape), lambda m, s, k: stats.genextreme(-k, m, s)),
    ("GeneralizedPareto({}, {})", (_scale, _shape), lambda s, k: stats.genpareto(k, 0, s)),
    ("SkewNormal({}, {}, {})", (_location, _scale, _skew), lambda m, s, k: stats.skewnorm(k, m, s)),
    ("LogLogistic({}, {})", (_power, _scale), lambda k, s: stats.fisk(k, 0, s)),
    ("HalfStudentT({}, {})", (_power, _scale), lambda k, s: _Folded(stats.t(k, 0, s))),
    ("Shifted(Weibull({}, {}), {})", (_power, _scale, _location), lambda k, s, m: stats.weibull_min(k, m, s)),
    ("Triangular({0} - 1, {0}, {0} + {1})", (_location, _scale), lambda m, s: stats.triang(1 / (1 + s), m - 1, 1 + s)),
]


def _continuous(rng):
    (form, makers, law), draft = pick(rng, _CONTINUOUS), Draft(rng)
    while not draft.priors:
        texts, functions = zip(*[make(draft) for make in makers], strict=True)
    text, rows = form.format(*texts), int(number(rng, 4, 120))

    def law_at(values):
        return law(*[function(values) for function in functions])

    y = law_at(draft.truth).ppf(rng.uniform(size=rows))
    cheap_tails = "Skew" not in form  # SciPy takes a quadrature for each value
    sort, limit = pick(rng, ["whole", "censored", "truncated"]) if cheap_tails else "whole", number(rng, 1, 3)
    flag = (y > limit) & (sort == "censored")
    if sort == "censored":
        y, text, draft.data["flag"] = np.minimum(y, limit), f"Censored({text}, right=flag)", flag
    elif sort == "truncated":  # far enough out that every truth leaves some mass
        limit += 5 * ("Pareto" not in form and "Log" not in form and "Half" not in form)
        below = np.exp(law_at(draft.truth).logcdf(limit))
        y, text = law_at(draft.truth).ppf(below * rng.uniform(size=rows)), f"Truncated({text}, upper={limit})"
    draft.data["y"] = y
    draft.lines.append(f"y ~ {text}")

    def log_likelihood(values):
        each = law_at(values)
        logs = np.where(flag, each.logsf(limit), each.logpdf(y)) if flag.any() else each.logpdf(y)
        logs = logs - each.logcdf(limit) if sort == "truncated" else logs
        return np.fmax(logs.sum(axis=-1), -np.inf)

    lone_kink = len(draft.priors) == 1 and draft.lines[0].startswith("s ~ Triangular")  # which a grid would miss
    return draft.case(log_likelihood, cost=rows, kinks=np.ones(1) if lone_kink else None)


def _categories(draft, chances, rows):
    """Simulate codes from the chances of each category, which lie along a last axis, and give the log likelihood."""
    codes = (chances(draft.truth).cumsum(axis=-1)[:, :-1] < draft.rng.uniform(size=(rows, 1))).sum(axis=-1)
    return codes, lambda values: np.fmax(np.log(chances(values)[..., np.arange(rows), codes]).sum(axis=-1), -np.inf)


def _ordinal(rng):
    """The reference takes the cutpoints as independent, so their order and its k! are part of the likelihood."""
    draft, size, rows = Draft(rng), int(rng.integers(1, 5)), int(number(rng, 15, 150))
    text, prior = pick(rng, [("Normal(0, 1.5)", stats.norm(0, 1.5)), ("Logistic(0, 1)", stats.logistic())])
    names = [f"cut[{j}]" for j in range(size)]
    draft.lines.append(f"cut ~ Ordered({text}, size={size})")
    draft.priors |= dict.fromkeys(names, prior)
    draft.truth |= zip(names, np.sort(prior.rvs(size, random_state=rng)), strict=True)
    (slope_text, slope), x = _location(draft), rng.normal(size=rows).round(1)

    def cuts(values):
        return np.stack([values[name] for name in names], axis=-1)

    def chances(values):
        below = special.expit(cuts(values)[..., None, :] - (slope(values) * x)[..., None])
        return np.diff(below, prepend=0, append=1)

    codes, log_rows = _categories(draft, chances, rows)
    labels = pick(rng, [np.arange(size + 1), np.arange(size + 1) * 10 - 10, np.array([*"ebdac"[: size + 1]])])
    found = labels.dtype.kind == "i" and len(set(codes)) > size
    draft.lines.append(f"y ~ OrderedLogistic({slope_text} * x, cut{'' if found else f', labels={labels.tolist()}'})")
    draft.data |= {"x": x, "y": labels[codes]}

    def log_likelihood(values):
        return np.where((np.diff(cuts(values)) > 0).all(axis=-1), log_rows(values) + math.lgamma(size + 1), -np.inf)

    return draft.case(log_likelihood, cost=rows * size)


def _softmax(rng):
    draft, rows = Draft(rng), int(number(rng, 5, 150))
    (_, a), (text, b), x = _location(draft, 1), _skew(draft), rng.normal(size=rows).round(1)

    def chances(values):
        return special.softmax(np.stack(np.broadcast_arrays(0, a(values), np.tanh(b(values) * x)), axis=-1), axis=-1)

    codes, log_likelihood = _categories(draft, chances, rows)
    draft.lines.append(f"y ~ Categorical(logit=[0, m, tanh({text} * x)])")
    draft.data |= {"x": x, "y": codes}
    return draft.case(log_likelihood, cost=3 * rows)


def _zero_inflated(rng):
    draft, rows = Draft(rng), int(number(rng, 5, 300))
    draft.parameter("p", "Beta(2, 4)", stats.beta(2, 4))
    text, rate = _scale(draft, 0.8)
    y = draft.data["y"] = rng.poisson(2 * rate(draft.truth), rows) * (rng.uniform(size=rows) > draft.truth["p"])
    draft.lines.append(f"y ~ ZeroInflated(p, Poisson(2 * {text}))")
    draft.quantity(0.5, [("probit(p)", lambda values: special.ndtri(values["p"]))])

    def log_likelihood(values):
        p = column(values, "p")
        return np.log(p * (y == 0) + (1 - p) * stats.poisson.pmf(y, 2 * rate(values))).sum(axis=-1)

    return draft.case(log_likelihood, cost=rows)


def families(rng):
    return pick(rng, [*[_continuous] * 8, _ordinal, _ordinal, _softmax, _zero_inflated])(rng)
